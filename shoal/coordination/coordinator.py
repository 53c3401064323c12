"""Keeps the cluster as the directory says it should be, and tells the directory what it finds."""

import asyncio
import contextlib
import logging
import os
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from shoal.coordination.bedtime import Bedtime
from shoal.coordination.roll import HELLO_S, Roll
from shoal.coordination.spreading import heir, untried
from shoal.coordination.watch import Means, Watch
from shoal.directory import DIRECTORY
from shoal.directory.client import Directory
from shoal.directory.sleep import Agenda
from shoal.directory.tables import Deployment, Leftover
from shoal.errors import ShoalError
from shoal.network import Actors, Network, Unreachable
from shoal.roster import Hello, Orders, Roster
from shoal.waiting import Signal, Tasks, within

if TYPE_CHECKING:
    from shoal.settings import Settings

ROUND_S = 0.25
REARRANGE_S = 60  # and at once when a node or a move has changed
STARTING_AT_ONCE = 6
START_S = 5
ERASE_S = 60

logger = logging.getLogger(__name__)


class Coordinator:
    def __init__(self, network: Network, actors: Actors, settings: "Settings") -> None:
        self._network, self._actors, self._settings = network, actors, settings
        self._roll = Roll(settings)
        self._means = Means(network, actors, self._roll, self._leaders)
        self._directory = Directory(network, [], None, settings)
        self._own = Watch(self._means, DIRECTORY, "the directory")
        self._dismissed: set[str] = set()  # nodes that no longer hold the directory
        self._watches: dict[str, Watch] = {}
        self._apps: dict[str, Deployment] = {}  # those that are awake
        self._leftovers: list[Leftover] = []
        self._index = 0  # of the directory, when they were read
        self._chores: Counter[str] = Counter()  # by group. None of it starts until they are done
        self._founding: dict[tuple[str, float], float] = {}  # since when each has stood still
        self._refused: set[str] = set()  # nodes for which the cluster has had no room
        self._arranged: object = None
        self._swept = False
        self._bedtime = Bedtime(self._means, self._directory, settings)
        self._news = Signal()
        self._tasks = Tasks()
        self._tasks.start(self._follow_directory())
        placing = [self._tend_nodes, self._tend_deploys, self._tend_moves]
        for steps in (placing, [self._spread], [self._tend_sleep]):
            self._tasks.start(self._repeat(steps))

    async def pid(self) -> int:
        return os.getpid()

    async def hello(self, hello: Hello, seen: Roster | None) -> Roster:
        """The roster, as soon as it differs from the one that was `seen`, or after a while."""
        self._roll.hear(hello)
        self._direct_directory()
        self._news.fire()
        await self._news.until(lambda: self._roster() != seen, HELLO_S)
        return self._roster()

    async def close(self) -> None:
        self._tasks.cancel()
        await asyncio.gather(*(watch.close() for watch in [self._own, *self._watches.values()]))

    def _roster(self) -> Roster:
        return Roster(list(self._roll.known.values()), self._roll.alive, sorted(self._own.nodes))

    def _leaders(self) -> Counter[str]:
        return Counter(watch.leader for watch in self._watches.values() if watch.leader)

    # From the directory to the actors

    async def _follow_directory(self) -> None:
        while True:
            with contextlib.suppress(ShoalError, Unreachable):
                self._index, found = await self._directory.group.run("strong", "agenda")
                agenda = msgspec.convert(found, Agenda)
                self._apps = {app.id: app for app in agenda.awake}
                self._roll.known = {node.name: node for node in agenda.nodes}
                self._leftovers = [left for left in agenda.leftovers if self._roll.is_up(left.node)]
                self._direct_directory()
                self._direct_apps()
                self._news.fire()
                for leftover in self._leftovers:
                    if not self._chores[leftover.group]:
                        self._chore(leftover.group, self._erase(leftover))
                if not self._swept:
                    await self._sweep()
            await self._directory.changed(self._index, wait_s=3)

    def _direct_directory(self) -> None:
        """Until the directory can be read, any node may hold one of its replicas."""
        wanted, founders = self._roll.directory, [h.founders for h in self._roll.hellos.values()]
        self._dismissed -= {*wanted}
        candidates = {*wanted, *self._roll.hellos, *(() if wanted else founders[0])}
        nodes = sorted(candidates - self._dismissed)
        self._directory.group.place(nodes)
        if not self._chores[DIRECTORY]:
            self._own.direct(nodes, Orders(self._index, wanted, nodes))

    def _direct_apps(self) -> None:
        for id in self._watches.keys() - self._apps.keys():
            self._chore(id, self._end_actors(self._watches.pop(id)))
        for id, app in self._apps.items():
            if id not in self._watches and not self._chores[id] and self._has_room():
                self._watches[id] = Watch(self._means, id, app.name)
            if watch := self._watches.get(id):
                watch.founding = app.stage == "founding"
                watch.direct(app.holders, Orders(self._index, app.nodes, self._own.nodes))

    def _has_room(self) -> bool:
        now, settings = time.monotonic(), self._settings
        starting = sum(not w.leader and now - w.began_at < START_S for w in self._watches.values())
        has_memory = self._roll.free_memory_percent > settings.spare_memory_percent / 4
        return starting < STARTING_AT_ONCE and (has_memory or not self._watches)

    def _chore(self, group: str, work: Coroutine[Any, Any, object]) -> None:
        async def do() -> None:
            try:
                with contextlib.suppress(ShoalError, Unreachable, TimeoutError):
                    await work
            finally:
                self._chores -= Counter([group])
                self._direct_apps()

        self._chores[group] += 1
        self._tasks.start(do())

    async def _end_actors(self, watch: Watch) -> None:
        """A deleted app's actors erase their stores first, so that none is started for that."""

        async def end(node: str) -> None:
            if (leftover := Leftover(watch.group, node)) in self._leftovers:
                await self._erase(leftover)
            else:
                await self._stop(watch.group, node)

        await watch.close()
        await asyncio.gather(*map(end, watch.nodes))

    async def _stop(self, group: str, node: str) -> None:
        with contextlib.suppress(Unreachable, TimeoutError):
            await within(self._network.ask(group, node, "close"), 1)
        swept, self._swept = self._swept, False  # in case this fails
        await self._actors.stop(group, node)
        self._swept = swept
        self._network.forget(group, [node])

    async def _sweep(self) -> None:
        """End the actors that a coordinator before this one had yet to."""
        for group, node in await self._actors.running():
            if group != DIRECTORY and group not in self._apps and not self._chores[group]:
                self._chore(group, self._stop(group, node))
        self._swept = True

    async def _erase(self, leftover: Leftover) -> None:
        if await self._erase_store(leftover.group, leftover.node):
            await self._directory.run("call", "erased", leftover=leftover)

    async def _erase_store(self, group: str, node: str) -> bool:
        index = self._index
        await self._actors.start(group, "an app that has left", self._roll.hellos[node].node)
        try:
            return bool(await within(self._network.ask(group, node, "erase", index), ERASE_S))
        finally:
            await self._stop(group, node)

    # From what the actors report to the directory

    async def _repeat(self, steps: Sequence[Callable[[], Awaitable[None]]]) -> None:
        while True:
            await asyncio.sleep(ROUND_S)
            for step in steps:
                with contextlib.suppress(ShoalError, Unreachable, TimeoutError):
                    await step()

    async def _tend_nodes(self) -> None:
        for method, args in list(self._roll.news()):
            try:
                await self._directory.run("call", method, **args)
            except ShoalError as error:  # a node too many must hold up no other news
                if method == "enrol" and error.code == "OVERLOADED":
                    self._say_refused(args["node"].name, error)
        if self._own.settled and not self._chores[DIRECTORY]:
            roll, unwanted = self._roll, {*self._own.nodes} - {*self._own.orders.wanted}
            if leaving := {node for node in unwanted if node in roll.known or not roll.is_up(node)}:
                self._dismissed |= leaving
                self._direct_directory()
                for node in filter(roll.is_up, leaving):
                    self._chore(DIRECTORY, self._erase_store(DIRECTORY, node))

    def _say_refused(self, node: str, error: ShoalError) -> None:
        if node not in self._refused:
            self._refused.add(node)
            logger.error("%s can't join yet: %s", node, error.message)

    async def _tend_moves(self) -> None:
        for id, app in self._apps.items():
            watch = self._watches.get(id)
            if not app.settled and watch and watch.settled:
                await self._directory.run(
                    "call", "settle", id=id, revision=app.revision, unheard=watch.unheard
                )
        busy = [id for id, app in self._apps.items() if not app.settled or app.stage == "founding"]
        alive, stalled = self._roll.alive, [id for id, w in self._watches.items() if w.stalled]
        state = (self._roll.known, alive, busy, stalled, time.monotonic() // REARRANGE_S)
        if state != self._arranged and self._roll.known:
            await self._directory.run("call", "rearrange", alive=alive, stalled=stalled)
            self._arranged = state

    async def _tend_deploys(self) -> None:
        """Undo those whose gateway has died. `began` is by another host's clock, so only a mark."""
        now, apps = time.monotonic(), self._apps.values()
        marks = [(app.id, app.began) for app in apps if app.stage == "founding"]
        self._founding = {mark: self._founding.get(mark, now) for mark in marks}
        for (id, _), since in self._founding.items():
            if now - since > self._settings.deploy_seconds:
                await self._directory.run("call", "end", id=id, stage="founding")

    async def _spread(self) -> None:
        """One handover at a time. A young reign is left alone, and so is the operator's choice."""
        known, now = self._roll.known, time.monotonic()
        fit = [name for name, node in known.items() if node.fit and self._roll.is_up(name)]
        load = self._leaders()
        for watch in [self._own, *self._watches.values()]:
            app, leader = self._apps.get(watch.group), watch.leader
            if not leader or leader not in known:
                continue
            young = now - watch.elected_at < self._settings.spread_seconds
            if not known[leader].drained and (young or not app or app.leader == leader):
                continue
            if node := heir(leader, untried(watch.orders.wanted, watch.offered_at, now), fit, load):
                watch.elected_at = watch.offered_at[node] = now
                await watch.ask(leader, "hand_over", node)
                return

    async def _tend_sleep(self) -> None:
        self._direct_apps()
        awake = {watch: self._apps[id] for id, watch in self._watches.items()}
        await self._bedtime.wake_due()
        await self._bedtime.put_to_sleep(awake, waiting=len(self._apps) - len(awake))
