"""Where a test deploys apps, delivers their messages and moves their clock."""

import asyncio
import tempfile
import threading
import time
from collections.abc import Coroutine, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar

import time_machine

from shoal import bundles, sandbox
from shoal.names import app_name, source_name
from shoal.settings import Settings
from shoal.testing.app import App, explained, plain
from shoal.testing.host import Host
from shoal.waiting import within

__tracebackhide__ = True  # pytest then shows a failure at the test's own line

# Rounding could leave a time that is not a whole second just short of what is due at it.
NUDGE_S = 1e-6

T = TypeVar("T")


class Apps:
    """Apps that can call and hear each other. Use it in a `with` block, one at a time.

    Paths are taken from `folder`. The whole process's clock stands at `now`, by default the present
    second, until it is moved. `settings` are a cluster's, as in `trail_repeats=2`.
    """

    def __init__(
        self, folder: str | PathLike[str] = ".", *, now: datetime | None = None, **settings: Any
    ) -> None:
        self._folder, self._settings = Path(folder), Settings(**settings)
        sandbox.prepare()
        with ExitStack() as opened:
            data = opened.enter_context(tempfile.TemporaryDirectory(prefix="shoal-test-"))
            began = now.timestamp() if now else int(time.time())
            self._clock = opened.enter_context(time_machine.travel(began, tick=False))
            self._loop = _start_loop(opened)
            self._host = Host(Path(data), self._settings)
            opened.callback(lambda: self._wait(self._host.close()))
            self._wait(self._host.open())
            self.close = opened.pop_all().close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def now(self) -> datetime:
        """What `ctx.now` is."""
        return datetime.now(UTC)

    def deploy(
        self,
        path: str | PathLike[str],
        name: str | None = None,
        args: Mapping[str, object] | None = None,
        *,
        allow_fetch: Sequence[str] = (),
    ) -> App:
        """Make an app of a .py file, a folder, a .zip or a .wasm, and run its init with `args`."""
        source, host = self._folder / path, self._host
        name = app_name(name or source_name(source))
        app = self._wait(host.reserve(name, bundles.pack(source)))
        replica = host.replicas[app.id]
        warnings = explained(replica, self._wait, host.install(app, plain(args or {})))
        if allow_fetch:
            from shoal.fetch import host_rule

            hosts = list(map(host_rule, allow_fetch))
            self._wait(host.directory.run("call", "allow_fetch", name=name, hosts=hosts))
        return App(name, warnings, replica, host.groups[app.id], self._wait)

    def upgrade(
        self, app: App, path: str | PathLike[str], *, drop: Sequence[str] = ()
    ) -> list[str]:
        """Give an app the code at `path`, and migrate its state. Returns that step's warnings."""
        work = self._host.upgrade(app._group, bundles.pack(self._folder / path), list(drop))
        return explained(app._replica, self._wait, work)

    def deliver(self) -> None:
        """Deliver the pending messages, and those that they lead to, until there are none."""
        self._settle()

    def advance(self, by: float | timedelta) -> None:
        """Move the clock on. It stops at each time when something is due, and delivers all."""
        if (seconds := by.total_seconds() if isinstance(by, timedelta) else by) < 0:
            raise ValueError("the clock only moves forward: give Apps(now=...) an earlier time")
        end = time.time() + seconds
        while (due := self._settle()) <= end:
            self._move_to(due)
        self._move_to(end)
        self._settle()

    def _move_to(self, when: float) -> None:
        if when > time.time():
            self._clock.move_to(when + NUDGE_S if when % 1 else when)

    def _settle(self) -> float:
        limit_s = self._settings.message_seconds
        try:
            return self._wait(within(self._host.settle(), limit_s))
        except TimeoutError:
            raise TimeoutError(
                f"messages were still being delivered after {limit_s:g} s: "
                "see whether one sends itself again without end"
            ) from None

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


def _start_loop(opened: ExitStack) -> asyncio.AbstractEventLoop:
    """A loop on a thread of its own, so that a test may have one too."""
    started: Future[asyncio.AbstractEventLoop] = Future()
    ended = asyncio.Event()

    async def run() -> None:
        started.set_result(asyncio.get_running_loop())
        await ended.wait()

    thread = threading.Thread(target=asyncio.run, args=[run()], name="shoal-testing", daemon=True)
    thread.start()
    opened.callback(thread.join)
    opened.callback(started.result().call_soon_threadsafe, ended.set)
    return started.result()
