"""Advisory locks among an app's runs. They are the leader's, and end with it, as its runs do."""

import time
from collections import OrderedDict

from shoal.errors import ShoalError
from shoal.waiting import Signal

REMEMBERED = 16_384


class Locks:
    def __init__(self) -> None:
        self._held: dict[str, tuple[str, float]] = {}  # the holder, and when its time is up
        # A run may end while its request for a lock is still waiting, or on its way.
        self._ended: OrderedDict[str, None] = OrderedDict()
        self._freed = Signal()

    async def acquire(self, name: str, holder: str, ttl_s: float, deadline: float) -> None:
        while (held := self._held.get(name)) and held[0] != holder and held[1] > time.time():
            if time.time() >= deadline:
                raise ShoalError("UNAVAILABLE", "another run held the lock for too long")
            wait_s = min(held[1], deadline) - time.time()
            await self._freed.until(lambda: self._held.get(name) is not held, wait_s)
        if holder not in self._ended:
            self._held[name] = (holder, time.time() + ttl_s)

    def release(self, holder: str) -> None:
        now = time.time()
        self._ended[holder] = None
        if len(self._ended) > REMEMBERED:
            self._ended.popitem(last=False)
        self._held = {n: h for n, h in self._held.items() if h[0] != holder and h[1] > now}
        self._freed.fire()
