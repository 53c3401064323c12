"""Uploading a bundle, and making an app of it."""

import asyncio
import secrets
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Response
from pydantic import Field

from shoal import values
from shoal.directory.tables import Access, Deployment
from shoal.errors import ShoalError
from shoal.installing import Fill, Installer
from shoal.names import account_name, app_name
from shoal.sandbox import Program
from shoal.serve.about import BYTES, about
from shoal.serve.apps import RECORD, check_metadata, record
from shoal.serve.routing import AccountRoute, Body, Visit, json_response

DEFAULT_REPLICAS = 3
MADE = RECORD.fields | {"warnings?": [str]}
MAKING = "NOT_FOUND EXISTS BAD_BUNDLE"  # the errors

Hash = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]

router = APIRouter(route_class=AccountRoute)

# Each check takes a sandbox instance, with all the memory that one may use.
_checking = asyncio.Semaphore(2)


class Create(Body):
    name: str
    bundle: Hash
    args: dict[str, Any] | None = None
    replicas: Annotated[int, Field(ge=1)] | None = None
    access: Access | None = None
    organization: str | None = None
    metadata: dict[str, Any] | None = None


@router.post("/bundles")
@about("Upload a zip with app.py, or a component", {"bundle": str}, body=BYTES, errors="BAD_BUNDLE")
async def upload(visit: Visit) -> Response:
    bundle = await visit.read(visit.settings.max_bundle_bytes)
    return json_response({"bundle": await accept(visit, bundle)})


async def accept(visit: Visit, bundle: bytes) -> str:
    """Keep a bundle, if it loads. Returns its hash."""
    async with _checking:
        await asyncio.to_thread(lambda: Program.load(bundle, visit.settings, views=True).abi)
    return await visit.station.directory.put_bundle(bundle, visit.account)


@router.post("/apps", status_code=201)
@about("Make an app of a bundle", MADE, body=Create, errors=f"{MAKING} INVALID_ARGS INIT_FAILED")
async def create(visit: Visit) -> Response:
    limit = visit.settings.max_args_bytes + visit.settings.max_metadata_bytes
    return json_response(await make(visit, await visit.parse(Create, limit)), 201)


async def make(
    visit: Visit, wanted: Create, fill: Fill | None = None, replicas: int = DEFAULT_REPLICAS
) -> dict[str, Any]:
    """A new app's record. Its first state comes from `fill`, or else from its init.

    Unless a number is `wanted`, it grows to `replicas` as soon as there are nodes for that.
    """
    settings, directory = visit.settings, visit.station.directory
    nodes = [node for node in visit.station.roster.nodes if not node.drained]
    if (wanted.replicas or 0) > len(nodes):
        raise ShoalError("BAD_REQUEST", f"replicas: the cluster has only {len(nodes)} nodes")
    if len(values.encode(wanted.args)) > settings.max_args_bytes:
        raise ShoalError("TOO_LARGE", f"args may take {settings.max_args_bytes:,} bytes at most")
    reserved = await directory.run(
        "call",
        "reserve",
        caller=visit.account,
        id=secrets.token_hex(8),
        name=app_name(wanted.name),
        bundle=wanted.bundle,
        access=wanted.access or "members",
        organization=wanted.organization and account_name(wanted.organization, "an organization"),
        metadata=check_metadata(wanted.metadata, settings) or {},
        alive=visit.station.roster.alive,
        replicas=wanted.replicas or replicas,
        max_apps=settings.max_apps,
    )
    app = msgspec.convert(reserved, Deployment)
    installer = Installer(directory, lambda each: visit.station.line(each).group, settings)
    warnings = await installer.install(app, fill or wanted.args or {})
    return record(app) | ({"warnings": warnings} if warnings else {})
