"""The replica as a Ray actor."""

import gc
import sys
from typing import TYPE_CHECKING, Any

import ray

from shoal.actors.acquaintances import keep_in_touch
from shoal.actors.labels import placement
from shoal.actors.network import NAMESPACE, RayNetwork, replica_name
from shoal.actors.renewal import renew
from shoal.node import Node
from shoal.replica import Replica
from shoal.waiting import Tasks

if TYPE_CHECKING:
    from shoal.settings import Settings

# It outlives whoever started it, and Ray starts it again whenever its process dies.
LASTING = {
    "namespace": NAMESPACE,
    "lifetime": "detached",
    "get_if_exists": True,
    "max_restarts": -1,
    "max_concurrency": 4096,
    "num_cpus": 0,
    "enable_task_events": False,
}


class ReplicaActor(Replica):
    def __init__(self, group: str, app: str, node: Node, settings: "Settings") -> None:
        # The event loop must get the GIL back soon from a lane that is busy in Python.
        sys.setswitchinterval(0.001)
        gc.freeze()
        gc.set_threshold(20_000)  # a batch's objects are freed before the collector has to look
        super().__init__(group, app, node, settings, network := RayNetwork())
        self._upkeep = Tasks()
        self._upkeep.start(renew(f"{app} on {node.name}", network, settings, self.close))
        if node.own_host:
            self._upkeep.start(keep_in_touch(network, self._neighbours.directory, group))


_actor: Any = ray.remote(ReplicaActor)


def start_replica(group: str, app: str, node: Node, settings: "Settings") -> Any:
    """The handle of a replica's actor, which is started unless it exists."""
    named = _actor.options(name=replica_name(group, node.name), **LASTING, **placement(node))
    return named.remote(group, app, node, settings)
