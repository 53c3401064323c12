"""What goes into a run of a method, and what comes out. Every `bytes` here is UTF-8 JSON."""

from typing import Any, Protocol

import msgspec

from shoal.errors import Failure

# A space is a collection, or rows that are derived from one. A value of None deletes the key.
Write = tuple[str, str, bytes | None]


class Run(msgspec.Struct):
    method: str
    args: bytes
    caller: str | None = None
    role: str | None = None


class Event(msgspec.Struct, array_like=True):
    kind: str
    data: bytes
    audience: list[str] | None = None


class Outcome(msgspec.Struct):
    """A run's result with its changes, or its failure with none."""

    result: bytes = b"null"
    writes: list[Write] = []
    events: list[Event] = []
    failure: Failure | None = None
    log: list[str] = []  # prints and tracebacks, for the app's owner only


class Query(msgspec.Struct):
    """The arguments of `collection.search`."""

    collection: str
    text: str
    limit: int = 10
    offset: int = 0
    where: dict[str, list[Any]] = {}  # a field must have one of its listed values
    partial: bool = False
    syntax: bool = False


class Hit(msgspec.Struct):
    key: str
    score: float
    snippet: str


class State(Protocol):
    """An app's state at one point in its log."""

    def get(self, space: str, key: str) -> bytes | None: ...

    def scan(
        self, space: str, start: str, stop: str | None, limit: int, reverse: bool
    ) -> list[tuple[str, bytes]]:
        """The first `limit` rows with start <= key < stop, or the last ones in reverse."""

    def count(self, space: str) -> int: ...
