"""Ways for tasks on one event loop to wait for each other."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

logger = logging.getLogger(__name__)


async def within(work: Awaitable[T], timeout_s: float) -> T:
    """Raises TimeoutError. `asyncio.wait_for` loses a cancellation that comes with the result."""
    async with asyncio.timeout(timeout_s):
        return await work


class Signal:
    """Wakes whoever is waiting when it fires."""

    def __init__(self) -> None:
        self._waiting: dict[asyncio.Future[bool], None] = {}

    def fire(self) -> None:
        if self._waiting:
            waiting, self._waiting = self._waiting, {}
            for woken in waiting:
                _wake(woken, True)

    async def wait(self, timeout_s: float | None = None) -> bool:
        """Whether it fired in time."""
        loop = asyncio.get_running_loop()
        self._waiting[woken := loop.create_future()] = None
        timer = None if timeout_s is None else loop.call_later(timeout_s, _wake, woken, False)
        try:
            return bool(await woken)
        finally:
            self._waiting.pop(woken, None)
            if timer:
                timer.cancel()

    async def until(self, condition: Callable[[], object], timeout_s: float | None = None) -> bool:
        """Whether `condition` held in time. It is tested now, and at each firing."""
        end = None if timeout_s is None else time.monotonic() + timeout_s
        while not condition():
            if not await self.wait(end and end - time.monotonic()):
                return bool(condition())
        return True


def _wake(woken: asyncio.Future[bool], fired: bool) -> None:
    if not woken.done():
        woken.set_result(fired)


async def in_thread(work: Callable[..., T], *args: Any) -> T:
    """As `asyncio.to_thread`, but a caller that is cancelled still waits for the work to end."""
    running = asyncio.ensure_future(asyncio.to_thread(work, *args))
    try:
        return await asyncio.shield(running)
    finally:
        await asyncio.gather(running, return_exceptions=True)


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


class Flights(Generic[T]):
    """Work that all who need it at the same time share. Shield a flight to await it."""

    def __init__(self) -> None:
        self._flying: dict[Hashable, asyncio.Task[T]] = {}

    def join(self, name: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> asyncio.Task[T]:
        if name not in self._flying:
            self._flying[name] = asyncio.create_task(work())
            self._flying[name].add_done_callback(lambda _: self._land(name))
        return self._flying[name]

    def _land(self, name: Hashable) -> None:
        if not (task := self._flying.pop(name)).cancelled():
            task.exception()  # nobody may be waiting any more, which asyncio would log


def _log(error: BaseException) -> None:
    logger.error("a background task failed", exc_info=error)
