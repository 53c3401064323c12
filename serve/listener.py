"""A gateway's HTTP server, on the running event loop."""

import contextlib
from typing import Any

import uvicorn

from shoal.serve import api
from shoal.serve.station import Station

BACKLOG = 4096


class Listener(uvicorn.Server):
    def __init__(self, station: Station) -> None:
        node, app = station.node, api.build(station.settings.cors_origins)
        app.state.station = station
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
        super().__init__(config)
        self.station = station
        self.serving = station.tasks.start(self.serve([node.listen(BACKLOG)]))

    def capture_signals(self) -> Any:
        return contextlib.nullcontext()  # they are Ray's
