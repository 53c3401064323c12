"""Ways for tasks on one event loop to wait for each other."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

logger = logging.getLogger(__name__)


class Signal:
    """Wakes whoever is waiting when it fires."""

    def __init__(self) -> None:
        self._event = asyncio.Event()
        self._firings = 0

    def fire(self) -> None:
        self._firings += 1
        self._event.set()
        self._event.clear()

    async def wait(self, timeout_s: float | None = None) -> None:
        if timeout_s is None:
            await self._event.wait()
        else:
            firings = self._firings
            await self.until(lambda: self._firings != firings, timeout_s)

    async def until(self, condition: Callable[[], object], timeout_s: float | None = None) -> bool:
        """Whether `condition` held in time. It is tested now, and at each firing."""
        if not condition():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(timeout_s):
                    while not condition():
                        await self._event.wait()
        return bool(condition())


class Tasks:
    """Background tasks that end with their owner, and whose errors are not lost."""

    def __init__(self, on_error: Callable[[BaseException], None] | None = None) -> None:
        self._running: set[asyncio.Task[Any]] = set()
        self._on_error = on_error or _log

    def __len__(self) -> int:
        return len(self._running)

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._ended)
        return task

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._on_error(error)


def _log(error: BaseException) -> None:
    logger.error("a background task failed", exc_info=error)
