"""The time by which a replica's log goes. In a group with no traffic it runs slow on every replica.

Heartbeats and timeouts stretch alike, so an idle group costs little. Safety rests on no clock.
"""

import time

from shoal.waiting import Signal

SLOWER = 10
CALM_S = 3
NOTICE_S = 1  # the followers slow down first, or they would miss the next heartbeat


class Clock:
    def __init__(self) -> None:
        self.quiet = False  # what a leader tells its followers
        self._slow = False
        self._now = self._read_at = self._stirred_at = time.monotonic()
        self._quickened = Signal()

    def now(self) -> float:
        before, self._read_at = self._read_at, time.monotonic()
        self._now += (self._read_at - before) / (SLOWER if self._slow else 1)
        return self._now

    async def sleep(self, seconds: float) -> None:
        await self._quickened.wait(seconds * (SLOWER if self._slow else 1))

    def stir(self) -> None:
        """There is work, or somebody misses the leader."""
        self.quiet, self._stirred_at = False, time.monotonic()
        self.set_slow(False)

    def lead(self, *, at_rest: bool) -> None:
        if not at_rest:
            self.stir()
        calm_s = time.monotonic() - self._stirred_at
        self.set_slow(self.quiet and calm_s > CALM_S + NOTICE_S)
        self.quiet = calm_s > CALM_S

    def set_slow(self, slow: bool) -> None:
        if slow != self._slow:
            self.now()
            self._slow = slow
            self._quickened.fire()
