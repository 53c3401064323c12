"""A panic in tantivy is a BaseException, which would pass every handler and end the thread."""

from collections.abc import Iterator
from contextlib import contextmanager


class Panic(Exception):
    pass


@contextmanager
def as_exceptions() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if type(error).__name__ == "PanicException":  # the class can't be imported
            raise Panic(str(error)) from error
        raise
