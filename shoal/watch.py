"""The coordinator's care of one group: it starts replicas, founds them, and nominates leaders."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from shoal.consensus import Member, Report, nominee
from shoal.network import Network, Unreachable
from shoal.waiting import Signal, Tasks

PAUSE_S = 0.1
# A replica reports at least every two seconds, so one that takes this long is not running.
REPORT_S = 3


class Watch:
    def __init__(
        self,
        network: Network,
        group: str,
        nodes: list[str],
        start: Callable[[str], Awaitable[None]],
        leaders: Callable[[], Mapping[str, int]],
    ) -> None:
        self.founding = False
        self._network, self._group, self._nodes = network, group, nodes
        self._start, self._leaders = start, leaders
        self._reports: dict[str, Report] = {}
        self._news = Signal()
        self._starting: dict[str, asyncio.Future[None]] = {}
        self._tasks = Tasks()
        self._tasks.start(self._steer())
        for node in nodes:
            self._tasks.start(self._listen(node))

    async def close(self) -> None:
        """When this returns, no replica is being started."""
        self._tasks.cancel()
        await asyncio.gather(*self._starting.values(), return_exceptions=True)

    @property
    def leader(self) -> str | None:
        claims = [report for report in self._reports.values() if report.role == "leader"]
        return max(claims, key=lambda report: report.term).node if claims else None

    async def _listen(self, node: str) -> None:
        while True:
            self._starting[node] = asyncio.ensure_future(self._start(node))
            await asyncio.wait([self._starting[node]])
            with contextlib.suppress(Unreachable, TimeoutError):
                while report := await self._ask(node, "report", self._reports.get(node)):
                    self._reports[node] = report
                    self._news.fire()
            self._reports.pop(node, None)
            self._news.fire()
            await asyncio.sleep(PAUSE_S)

    async def _steer(self) -> None:
        while True:
            await self._news.until(lambda: self._unfounded() or self._nominee())
            with contextlib.suppress(Unreachable, TimeoutError):
                if unfounded := self._unfounded():
                    members = [Member(self._reports[n].id, n, voter=True) for n in self._nodes]
                    await asyncio.gather(*(self._ask(n, "found", members) for n in unfounded))
                elif chosen := self._nominee():
                    await self._ask(chosen.node, "nominate", chosen.term, timeout_s=PAUSE_S)
            await asyncio.sleep(PAUSE_S / 4 if self.founding else PAUSE_S)

    def _unfounded(self) -> list[str]:
        """Only a group in which nothing has happened yet is founded, and only during its deploy."""
        reports = self._reports.values()
        if not self.founding or len(reports) < len(self._nodes) or any(r.term for r in reports):
            return []
        return [report.node for report in reports if not report.members]

    def _nominee(self) -> Report | None:
        return nominee(list(self._reports.values()), self._leaders())

    async def _ask(
        self, node: str, method: str, argument: object, timeout_s: float = REPORT_S
    ) -> Any:
        return await asyncio.wait_for(
            self._network.ask(self._group, node, method, argument), timeout_s
        )
