"""The coordinator's care of one group: it starts replicas, founds them, and nominates leaders."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from shoal.consensus import Member, Report, nominee
from shoal.coordination.roll import Roll
from shoal.network import Actors, Network, Unreachable
from shoal.roster import REPORT_EVERY_S, Orders
from shoal.waiting import Signal, Tasks, within

PAUSE_S = 0.1
ANSWER_S = 3
REPORT_S = REPORT_EVERY_S + 1  # a replica that takes this long is not running
STALLED_S = 30


@dataclass(frozen=True, slots=True)
class Means:
    """What all watches share."""

    network: Network
    actors: Actors
    roll: Roll
    leaders: Callable[[], Mapping[str, int]]  # how many groups each node leads


class Watch:
    def __init__(self, means: Means, group: str, app: str) -> None:
        self.group, self.founding = group, False
        self.orders = Orders()
        self.began_at = self.elected_at = self._led_at = time.monotonic()
        self.offered_at: dict[str, float] = {}  # when each node was last asked to take over
        self._means, self._app = means, app
        self._reports: dict[str, Report] = {}
        self._news = Signal()
        self._listening: dict[str, asyncio.Task[None]] = {}
        self._starting: dict[str, asyncio.Future[None]] = {}
        self._tasks = Tasks()
        self._tasks.start(self._steer())

    @property
    def nodes(self) -> list[str]:
        return list(self._listening)

    @property
    def leader(self) -> str | None:
        claims = [report for report in self._reports.values() if report.role == "leader"]
        return max(claims, key=lambda report: report.term).node if claims else None

    @property
    def settled(self) -> bool:
        """Whether the members are the wanted nodes, and the store on each that is up votes."""
        if not self.leader or not (lead := self._reports[self.leader]).settled:
            return False
        votes = {member.node: member.id for member in lead.members if member.voter}
        return sorted(member.node for member in lead.members) == self.orders.wanted and all(
            node in votes and (not self._means.roll.is_up(node) or self._store(node) == votes[node])
            for node in self.orders.wanted
        )

    @property
    def unheard(self) -> list[str]:
        """The wanted nodes of whose stores nothing is known."""
        up = self._means.roll.is_up
        return [node for node in self.orders.wanted if not (up(node) and self._store(node))]

    @property
    def stalled(self) -> bool:
        """Whether it has had no leader for long."""
        return time.monotonic() - self._led_at > STALLED_S

    def direct(self, nodes: list[str], orders: Orders) -> None:
        """Keep replicas running on `nodes`, and under these orders."""
        changed, self.orders = orders.wanted != self.orders.wanted, orders
        for node in self.nodes:
            # An order travels with the request for a report. An older report can't show that the
            # group is settled, as its leader may have gone on under the older order since.
            if changed or node not in nodes:
                self._listening.pop(node).cancel()
                self._reports.pop(node, None)
        for node in nodes:
            if node not in self._listening:
                self._listening[node] = self._tasks.start(self._listen(node))

    async def close(self) -> None:
        """When this returns, no replica is being started."""
        self._tasks.cancel()
        await asyncio.gather(*self._starting.values(), return_exceptions=True)

    async def ask(self, node: str, method: str, *args: object, timeout_s: float = ANSWER_S) -> Any:
        asked = self._means.network.ask(self.group, node, method, *args)
        return await within(asked, timeout_s)

    def _store(self, node: str) -> str | None:
        return self._reports[node].id if node in self._reports else None

    async def _listen(self, node: str) -> None:
        while True:
            with contextlib.suppress(Unreachable, TimeoutError):
                await self._start(node)
                while report := await self.ask(
                    node, "report", self._reports.get(node), self.orders, timeout_s=REPORT_S
                ):
                    if report.term > max((r.term for r in self._reports.values()), default=0):
                        self.elected_at = time.monotonic()
                    if report.role == "leader":
                        self._led_at = time.monotonic()
                    self._reports[node] = report
                    self._news.fire()
            if node == self.leader:
                self._tasks.start(self._stir())
            self._reports.pop(node, None)
            self._news.fire()
            await asyncio.sleep(PAUSE_S)

    async def _stir(self) -> None:
        await asyncio.gather(*(self.ask(n, "stir") for n in self.nodes), return_exceptions=True)

    async def _start(self, node: str) -> None:
        means = self._means
        if means.roll.is_up(node):
            starting = means.actors.start(self.group, self._app, means.roll.hellos[node].node)
            self._starting[node] = asyncio.ensure_future(starting)
            await asyncio.shield(self._starting[node])

    async def _steer(self) -> None:
        while True:
            await self._news.until(lambda: self._unfounded() or self._nominee())
            with contextlib.suppress(Unreachable, TimeoutError):
                if unfounded := self._unfounded():
                    members = [Member(self._reports[n].id, n, voter=True) for n in self.nodes]
                    await asyncio.gather(*(self.ask(n, "found", members) for n in unfounded))
                elif chosen := self._nominee():
                    await self.ask(chosen.node, "nominate", chosen.term, timeout_s=PAUSE_S)
            await asyncio.sleep(PAUSE_S / 4 if self.founding else PAUSE_S)

    def _unfounded(self) -> list[str]:
        """Only a group in which nothing has happened yet is founded, and only during its deploy."""
        reports = self._reports.values()
        if not self.founding or len(reports) < len(self.nodes) or any(r.term for r in reports):
            return []
        return [report.node for report in reports if not report.members]

    def _nominee(self) -> Report | None:
        return nominee(list(self._reports.values()), self._means.leaders())
