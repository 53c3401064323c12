"""A thread on which app code runs, so that the replica's event loop never waits for it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from shoal.sandbox import Program
from shoal.store import Reader

if TYPE_CHECKING:
    from shoal.settings import Settings

T = TypeVar("T")


class Lane:
    """It has a sandbox instance and a connection of its own, both made on first use."""

    def __init__(
        self, folder: Path, settings: "Settings", load: Callable[[Reader], Program]
    ) -> None:
        self._folder, self._settings, self._load = folder, settings, load
        self._thread = ThreadPoolExecutor(1, "lane")
        self._reader: Reader | None = None
        self._program: Program | None = None
        self._version = 0  # of the state from which the program came

    async def use(self, work: Callable[[Program, Reader], T]) -> T:
        """Do `work` against the state as it is applied when the work begins, and its code."""
        return await self.read(lambda state: work(self._code_of(state), state))

    async def read(self, work: Callable[[Reader], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._do, work)

    async def close(self) -> None:
        await asyncio.to_thread(self._thread.shutdown, cancel_futures=True)
        self._program = None  # the garbage collector can't see how much memory an instance holds
        if self._reader:
            self._reader.close()

    def _do(self, work: Callable[[Reader], T]) -> T:
        self._reader = self._reader or Reader(self._folder, self._settings)
        with self._reader.frozen() as state:
            return work(state)

    def _code_of(self, state: Reader) -> Program:
        if self._version != state.generations.version:
            self._program, self._version = None, state.generations.version
        self._program = self._program or self._load(state)
        return self._program
