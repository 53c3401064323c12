"""The Serve deployment. Serve places, checks and restarts it, and it listens for itself.

Serve's own proxy would add an actor call to every request, and cap the number of open streams.
"""

import contextlib
import gc
from typing import Any

from ray import serve
from ray._common.tls_utils import add_port_to_grpc_server
from ray.exceptions import ActorAlreadyExistsError
from ray.serve._private import replica as serve_replica

from shoal.actors import memory
from shoal.actors.acquaintances import keep_in_touch
from shoal.actors.labels import placement
from shoal.actors.network import RayNetwork
from shoal.actors.renewal import renew
from shoal.node import Node
from shoal.serve.listener import Listener
from shoal.serve.station import Station
from shoal.settings import Settings

PREFIX = "shoal-"  # of the names of Serve's applications, one for each node
QUIET = {"log_level": "WARNING", "enable_access_log": False}


def _bind_to_loopback(server: Any, _address: str) -> Any:
    return add_port_to_grpc_server(server, "127.0.0.1:0")


class Gateway:
    async def __init__(self, node: Node, settings: Settings) -> None:  # type: ignore[misc]
        # Serve is about to open a port for other deployments, on every interface. None calls a
        # gateway, and Serve has no setting for it.
        vars(serve_replica)["add_port_to_grpc_server"] = _bind_to_loopback
        station = Station(node, settings, network := RayNetwork(), memory.free_percent)
        self._listener = Listener(station)
        name = f"the gateway of {node.name}"
        station.tasks.start(renew(name, network, settings, self._listener.finish))
        if node.own_host:
            station.tasks.start(keep_in_touch(network, station.directory))
        gc.freeze()

    async def check_health(self) -> None:
        if self._listener.serving.done():
            raise RuntimeError("the listener has stopped")


def start_gateways(nodes: list[Node], settings: Settings) -> None:
    with contextlib.suppress(ActorAlreadyExistsError):  # another host was a moment ahead
        serve.start(proxy_location="Disabled", logging_config=QUIET)
    serve.run_many([_application(node, settings) for node in nodes])


def _application(node: Node, settings: Settings) -> serve.RunTarget:
    deployment: Any = serve.deployment(
        ray_actor_options={"num_cpus": 0, **placement(node)},
        health_check_period_s=1,
        health_check_timeout_s=20,
        graceful_shutdown_wait_loop_s=0,
        graceful_shutdown_timeout_s=1,
        logging_config=QUIET,
    )(Gateway)
    return serve.RunTarget(deployment.bind(node, settings), PREFIX + node.name, route_prefix=None)


def stop_gateways() -> None:
    """Serve itself ends too, unless it has applications of others."""
    names = list(serve.status().applications)
    if all(name.startswith(PREFIX) for name in names):
        serve.shutdown()
        return
    for name in names:
        if name.startswith(PREFIX):
            serve.delete(name)
