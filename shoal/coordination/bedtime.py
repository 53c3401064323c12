"""Putting idle apps to sleep, and waking those that have something due."""

import asyncio
import contextlib
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from shoal.coordination.watch import Means, Watch
from shoal.directory.client import Directory
from shoal.directory.tables import Deployment
from shoal.errors import ShoalError
from shoal.network import Unreachable
from shoal.waiting import within

if TYPE_CHECKING:
    from shoal.settings import Settings

LEAST_IDLE_S = 2  # however short memory is
# An app is woken this long before its time, and stays up for what is due within a few times that.
HEAD_START_S = 2
ASK_S = 0.5
AT_ONCE = 4
# A record of sleep may commit after its sender has given up on it, or has died.
READ_AGAIN_S = 30
# Only an awake app checks its stores, and a damaged one must be refilled before another is lost.
LONGEST_SLEEP_S = 7 * 24 * 3600
CHECK_UP_EVERY_S = 120  # one app at a time, so that callers don't wait behind a crowd of them


class Bedtime:
    def __init__(self, means: Means, directory: Directory, settings: "Settings") -> None:
        self._means, self._directory, self._settings = means, directory, settings
        self._head_start_s = min(HEAD_START_S, settings.idle_seconds / 2)
        self._used_at: dict[Watch, float] = {}  # or later
        self._alarms: dict[str, float] | None = None  # None until read, and when in doubt
        self._read_at = 0.0
        self._checked_up_at = time.monotonic()

    async def wake_due(self) -> None:
        if self._alarms is None or time.monotonic() - self._read_at > READ_AGAIN_S:
            self._alarms = await self._directory.run("strong", "alarms")
            self._read_at = time.monotonic()
        soon = time.time() + self._head_start_s
        due = sorted((at, id) for id, at in self._alarms.items() if at <= soon)
        for _, id in due[:AT_ONCE]:
            await self._directory.run("call", "wake", id=id)
            del self._alarms[id]
        if time.monotonic() - self._checked_up_at > CHECK_UP_EVERY_S:
            self._checked_up_at = time.monotonic()
            await self._directory.run("call", "wake_longest_sleeper", least_s=LONGEST_SLEEP_S)

    async def put_to_sleep(self, awake: Mapping[Watch, Deployment], waiting: int) -> None:
        """`waiting` apps have been woken, and have no actors yet."""
        settings, now = self._settings, time.monotonic()
        short = self._means.roll.free_memory_percent < settings.spare_memory_percent
        surplus = max(len(awake) + waiting - settings.max_awake_apps, int(short))
        least_s = min(settings.idle_seconds, LEAST_IDLE_S) if surplus else settings.idle_seconds
        self._used_at = {watch: self._used_at.get(watch, watch.began_at) for watch in awake}
        chosen = 0
        for watch in sorted(awake, key=self._used_at.__getitem__):
            app = awake[watch]
            least_s = least_s if chosen < surplus else settings.idle_seconds
            if chosen == AT_ONCE or now - self._used_at[watch] < least_s:
                return
            if app.stage == "live" and app.settled and watch.settled:
                before = self._used_at[watch]
                self._used_at[watch] = await self._last_use(watch)
                # If it has been used since, another may have been idle for longer.
                if self._used_at[watch] - before < ASK_S:
                    chosen += await self._doze(watch, app)

    async def _last_use(self, watch: Watch) -> float:
        asked = (watch.ask(node, "idle_s", timeout_s=ASK_S) for node in watch.nodes)
        answers = await asyncio.gather(*asked, return_exceptions=True)
        return time.monotonic() - min((s for s in answers if isinstance(s, float)), default=0)

    async def _doze(self, watch: Watch, app: Deployment) -> bool:
        with contextlib.suppress(Unreachable, TimeoutError, ShoalError):
            # Without Ray's head, nothing could wake it.
            await within(self._means.actors.running(), ASK_S * 4)
            until = time.time() + 4 * self._head_start_s
            if watch.leader and (rest := await watch.ask(watch.leader, "doze", until)):
                alarms, self._alarms = self._alarms, None
                await self._directory.run(
                    "call", "fall_asleep", id=app.id, revision=app.revision, rest=rest
                )
                if alarms is not None and rest.due is not None:
                    alarms[app.id] = rest.due
                self._alarms = alarms
                return True
        return False
