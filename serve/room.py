"""One app's presence on one gateway.

An announcement goes to every replica, and readers merge what all of them hold. So presence needs
no leader, and the loss of a replica loses nobody.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator
from typing import Any

from msgspec import Raw

from shoal import values
from shoal.app_group import AppGroup
from shoal.errors import ShoalError
from shoal.network import Unreachable
from shoal.presence import Announcement, Presence
from shoal.serve.streams import KEEP_ALIVE, KEEP_ALIVE_S, data_line
from shoal.settings import Settings
from shoal.waiting import Signal, Tasks, within

# Changes are gathered for this long, and expiry is this exact.
TICK_S = 0.1


class Room:
    def __init__(self, group: AppGroup, settings: Settings) -> None:
        self._group, self._settings = group, settings
        self._shown: dict[str, bytes] = {}  # replaced, never changed, so that readers can share it
        self._step = (self._shown, b"")  # what was shown before, and the frame that leads from it
        self._moved = Signal()
        self._readers = 0
        self._tasks = Tasks()

    async def announce(self, account: str, state: bytes) -> None:
        announcement = Announcement(account, state, time.time(), self._settings.presence_seconds)
        if not any((await self._survey("announce", announcement)).values()):
            raise ShoalError(
                "OVERLOADED", f"{self._settings.max_present} accounts are present already"
            )

    async def present(self) -> list[dict[str, Any]]:
        return _listed((await self._gather()).now())

    async def read(self) -> AsyncGenerator[bytes, None]:
        """A snapshot, then changes. A slow reader gets several changes as one."""
        if not self._readers:
            table = await self._gather()
            if not self._readers:
                self._shown = table.now()
                self._tasks.start(self._show(table))
                self._tasks.start(self._follow_all(table))
        self._readers += 1
        try:
            seen = self._shown
            yield data_line(values.encode({"present": _listed(seen)}))
            while True:
                if seen is self._shown:
                    await self._moved.wait()
                before, seen = seen, self._shown
                if before is seen:
                    yield KEEP_ALIVE
                else:
                    yield self._step[1] if before is self._step[0] else _changes(before, seen)
        finally:
            self._readers -= 1
            if not self._readers:
                self._tasks.cancel()

    async def _survey(self, method: str, argument: object) -> dict[str, Any]:
        if answers := await self._group.survey(method, argument):
            return answers
        raise ShoalError("UNAVAILABLE", "none of the app's replicas could be reached")

    async def _gather(self) -> Presence:
        table = Presence(self._settings)
        if self._group.app.asleep:  # an announcement would have woken it
            return table
        for _, announcements in (await self._survey("present", None)).values():
            for announcement in announcements:
                table.add(announcement)
        return table

    async def _follow_all(self, table: Presence) -> None:
        while True:
            async with asyncio.TaskGroup() as tasks:
                nodes = [] if self._group.app.asleep else self._group.nodes
                following = [tasks.create_task(self._follow(node, table)) for node in nodes]
                await self._group.changed.wait()
                for task in following:
                    task.cancel()

    async def _follow(self, node: str, table: Presence) -> None:
        mark = None
        while True:
            with contextlib.suppress(Unreachable, TimeoutError):
                mark, announcements = await within(self._group.ask(node, "present", mark), 3)
                for announcement in announcements:
                    table.add(announcement)
            await asyncio.sleep(TICK_S)

    async def _show(self, table: Presence) -> None:
        shown_at = time.monotonic()
        while True:
            await table.changed.until(lambda: table.now() != self._shown, TICK_S)
            if changed := (now := table.now()) != self._shown:
                self._step, self._shown = (self._shown, _changes(self._shown, now)), now
            if changed or time.monotonic() - shown_at > KEEP_ALIVE_S:
                shown_at = time.monotonic()
                self._moved.fire()


def _listed(states: dict[str, bytes]) -> list[dict[str, Any]]:
    return [{"account": account, "state": Raw(state)} for account, state in states.items()]


def _changes(before: dict[str, bytes], after: dict[str, bytes]) -> bytes:
    changed = {account: state for account, state in after.items() if before.get(account) != state}
    left = [account for account in before if account not in after]
    return data_line(values.encode({"changed": _listed(changed), "left": left}))
