"""A gateway's copy of one app's revocations, so that checking a token needs no call to the app."""

import asyncio
import time
from math import inf
from typing import Literal

import msgspec

from shoal.app_group import AppGroup
from shoal.errors import ShoalError
from shoal.revocations import PAGE_ROWS, Page, microseconds
from shoal.settings import Settings
from shoal.tokens import Token
from shoal.waiting import Flights

# A copy is trusted for this long. In use it is renewed sooner, so that no request waits for that.
TRUST_S = 4
RENEW_S = 2
PATIENCE_S = 1
GLANCE_S = 0.5  # for how long one glance serves all streams

_unpack_page = msgspec.msgpack.Decoder(Page).decode


class Revoked:
    def __init__(self, group: AppGroup, settings: Settings) -> None:
        self._group, self._settings = group, settings
        self._rows: dict[str, tuple[int, int]] = {}  # each subject's serial and stamp, oldest first
        self._serial = self._floor = 0
        self._confirmed_at = self._glanced_at = -inf
        self._unanswered_since = inf
        self._flights: Flights[None] = Flights()

    def stamp(self, subject: str) -> int:
        return self._rows.get(subject, (0, 0))[1]

    def voids(self, token: Token) -> bool:
        assert token.subject
        return token.stamp < self.stamp(token.subject) or microseconds(token.issued) <= self._floor

    async def confirm(self) -> None:
        """Learn of every revocation that has been answered."""
        began = time.monotonic()
        self._unanswered_since = min(self._unanswered_since, began)
        await self._read("strong", self._settings.request_seconds)
        self._confirmed_at, self._unanswered_since = max(self._confirmed_at, began), inf

    async def trust(self, deadline: float, *, lenient: bool) -> None:
        """Make the copy fit for a request. For a while a `lenient` one needs no leader."""
        now = time.monotonic()
        if (age_s := now - self._confirmed_at) < RENEW_S:
            return
        confirming = self._flights.join("confirm", self.confirm)
        if age_s < TRUST_S:
            return
        lenient = lenient and age_s < self._settings.gate_grace_seconds
        until = min(self._unanswered_since, now) + PATIENCE_S if lenient else deadline
        await asyncio.wait([confirming], timeout=until - now)
        if confirming.done() and not confirming.exception():
            return
        if not lenient:
            raise ShoalError(
                "UNAVAILABLE",
                "this node can't check the token, as the app has no leader: try again",
            )
        await self._read("stale", deadline - time.monotonic())

    async def glance(self) -> None:
        """For open streams, which must not keep the app awake.

        If no replica answers, none has anything to send to the streams either.
        """
        if time.monotonic() - self._glanced_at > GLANCE_S and not self._group.app.asleep:
            await asyncio.shield(self._flights.join("glance", self._glance))

    async def _glance(self) -> None:
        began, more = time.monotonic(), True
        while more:
            pages = await self._group.poll("revocations", self._serial, timeout_s=PATIENCE_S)
            more = sum(self._take(_unpack_page(page)) for page in pages.values()) > 0
        self._glanced_at = began

    async def _read(self, kind: Literal["strong", "stale"], wait_s: float) -> None:
        more = True
        while more:
            args = {"after": self._serial}
            _, page = await self._group.run(kind, "__revocations", args, wait_s=wait_s)
            more = self._take(msgspec.convert(page, Page))

    def _take(self, page: Page) -> bool:
        """Whether another page may follow."""
        for serial, subject, stamp in page.rows:
            if serial > self._serial:
                self._rows.pop(subject, None)
                self._rows[subject], self._serial = (serial, stamp), serial
        if page.floor > self._floor:
            self._floor = page.floor
            self._rows = {name: row for name, row in self._rows.items() if row[0] > page.floor}
        return len(page.rows) == PAGE_ROWS
