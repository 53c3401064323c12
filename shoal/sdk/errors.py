"""The exceptions that an app raises or meets."""

import sys
from collections.abc import Iterable
from typing import Self

Place = tuple[str, int]  # a file and a line

NO_ASYNCIO = (
    "An app can't sleep or use asyncio: await ctx.call or ctx.fetch, several at once with "
    "ctx.gather, and go on later with ctx.delay"
)


class AppError(Exception):
    """A refusal meant for the caller, who gets `code` as the error's `appCode`."""

    def __init__(self, code: str, message: str, status: int | None = None) -> None:
        if not (isinstance(code, str) and isinstance(message, str)):
            raise TypeError("An AppError's code and message must be strings")
        if status is not None and not (isinstance(status, int) and 400 <= status <= 599):
            raise ValueError(f"An AppError's status must be from 400 to 599, not {status!r}")
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.status = status

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class SearchException(Exception):
    """The run may not search, or its query was refused."""


class ChainException(Exception):
    """A call was refused for the chain that it is part of, before it ran."""

    _trail: tuple[str, ...] = ()

    def __init__(self, message: str, trail: Iterable[str] = ()) -> None:
        super().__init__(message)
        self._trail = tuple(map(str, trail))

    @property
    def trail(self) -> list[str]:
        return list(self._trail)


class LoopException(ChainException):
    """The chain is too deep, or goes in a circle."""


class SafetyException(ChainException):
    """The chain may only read, and the call may change state."""


class CallFailed(Exception):
    """The callee committed nothing. `code` is shoal's own, such as APP_NOT_FOUND."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class OutcomeUnknown(Exception):
    """No answer came in time. The callee may have committed, or may yet."""


class FetchError(Exception):
    """A fetch wasn't allowed, or got no response."""


class Mismatch(TypeError):
    """A value doesn't fit its declared type. The path to it grows as the stack unwinds."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.path = ""

    def under(self, step: str) -> Self:
        self.path = step + self.path
        return self

    def __str__(self) -> str:
        return f"{self.path} {self.problem}".lstrip()


class Refusal(Exception):
    """Ends a run with one of shoal's own error codes."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class DeclarationError(Exception):
    """The app is declared wrongly. `place` says where, if the stack no longer does."""

    def __init__(self, message: str, place: Place | None = None) -> None:
        super().__init__(message)
        self.place = place


def caller() -> Place:
    """The line that called the function which calls this."""
    frame = sys._getframe(2)
    return frame.f_code.co_filename, frame.f_lineno


class Abandoned(BaseException):
    """The host wants no outcome of this run. It passes through an app's `except Exception`."""
