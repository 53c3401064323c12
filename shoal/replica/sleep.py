"""How a leader lets its app fall asleep, without a later call setting a timer that nobody hears.

The app first commits that it is dozing. Whoever leads it after that takes no job before the
directory has said that it is awake, and the directory then refuses to mark it as asleep.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from math import inf

from shoal.directory.tables import Rest
from shoal.errors import ShoalError
from shoal.jobs import Elsewhere
from shoal.replica.once import finish
from shoal.replica.writer import Writer
from shoal.store import Reader, Record

SPACE = "!sleep"


class Sleep:
    def __init__(
        self,
        writer: Writer,
        reader: Reader,
        next_due: Callable[[], float],
        tell_directory: Callable[[], Awaitable[None]],
    ) -> None:
        self.dozing = bool(reader.get(SPACE, ""))
        self._writer, self._reader = writer, reader
        self._next_due, self._tell_directory = next_due, tell_directory
        self._changing = asyncio.Lock()

    async def doze(self, until: float) -> Rest | None:
        """None if the app has something to do before `until`. No job may be under way."""
        if self._changing.locked() or self._is_needed(until):
            return None
        async with self._changing:
            self.dozing = True
            index = await self._mark(b"true")
            if self._is_needed(until):
                return None
            reader, due = self._reader, self._next_due()
            due_at, parked = None if due == inf else due, reader.outbox.count_parked()
            newest, outbox = reader.newest_event(), len(reader.outbox)
            return Rest(due_at, index, newest, outbox, parked, since=time.time())

    async def wake(self) -> None:
        async with self._changing:
            if self.dozing:
                try:
                    await self._tell_directory()
                    await self._mark(None)
                except (ShoalError, Elsewhere):
                    raise Elsewhere(ran=False) from None
                self.dozing = False

    def _is_needed(self, until: float) -> bool:
        return any(self._reader.outbox.apps()) or self._next_due() < until

    async def _mark(self, value: bytes | None) -> int:
        record = Record(time.time(), b"null", [(SPACE, "", value)], [])
        return (await finish(self._writer.commit(record))).index


class Use:
    """A context that is entered for each request, so that it knows how long there has been none."""

    def __init__(self) -> None:
        self.busy = 0
        self._ended_at = time.monotonic()

    def __enter__(self) -> None:
        self.busy += 1

    def __exit__(self, *_: object) -> None:
        self.busy -= 1
        self._ended_at = time.monotonic()

    @property
    def idle_s(self) -> float:
        return 0.0 if self.busy else time.monotonic() - self._ended_at
