"""A gateway's HTTP server, on the running event loop."""

import asyncio
import contextlib
from typing import Any, cast

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from shoal.serve import api
from shoal.serve.station import Station

BACKLOG = 4096


class _Joining:
    """A transport that sends a response's head with its body: one packet, and one waking less."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop, self._head = transport, loop, b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._head and data.startswith(b"HTTP/1.1 200"):
            self._head = data
            self._loop.call_soon(self._flush)
        else:
            data, self._head = self._head + data, b""
            self._transport.write(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._head and not self.is_closing():
            self.write(b"")


class _Protocol(HttpToolsProtocol):
    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, _Joining(transport, self.loop))


class Listener(uvicorn.Server):
    def __init__(self, station: Station) -> None:
        node, app = station.node, api.build(station.settings.cors_origins)
        app.state.station = station
        config = uvicorn.Config(
            app,
            http=_Protocol,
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

    async def finish(self) -> None:
        """Take no more requests, and return when those under way have been answered."""
        self.should_exit = True
        await self.serving

    def capture_signals(self) -> Any:
        return contextlib.nullcontext()  # they are Ray's
