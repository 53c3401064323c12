"""Who is present in an app. It is kept in memory only, on every replica, and merged by readers."""

import secrets
import time
from typing import TYPE_CHECKING

from msgspec import Struct

from shoal.waiting import Signal

if TYPE_CHECKING:
    from shoal.settings import Settings


class Announcement(Struct):
    account: str
    state: bytes
    stamp: float  # by its gateway's clock: of two from one account, the later wins
    left_s: float  # how long it has yet to last, so that expiry needs no shared clock


class Presence:
    def __init__(self, settings: "Settings") -> None:
        self._capacity = settings.max_present
        self._life = secrets.token_hex(4)  # versions start again with each table
        self._version = 0
        self._rows: dict[str, tuple[int, float, Announcement]] = {}  # with version and expiry
        self.changed = Signal()

    def add(self, announcement: Announcement) -> bool:
        """False if the table is full."""
        known = self._rows.get(announcement.account)
        if known and known[2].stamp >= announcement.stamp and known[1] > time.monotonic():
            return True
        if not known and len(self._rows) >= self._capacity and len(self.now()) >= self._capacity:
            return False
        self._version += 1
        expiry = time.monotonic() + announcement.left_s
        self._rows[announcement.account] = (self._version, expiry, announcement)
        self.changed.fire()
        return True

    def now(self) -> dict[str, bytes]:
        """Each present account's state."""
        now = time.monotonic()
        self._rows = {account: row for account, row in self._rows.items() if row[1] > now}
        return {account: row[2].state for account, row in sorted(self._rows.items())}

    async def since(
        self, seen: tuple[str, int] | None, wait_s: float
    ) -> tuple[tuple[str, int], list[Announcement]]:
        """All announcements, or those after a mark that this gave before, waiting for one."""
        version = seen[1] if seen and seen[0] == self._life else 0
        if seen:
            await self.changed.until(lambda: self._version > version, wait_s)
        now = time.monotonic()
        return (self._life, self._version), [
            Announcement(row.account, row.state, row.stamp, expiry - now)
            for row_version, expiry, row in self._rows.values()
            if row_version > version and expiry > now
        ]
