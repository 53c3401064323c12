"""The Model Context Protocol. Each request gets a server of its own, so any node may answer it."""

import asyncio
import logging
from importlib import metadata
from typing import Any

from fastapi import Response
from mcp import MCPError, types
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import ASGIApp, Message, Scope

from shoal import values
from shoal.abi import Abi
from shoal.serve import calls, tools
from shoal.serve.operations import operations
from shoal.serve.routing import ENVELOPE_BYTES, Visit

VERSION = metadata.version("shoal")

# Below this it logs what clients send, and a node's log must hold none of an app's data.
logging.getLogger("mcp").setLevel(logging.ERROR)


async def answer(visit: Visit) -> Response:
    """The whole response is made before any is sent, so an upgrade can have it made again."""
    limit = calls.room_for_args(visit.settings) + ENVELOPE_BYTES
    body = await visit.read(limit)
    manager = StreamableHTTPSessionManager(
        _server(visit, await visit.abi()),
        json_response=True,
        stateless=True,
        security_settings=_security(visit),
        max_request_body_size=limit,
    )
    async with manager.run():
        return await _collected(manager.handle_request, visit.scope, body)


def _server(visit: Visit, abi: Abi) -> Server[Any]:
    offered = operations(abi)

    def listing() -> types.ListToolsResult:
        described = [tools.describe(name, operation) for name, operation in offered.items()]
        return types.ListToolsResult(tools=[types.Tool.model_validate(each) for each in described])

    async def list_tools(_: object, __: object) -> types.ListToolsResult:
        return await asyncio.to_thread(listing)

    async def call_tool(_: object, asked: types.CallToolRequestParams) -> types.CallToolResult:
        if not (operation := offered.get(asked.name)):
            raise MCPError(types.INVALID_PARAMS, f"the app has no tool {asked.name!r:.100}")
        outcome, failed = await tools.run(visit, operation, dict(asked.arguments or {}))
        text = types.TextContent(text=values.encode(outcome).decode())
        if failed:
            return types.CallToolResult(content=[text], is_error=True)
        return types.CallToolResult(content=[text], structured_content=outcome)

    server = Server(
        visit.deployment.name,
        version=VERSION,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        get_tool_input_schema=lambda _: None,  # or it would list all tools for each call
    )
    server.middleware.clear()  # it would report each call to the OpenTelemetry that Ray sets up
    return server


def _security(visit: Visit) -> TransportSecuritySettings:
    """A node goes by any name that leads to it, but a page must come from a known origin."""
    station = visit.station
    origins = [*station.origins(), *(node.url for node in station.roster.nodes if node.url)]
    return TransportSecuritySettings(
        validate_host=False,
        validate_origin="*" not in origins,
        allowed_origins=origins + ["null"] * visit.for_pages,
    )


async def _collected(app: ASGIApp, scope: Scope, body: bytes) -> Response:
    incoming: asyncio.Queue[Message] = asyncio.Queue()
    incoming.put_nowait({"type": "http.request", "body": body})
    outgoing: list[Message] = []

    async def send(message: Message) -> None:
        outgoing.append(message)

    await app(scope, incoming.get, send)
    start, *parts = outgoing
    response = Response(b"".join(part.get("body", b"") for part in parts), start["status"])
    response.raw_headers = list(start["headers"])
    return response
