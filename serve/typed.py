"""An app's methods at paths of their own, the OpenAPI documents, and the way in for MCP."""

import asyncio
import importlib
import time
from functools import lru_cache
from typing import Any

import msgspec
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.routing import APIRoute

from shoal import values
from shoal.abi import Abi
from shoal.jobs import Job
from shoal.serve import app_document, calls, node_document
from shoal.serve.about import CALLED, IDEMPOTENT, RUNNING, about
from shoal.serve.routing import JsonText, LenientRoute, Visit, shaped

KEPT_DOCUMENTS = 16

router = APIRouter(route_class=LenientRoute)
keyless = APIRouter()


@router.post("/apps/{app}/methods/{method}")
@about(
    "Call a method, with its arguments as the body",
    CALLED,
    body=dict[str, Any],
    optional=True,
    headers=IDEMPOTENT,
    errors=RUNNING,
)
async def method(visit: Visit) -> Response:
    settings, key = visit.settings, visit.headers.get("idempotency-key")
    args = calls.parse_args(await visit.read(calls.room_for_args(settings)), settings)
    fields = {"method": visit.path_params["method"], "args": args, "idempotencyKey": key}
    call = calls.make_call(shaped(calls.Keyed, fields), key, settings)
    return JsonText(await calls.send(visit, Job("call", [call], digest=call.digest)))


@router.get("/apps/{app}/openapi.json")
@about("The OpenAPI document of the app's public methods and its routes", dict[str, Any])
async def of_app(visit: Visit) -> Response:
    abi = values.encode(await visit.abi())
    return JsonText(await asyncio.to_thread(_app_text, visit.deployment.name, abi))


@keyless.get("/openapi.json")
@about("This document", dict[str, Any])
async def of_node(request: Request) -> Response:
    return JsonText(await asyncio.to_thread(_node_text, request.app))


@router.post("/apps/{app}/mcp")
@about(
    "A message of the Model Context Protocol, in which the app's methods and routes are tools",
    dict[str, Any],
    body={"jsonrpc": {"2.0"}, "method": str, "id?": str | int, "params?": dict[str, Any]},
    headers={"MCP-Protocol-Version?": str},
    otherwise="202 to a notification, the gate's errors, or a refusal in the protocol's own form",
)
async def mcp(visit: Visit) -> Response:
    # The SDK takes a second to import, which is neither the gateway's to wait nor the call's.
    began = time.monotonic()
    await asyncio.to_thread(importlib.import_module, "shoal.serve.mcp_server")
    visit.deadline += time.monotonic() - began
    from shoal.serve import mcp_server

    return await mcp_server.answer(visit)


@lru_cache(KEPT_DOCUMENTS)
def _app_text(app: str, abi: bytes) -> bytes:
    return values.encode(app_document.build(app, msgspec.json.decode(abi, type=Abi)))


@lru_cache(1)
def _node_text(api: FastAPI) -> bytes:
    return values.encode(node_document.build(r for r in api.routes if isinstance(r, APIRoute)))
