"""The named actor that keeps replicas running and speeds up their elections.

It keeps nothing that it can't learn again from the directory and the replicas.
"""

import asyncio
import contextlib
import os
import time
from collections import Counter
from typing import TYPE_CHECKING, Any

import ray

from shoal.actors.network import COORDINATOR, RayNetwork
from shoal.actors.replica import LASTING, start_replica
from shoal.directory import DIRECTORY
from shoal.directory.client import Directory
from shoal.directory.tables import Deployment
from shoal.errors import ShoalError
from shoal.network import Unreachable
from shoal.node import Node
from shoal.waiting import Tasks
from shoal.watch import Watch

if TYPE_CHECKING:
    from shoal.settings import Settings


class Coordinator:
    def __init__(self, nodes: list[Node], settings: "Settings") -> None:
        self._nodes = {node.name: node for node in nodes}
        self._settings = settings
        self._network = RayNetwork()
        self._directory = Directory(self._network, list(self._nodes), None, settings)
        self._watches: dict[str, Watch] = {}
        self._ending: set[str] = set()
        self._tasks = Tasks()
        self._watch(DIRECTORY, "the directory", list(self._nodes), founding=False)
        self._tasks.start(self._follow_directory())

    async def pid(self) -> int:
        return os.getpid()

    async def _follow_directory(self) -> None:
        while True:
            with contextlib.suppress(ShoalError):
                for app in await self._directory.all_apps():
                    await self._tend(app)
            await self._directory.changed(self._directory.index, wait_s=3)

    async def _tend(self, app: Deployment) -> None:
        if app.stage != "ending":
            self._watch(app.id, app.name, app.nodes, founding=app.stage == "founding")
        elif app.id not in self._ending:
            self._ending.add(app.id)
            self._tasks.start(self._erase(app))
        # Its gateway has died in the middle of the deploy.
        if app.stage == "founding" and time.time() - app.began > self._settings.deploy_seconds:
            await self._directory.run("call", "end", id=app.id, stage="founding")

    def _watch(self, group: str, app: str, nodes: list[str], *, founding: bool) -> None:
        async def start(node: str) -> None:
            await self._start(group, app, node)

        if group not in self._watches:
            self._watches[group] = Watch(self._network, group, nodes, start, self._leaders)
        self._watches[group].founding = founding

    def _leaders(self) -> Counter[str]:
        return Counter(watch.leader for watch in self._watches.values() if watch.leader)

    async def _start(self, group: str, app: str, node: str) -> Any:
        return await asyncio.to_thread(start_replica, group, app, self._nodes[node], self._settings)

    async def _erase(self, app: Deployment) -> None:
        if watch := self._watches.pop(app.id, None):
            await watch.close()
        try:
            with contextlib.suppress(Unreachable, ShoalError):  # it is tried again
                for node in app.nodes:
                    actor = await self._start(app.id, app.name, node)
                    await self._network.ask(app.id, node, "erase")
                    await asyncio.to_thread(ray.kill, actor)
                await self._directory.run("call", "forget", id=app.id)
        finally:
            self._network.forget(app.id, app.nodes)
            self._ending.discard(app.id)


_actor: Any = ray.remote(Coordinator)


def start_coordinator(nodes: list[Node], settings: "Settings") -> Any:
    return _actor.options(name=COORDINATOR, **LASTING).remote(nodes, settings)
