"""Uploading a bundle, and making an app of it."""

import asyncio
import contextlib
import secrets
import time
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Response
from pydantic import Field

from shoal import values
from shoal.directory.tables import Access, Deployment
from shoal.errors import ShoalError
from shoal.names import app_name
from shoal.sandbox import Program
from shoal.serve.apps import check_metadata, record
from shoal.serve.routing import AccountRoute, Body, Visit, json_response

DEFAULT_REPLICAS = 3

router = APIRouter(route_class=AccountRoute)

# Each check takes a sandbox instance, with all the memory that one may use.
_checking = asyncio.Semaphore(2)


class Create(Body):
    name: str
    bundle: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    args: dict[str, Any] | None = None
    replicas: Annotated[int, Field(ge=1)] | None = None
    access: Access | None = None
    metadata: dict[str, Any] | None = None


@router.post("/bundles")
async def upload(visit: Visit) -> Response:
    bundle = await visit.read(visit.settings.max_bundle_bytes)
    async with _checking:
        await asyncio.to_thread(lambda: Program.load(bundle, visit.settings, views=True).abi)
    hash = await visit.station.directory.put_bundle(bundle, visit.grant.account)
    return json_response({"bundle": hash})


@router.post("/apps", status_code=201)
async def create(visit: Visit) -> Response:
    settings, directory = visit.settings, visit.station.directory
    wanted = await visit.parse(Create, settings.max_args_bytes + settings.max_metadata_bytes)
    nodes = [node.name for node in visit.station.nodes]
    if (wanted.replicas or 0) > len(nodes):
        raise ShoalError("BAD_REQUEST", f"replicas: the cluster has only {len(nodes)} nodes")
    if len(values.encode(wanted.args)) > settings.max_args_bytes:
        raise ShoalError("TOO_LARGE", f"args may take {settings.max_args_bytes:,} bytes at most")
    reserved = await directory.run(
        "call",
        "reserve",
        caller=visit.grant.account,
        id=secrets.token_hex(8),
        name=app_name(wanted.name),
        bundle=wanted.bundle,
        access=wanted.access or "members",
        metadata=check_metadata(wanted.metadata, settings) or {},
        nodes=nodes,
        replicas=wanted.replicas or DEFAULT_REPLICAS,
        max_apps=settings.max_apps,
    )
    app = msgspec.convert(reserved, Deployment)
    try:
        first_index = await _install(visit, app, wanted.args or {})
    except ShoalError as error:
        with contextlib.suppress(ShoalError):  # the coordinator would do it a little later
            await directory.run("call", "end", id=app.id, stage="founding")
        if error.status == 503 or error.code == "APP_NOT_FOUND":
            raise ShoalError("UNAVAILABLE", "the app's replicas did not start in time") from None
        raise ShoalError("INIT_FAILED", f"init failed: {error.message}", **error.details) from None
    await directory.run("call", "activate", id=app.id, first_index=first_index)
    return json_response(record(app), 201)


async def _install(visit: Visit, app: Deployment, args: dict[str, Any]) -> int:
    """Put the bundle in the new group's log, and run its init. Returns the index after that."""
    group = visit.station.line(app).group
    deadline = time.monotonic() + visit.settings.deploy_seconds
    async for number, data in visit.station.directory.bundle_chunks(app.bundle):
        chunk = {"number": number, "data": data}
        await group.run("call", "__stage", chunk, wait_s=deadline - time.monotonic())
    caller = visit.grant.account
    index, _ = await group.run(
        "call", "__init", args, caller=caller, wait_s=deadline - time.monotonic()
    )
    return index
