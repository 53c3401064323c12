"""The Serve deployment. Serve places, checks and restarts it, and it listens for itself.

Serve's own proxy would add an actor call to every request, and cap the number of open streams.
"""

import asyncio
import contextlib
import gc
from typing import Any

import uvicorn
from ray import serve
from ray._common.tls_utils import add_port_to_grpc_server
from ray.serve._private import replica as serve_replica

from shoal.node import Node
from shoal.serve import api
from shoal.serve.station import Station
from shoal.settings import Settings

BACKLOG = 4096


class _Listener(uvicorn.Server):
    def capture_signals(self) -> Any:
        return contextlib.nullcontext()  # they are Ray's


def _bind_to_loopback(server: Any, _address: str) -> Any:
    return add_port_to_grpc_server(server, "127.0.0.1:0")  # type: ignore[no-untyped-call]


class Gateway:
    async def __init__(self, node: Node, nodes: list[Node], settings: Settings) -> None:  # type: ignore[misc]
        # Serve is about to open a port for other deployments, on every interface. None calls a
        # gateway, and Serve has no setting for it.
        vars(serve_replica)["add_port_to_grpc_server"] = _bind_to_loopback
        app = api.build(settings.cors_origins)
        app.state.station = station = Station(node, nodes, settings)
        config = uvicorn.Config(
            app,
            http="httptools",
            ws="none",
            lifespan="off",
            backlog=BACKLOG,
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=75,
            ssl_certfile=node.tls.file if node.tls else None,
        )
        listening = node.listen(BACKLOG)
        self._serving: asyncio.Task[None] = station.tasks.start(
            _Listener(config).serve([listening])
        )
        gc.freeze()

    async def check_health(self) -> None:
        if self._serving.done():
            raise RuntimeError("the listener has stopped")


def start_gateways(nodes: list[Node], settings: Settings) -> None:
    quiet = {"log_level": "WARNING", "enable_access_log": False}
    serve.start(proxy_location="Disabled", logging_config=quiet)
    deployment: Any = serve.deployment(
        ray_actor_options={"num_cpus": 0},
        health_check_period_s=1,
        health_check_timeout_s=20,
        graceful_shutdown_wait_loop_s=0,
        graceful_shutdown_timeout_s=1,
        logging_config=quiet,
    )(Gateway)
    serve.run_many(
        [
            serve.RunTarget(deployment.bind(node, nodes, settings), node.name, route_prefix=None)
            for node in nodes
        ]
    )
