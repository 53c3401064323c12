"""The coordinator as a named Ray actor."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import ray
from ray.exceptions import RayError

from shoal.actors.labels import placement
from shoal.actors.network import COORDINATOR, NAMESPACE, RayNetwork, replica_name
from shoal.actors.renewal import renew
from shoal.actors.replica import LASTING, start_replica
from shoal.coordination.coordinator import Coordinator
from shoal.network import Unreachable
from shoal.node import Node
from shoal.waiting import Tasks

if TYPE_CHECKING:
    from shoal.settings import Settings

T = TypeVar("T")


class RayActors:
    def __init__(self, settings: "Settings") -> None:
        self._settings = settings

    async def start(self, group: str, app: str, node: Node) -> None:
        await _at_head(lambda: start_replica(group, app, node, self._settings))

    async def stop(self, group: str, node: str) -> None:
        def kill() -> None:
            with contextlib.suppress(ValueError):  # there is none
                ray.kill(ray.get_actor(replica_name(group, node), NAMESPACE))

        await _at_head(kill)

    async def running(self) -> set[tuple[str, str]]:
        names = [name.split("/") for name in await _at_head(ray.util.list_named_actors)]
        return {(name[1], name[2]) for name in names if name[0] == "replica"}


async def _at_head(request: Callable[[], T]) -> T:
    try:
        return await asyncio.to_thread(request)
    except (RayError, ValueError) as error:
        raise Unreachable(sent=True) from error


class CoordinatorActor(Coordinator):
    def __init__(self, settings: "Settings") -> None:
        super().__init__(network := RayNetwork(), RayActors(settings), settings)
        self._renewal = Tasks().start(renew("the coordinator", network, settings, self.close))


_actor: Any = ray.remote(CoordinatorActor)


def start_coordinator(node: Node, settings: "Settings") -> Any:
    return _actor.options(name=COORDINATOR, **LASTING, **placement(node)).remote(settings)
