"""A group of replicas, as seen from outside it."""

import asyncio
import time
from typing import TYPE_CHECKING, Any, Literal

from shoal import values
from shoal.chains import Chain
from shoal.errors import ShoalError
from shoal.jobs import Call, Job
from shoal.link import Link
from shoal.network import Network, Unreachable
from shoal.waiting import within

if TYPE_CHECKING:
    from shoal.settings import Settings


class Group:
    def __init__(
        self,
        network: Network,
        id: str,
        nodes: list[str],
        here: str | None,
        settings: "Settings",
        window: int = 1,
    ) -> None:
        self.id = id
        self.nodes: list[str] = []  # the nearest first
        self._network, self._here, self._settings = network, here, settings
        self._leader = Link(network, id, self.rouse, settings, stale=False, window=window)
        self._any = Link(network, id, self.rouse, settings, stale=True, window=window)
        self._chosen: dict[str, Link] = {}  # for jobs that name their node
        self.place(nodes)

    def place(self, nodes: list[str]) -> None:
        if {*nodes} != {*self.nodes}:
            self.nodes = sorted(nodes, key=lambda node: node != self._here)
            self._leader.place(self.nodes)
            self._any.place(self.nodes)

    def rouse(self) -> None:
        """Called again and again while jobs wait, and no replica takes them."""

    def send(self, job: Job, deadline: float) -> asyncio.Future[bytes]:
        if job.node is not None:
            return self._link_to(job.node).send(job, deadline)
        return (self._any if job.kind == "stale" else self._leader).send(job, deadline)

    def check_room(self, job: Job) -> None:
        self._leader.quota.check(job)

    def _link_to(self, node: str) -> Link:
        if node not in self.nodes:
            others = ", ".join(sorted(self.nodes))
            raise ShoalError("BAD_REQUEST", f"the app has no replica on {node!r}, but on {others}")
        if node not in self._chosen:
            link = Link(self._network, self.id, self.rouse, self._settings, stale=True, window=1)
            link.place([node])
            self._chosen[node] = link
        return self._chosen[node]

    async def run(
        self,
        kind: Literal["call", "strong", "stale"],
        method: str,
        args: dict[str, Any] | None = None,
        *,
        chain: Chain | None = None,
        min_index: int = 0,
        wait_s: float | None = None,
    ) -> tuple[int, Any]:
        """Run a method on shoal's own behalf. Returns the index and the result."""
        call = Call(method, values.encode(args or {}))
        job = Job(kind, [call], chain or Chain(), "shoal", min_index=min_index)
        deadline = time.monotonic() + (wait_s or self._settings.request_seconds)
        answer = values.decode(await self.send(job, deadline))
        return answer["index"], answer["result"]

    def ask(self, node: str, method: str, *args: Any) -> asyncio.Future[Any]:
        return self._network.ask(self.id, node, method, *args)

    async def survey(self, method: str, *args: Any, timeout_s: float = 0.5) -> dict[str, Any]:
        """A `poll` that a sleeping app answers too."""
        return await self.poll(method, *args, timeout_s=timeout_s)

    async def poll(self, method: str, *args: Any, timeout_s: float = 0.5) -> dict[str, Any]:
        """The answers of those replicas that give one in time, by node."""

        async def one(node: str) -> Any:
            try:
                return await within(self.ask(node, method, *args), timeout_s)
            except (Unreachable, TimeoutError):
                return None

        answers = zip(self.nodes, await asyncio.gather(*map(one, self.nodes)), strict=True)
        return {node: answer for node, answer in answers if answer is not None}

    def close(self, error: ShoalError) -> None:
        for link in (self._leader, self._any, *self._chosen.values()):
            link.close(error)
