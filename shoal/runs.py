"""What goes into a run of a method, and what comes out. Every `bytes` here is UTF-8 JSON."""

from collections.abc import Callable
from typing import Any, Literal, Protocol

import msgspec

from shoal.errors import Failure
from shoal.sdk.web import Request

# A space is a collection, or rows that are derived from one. A value of None deletes the key.
Write = tuple[str, str, bytes | None]


class CallAsk(msgspec.Struct):
    id: str  # the same in every attempt that asks the same thing, and unique within one
    endpoint: str  # "store.orders.approve", or ".walk" for the app's own method
    args: bytes


class FetchAsk(msgspec.Struct):
    """Its result is `{status, headers, body}`, with the body in base64."""

    id: str
    url: str
    method: str
    headers: dict[str, str]
    body: bytes  # any bytes
    timeout_s: float | None


class LockAsk(msgspec.Struct):
    id: str
    name: str
    ttl_s: float


class MayReadAsk(msgspec.Struct):
    """Whether a read-only run may hand a task to this endpoint. If not, it fails with SAFETY."""

    id: str
    endpoint: str


class PasswordAsk(msgspec.Struct):
    """With a salt its result is a hash, and without, whether the password fits `hash`."""

    id: str
    password: str
    salt: bytes = b""  # any bytes
    hash: str | None = None


Ask = CallAsk | FetchAsk | LockAsk | MayReadAsk | PasswordAsk


class Step(msgspec.Struct):
    """The recorded answer to an ask."""

    id: str
    result: bytes = b"null"
    failure: Failure | None = None
    wrote: bool = False  # it had an effect, or may have had: no later attempt may leave it out


class Run(msgspec.Struct):
    method: str
    args: bytes
    caller: str | None = None
    role: str | None = None
    trail: tuple[str, ...] = ()  # with this run's own hop
    key: Callable[[], str] = str  # gives `ctx.idempotency_key`
    may_search: bool = True  # False in a chain that was not read-only from its start
    # An event's delivery tests the receiver's condition, and does nothing if that is false.
    # With "test" the method never runs, and the result says whether it would have.
    delivery: Literal["run", "test"] | None = None
    # The same in every attempt of a run that may be replayed.
    now: float | None = None
    seed: str | None = None
    steps: list[Step] = []
    request: Request | None = None  # if a route began it
    dry: bool = False  # its method, or one that led to it, may change state, and runs as a view


class Task(msgspec.Struct):
    """A call to make once the run has committed. A delay has an `id` and an interval."""

    endpoint: str
    args: bytes
    on_success: str | None = None  # endpoints
    on_failure: str | None = None
    retry_s: list[float] | None = None
    id: str | None = None
    interval_s: float = 0
    overdue_s: float | None = None
    unchained: bool = False


class Event(msgspec.Struct, array_like=True):
    kind: str
    data: bytes
    audience: list[str] | None = None


class Outcome(msgspec.Struct):
    """A run's result with its changes, or its failure with none, or what it waits for."""

    result: bytes = b"null"
    writes: list[Write] = []
    events: list[Event] = []
    failure: Failure | None = None
    log: list[str] = []  # prints and tracebacks, for the app's owner only
    tasks: list[Task] = []
    cancels: list[str] = []  # ids of delays that earlier runs made
    narrowed: list[tuple[str, str, str]] = []  # each narrower event, with its collection and key
    asks: list[Ask] = []  # if there are any, the attempt was abandoned and left nothing else
    strayed: bool = False  # the abandoned attempt had not used every step that wrote
    # The blobs that it put, in any bytes. They go in entries of their own, before the run's.
    staged: list[Write] = []
    timed: bool = False  # a view read the clock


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
