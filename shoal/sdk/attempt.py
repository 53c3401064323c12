"""What the SDK keeps of a run in progress."""

import hashlib
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from os import urandom
from typing import Any

from shoal.sdk.host import Host, Row
from shoal.sdk.layer import Layer
from shoal.sdk.layout import STORAGE, Layout
from shoal.sdk.messages import Outbox
from shoal.sdk.replay import Replay
from shoal.sdk.table import EffectTable, Table

MAX_LOG_CHARACTERS = 16_384
DECLARED_VIEWS = ("observation", "computation")


@dataclass(slots=True)
class Batch:
    """What the runs of one entry into the guest share."""

    host: Host
    state: Layer[Row]  # the host's state, under the writes of the runs so far
    layouts: dict[str, Layout]
    encode_any: Callable[[Any], Any]
    own_name: Callable[[object], str | None]  # of one of the app's methods
    now: float


class Attempt:
    # Most runs need none of these, and so don't pay to set them.
    kind = "transition"  # the method's, or "condition" while a `when` is tested, or "migration"
    awaits = False
    changed_blobs = False
    read_clock = False
    log = ""
    outbox: Outbox | None = None
    replay: Replay | None = None
    pinned_now: float | None = None
    seed: str | None = None
    revokes: tuple[str, ...] = ()  # subjects
    _draws = 0

    def __init__(self, batch: Batch, ordinal: int, run: dict[str, Any]) -> None:
        self.batch = batch
        self.ordinal = ordinal
        self.run = run
        self.tables: dict[str, Table] = {}
        self.events: list[dict[str, Any]] = []

    @property
    def now(self) -> float:
        self.read_clock = True
        return self.batch.now if self.pinned_now is None else self.pinned_now

    def open(self, name: str) -> Table:
        batch = self.batch
        if name not in batch.layouts:
            raise RuntimeError(f"Declare the collection {name} at the top level of a module")
        usual = self.kind in ("transition", "observation") and name != STORAGE
        make = Table if usual else self._table_type(name)
        layout = batch.layouts[name]
        if layout.private:
            if "private" not in self.run:
                raise RuntimeError(f"{name} is private, and this run has no caller")
            layout = layout.under(self.run["private"])
        table = self.tables[name] = make(layout, batch.state)
        return table

    def ask(self, op: str, **fields: object) -> dict[str, Any]:
        """The host's answer to a question about this run."""
        if self is not current.get():  # its place in the batch is another run's by now
            raise RuntimeError("Use the ctx of the run in progress, not one that was kept")
        return self.batch.host.uncached(op, self.ordinal, fields)

    def print(self, output: str) -> None:
        room = MAX_LOG_CHARACTERS - len(self.log)
        if room >= 0:
            self.log += output if len(output) <= room else output[:room] + "\n[log cut here]\n"

    def random_bytes(self, size: int) -> bytes:
        """With a seed, every attempt draws the same ones."""
        if self.seed is None or size <= 0:
            return urandom(size)
        self._draws += 1
        return hashlib.shake_256(f"{self._draws}:{self.seed}".encode()).digest(size)

    def _table_type(self, name: str) -> type[Table]:
        if name == STORAGE and self.kind != "unmanaged":
            raise RuntimeError("Only an @app.unmanaged method has ctx.storage: use a collection")
        if self.kind == "computation":
            raise RuntimeError(
                f"A computation has no state: to read {name}, make it an observation"
            )
        if self.kind == "migration":
            raise RuntimeError(f"A migration sees only its own entity, and can't use {name}")
        if self.kind == "condition":
            raise RuntimeError(f"A condition sees only its event: read {name} in the receiver")
        return EffectTable if self.kind == "effect" else Table


# Not a global, since one app may run natively in several threads at once.
current: ContextVar[Attempt | None] = ContextVar("attempt", default=None)
