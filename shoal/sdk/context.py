"""A run in progress: `Context` is what its method sees, and `Attempt` what the SDK keeps."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from shoal.sdk.errors import Mismatch
from shoal.sdk.host import Host, Row
from shoal.sdk.layer import Layer
from shoal.sdk.layout import Layout
from shoal.sdk.scalars import text
from shoal.sdk.table import Table

MAX_KIND_LENGTH = 128
MAX_LOG_CHARACTERS = 16_384


@dataclass(slots=True)
class Batch:
    """What the runs of one entry into the guest share."""

    host: Host
    state: Layer[Row]  # the host's state, under the writes of the runs so far
    layouts: dict[str, Layout]
    encode_any: Callable[[Any], Any]
    now: float


class Attempt:
    __slots__ = ("batch", "events", "log", "ordinal", "run", "stateless", "tables")

    def __init__(self, batch: Batch, ordinal: int, run: dict[str, Any]) -> None:
        self.batch = batch
        self.ordinal = ordinal
        self.run = run
        self.stateless = False
        self.tables: dict[str, Table] = {}
        self.events: list[dict[str, Any]] = []
        self.log = ""

    def open(self, name: str) -> Table:
        if self.stateless:
            raise RuntimeError(
                f"A computation has no state: to read {name}, make it an observation"
            )
        if name not in self.batch.layouts:
            raise RuntimeError(f"Declare the collection {name} at the top level of a module")
        table = self.tables[name] = Table(self.batch.layouts[name], self.batch.state)
        return table

    def print(self, output: str) -> None:
        room = MAX_LOG_CHARACTERS - len(self.log)
        if room >= 0:
            self.log += output if len(output) <= room else output[:room] + "\n[log cut here]\n"


# Not a global, since one app may run natively in several threads at once.
current: ContextVar[Attempt | None] = ContextVar("attempt", default=None)


class Context:
    """The first argument of every method."""

    __slots__ = ("_attempt",)

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    @property
    def caller(self) -> str | None:
        """The calling account, or None if there is none."""
        return self._attempt.run.get("caller")

    @property
    def role(self) -> Literal["owner", "admin", "member"] | None:
        """The caller's standing in the app's organization."""
        return self._attempt.run.get("role")

    @property
    def now(self) -> datetime:
        """The run's time, in UTC. It stands still while the run lasts."""
        return datetime.fromtimestamp(self._attempt.batch.now, UTC)

    @property
    def readonly(self) -> bool:
        """Whether this run's changes and events will be dropped."""
        return "readonly" in self._attempt.run

    def emit(self, kind: str, data: object = None, audience: Iterable[str] | None = None) -> None:
        """Publish an event when the run commits. With `audience`, only those callers see it."""
        if type(kind) is not str or not 0 < len(kind) <= MAX_KIND_LENGTH:
            raise ValueError(f"An event's kind must be a str of 1 to {MAX_KIND_LENGTH} characters")
        if isinstance(audience, str):
            raise TypeError(f"An audience is a list of callers: write [{audience!r}]")
        part = "kind"
        try:
            event: dict[str, Any] = {"kind": text(kind)}
            part = "data"
            event["data"] = self._attempt.batch.encode_any(data)
            if audience is not None:
                part = "audience"
                event["audience"] = [text(caller) for caller in audience]
        except Mismatch as mismatch:
            raise mismatch.under(f"The event's {part}") from None
        self._attempt.events.append(event)

    def discard(self) -> None:
        """Drop the run's changes and events so far. Objects read before are no longer saved."""
        for table in self._attempt.tables.values():
            table.discard()
        self._attempt.events.clear()
