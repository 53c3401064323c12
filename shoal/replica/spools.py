"""Backups on their way out of a replica.

Each is written to a file as fast as the disk goes, and read from there at its reader's pace. Were
it read from the store itself, a slow reader would keep the write-ahead log from being cut.
"""

import asyncio
import os
import secrets
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING

from shoal import backups
from shoal.backups import Header
from shoal.errors import Failure
from shoal.replica import export
from shoal.store import Reader, Refused, Store, is_damage
from shoal.waiting import Tasks

if TYPE_CHECKING:
    from shoal.settings import Settings

MAX_SPOOLS = 2
READ_BYTES = 1024 * 1024
WAIT_S = 0.01
BUSY = Failure("OVERLOADED", "too many backups of this app are under way: wait for one to end")
NO_ROOM = Failure("UNAVAILABLE", "a backup needs as much free disk on a replica as the app takes")


class _Spool:
    def __init__(self, store: Store, app: Header, settings: "Settings") -> None:
        self.read_at = time.monotonic()
        self._size = 0
        self._wanted = True
        # It has no name, so a crash leaves nothing behind.
        self._file = tempfile.TemporaryFile(dir=store.folder)  # noqa: SIM115
        self._writing = asyncio.ensure_future(asyncio.to_thread(self._write, store, app, settings))

    async def read(self, offset: int) -> bytes:
        """The next bytes, which are none only at the end."""
        while self._size <= offset and not self._writing.done():
            await asyncio.wait([self._writing], timeout=WAIT_S)
        if self._writing.done():
            self._writing.result()
        self.read_at = time.monotonic()
        return os.pread(self._file.fileno(), min(READ_BYTES, self._size - offset), offset)

    async def close(self) -> None:
        self._wanted = False
        await asyncio.gather(self._writing, return_exceptions=True)
        await asyncio.to_thread(self._file.close)  # freeing a large file takes a while

    def _write(self, store: Store, app: Header, settings: "Settings") -> None:
        with (
            store.long_reads.begin(),
            closing(Reader(store.folder, settings)) as reader,
            reader.frozen() as state,
        ):
            for data in backups.encode(export.parts(state, export.describe(state, app))):
                if not self._wanted or store.long_reads.closed:
                    raise Refused("the backup is no longer wanted")
                self._file.write(data)
                self._file.flush()
                self._size += len(data)


class Spools:
    """They last no longer than the store is open."""

    def __init__(
        self, store: Store, settings: "Settings", stop: Callable[[BaseException], None]
    ) -> None:
        self._store, self._settings, self._stop = store, settings, stop
        self._open: dict[str, _Spool] = {}
        self._tasks = Tasks()

    def __len__(self) -> int:
        return len(self._open)

    def begin(self, app: Header) -> str | Failure:
        """The id of a new backup, of the state as it is now."""
        if len(self._open) >= MAX_SPOOLS:
            return BUSY
        if not self._store.has_room(copies=len(self._open) + 1):
            return NO_ROOM
        self._open[id := secrets.token_hex(8)] = _Spool(self._store, app, self._settings)
        self._tasks.start(self._end_if_left(id))
        return id

    async def read(self, id: str, offset: int) -> bytes | None:
        try:
            return await spool.read(offset) if (spool := self._open.get(id)) else None
        except Exception as error:
            if is_damage(error):  # so that the next attempt goes to another replica
                self._stop(error)
            raise

    async def end(self, id: str) -> None:
        if spool := self._open.pop(id, None):
            await spool.close()

    async def close(self) -> None:
        self._tasks.cancel()
        for id in list(self._open):
            await self.end(id)

    async def _end_if_left(self, id: str) -> None:
        while spool := self._open.get(id):
            if (left_s := spool.read_at + self._settings.backup_seconds - time.monotonic()) <= 0:
                await self.end(id)
            await asyncio.sleep(min(left_s, 1))
