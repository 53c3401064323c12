"""The hashes of the code that a replica holds, for it to attest."""

import asyncio
import hashlib
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from shoal.replica import code
from shoal.sandbox import runtime
from shoal.store import Reader

if TYPE_CHECKING:
    from shoal.settings import Settings


class Measures(NamedTuple):
    runtime: str
    bundle: str


class Measurer:
    def __init__(self, settings: "Settings") -> None:
        self._settings = settings
        self._work: asyncio.Task[Measures] | None = None

    async def measure(self, folder: Path) -> Measures:
        """All who ask meanwhile share one reading, since a bundle may be large."""
        if self._work is None or self._work.done():
            self._work = asyncio.create_task(asyncio.to_thread(self._measure, folder))
        return await asyncio.shield(self._work)

    def _measure(self, folder: Path) -> Measures:
        with closing(Reader(folder, self._settings)) as reader, reader.frozen() as state:
            bundle = code.digest(state)
        return Measures(_runtime_hash(), bundle)


@cache
def _runtime_hash() -> str:
    return hashlib.sha256(runtime.component().serialize()).hexdigest()
