"""Uploading a bundle, and making an app of it."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Response
from pydantic import Field

from shoal import values, wiring
from shoal.abi import Abi
from shoal.chains import Chain
from shoal.directory.tables import Access, Deployment
from shoal.errors import ShoalError
from shoal.group import Group
from shoal.names import account_name, app_name
from shoal.sandbox import Program
from shoal.serve.apps import check_metadata, record
from shoal.serve.routing import AccountRoute, Body, Visit, json_response

DEFAULT_REPLICAS = 3

Fill = Callable[[Deployment], Awaitable[list[str]]]  # gives an app its state, and any warnings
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
async def upload(visit: Visit) -> Response:
    bundle = await visit.read(visit.settings.max_bundle_bytes)
    return json_response({"bundle": await accept(visit, bundle)})


async def accept(visit: Visit, bundle: bytes) -> str:
    """Keep a bundle, if it loads. Returns its hash."""
    async with _checking:
        await asyncio.to_thread(lambda: Program.load(bundle, visit.settings, views=True).abi)
    return await visit.station.directory.put_bundle(bundle, visit.account)


@router.post("/apps", status_code=201)
async def create(visit: Visit) -> Response:
    limit = visit.settings.max_args_bytes + visit.settings.max_metadata_bytes
    return json_response(await make(visit, await visit.parse(Create, limit)), 201)


async def make(visit: Visit, wanted: Create, fill: Fill | None = None) -> dict[str, Any]:
    """A new app's record. Its first state comes from `fill`, or else from its init."""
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
        replicas=wanted.replicas or DEFAULT_REPLICAS,
        max_apps=settings.max_apps,
    )
    app = msgspec.convert(reserved, Deployment)
    try:
        warnings = await fill(app) if fill else []
        first_index, wired = await _install(visit, app, None if fill else wanted.args or {})
    except Exception as error:
        with contextlib.suppress(ShoalError):  # the coordinator would do it a little later
            await directory.run("call", "end", id=app.id, stage="founding")
        if not isinstance(error, ShoalError) or (fill and error.status < 500):
            raise
        if error.status == 503 or error.code == "APP_NOT_FOUND":
            raise ShoalError(
                "UNAVAILABLE", f"the deploy was undone: {error.message.partition(';')[0]}"
            ) from None
        raise ShoalError("INIT_FAILED", f"init failed: {error.message}", **error.details) from None
    await directory.run("call", "activate", id=app.id, first_index=first_index)
    return record(app) | ({"warnings": warnings + wired} if warnings or wired else {})


async def _install(
    visit: Visit, app: Deployment, args: dict[str, Any] | None
) -> tuple[int, list[str]]:
    """Fill the new group's log, up to its init. Returns the last index, and the warnings."""
    station, group = visit.station, visit.station.line(app).group
    deadline = time.monotonic() + visit.settings.deploy_seconds
    role = await visit.directory("strong", "role_in", name=app.organization)
    chain = Chain(visit.account, role, organization=app.organization)

    async def run(group: Group, method: str, args: dict[str, Any] | None = None) -> int:
        wait_s = deadline - time.monotonic()
        return (await group.run("call", method, args, chain=chain, wait_s=wait_s))[0]

    async for number, data in station.directory.bundle_chunks(app.bundle):
        await run(group, "__stage", {"number": number, "data": data})
    _, described = await group.run("strong", "__abi", wait_s=deadline - time.monotonic())
    abi = msgspec.convert(described, Abi)
    receivers, narrower = wiring.receivers(abi), [event.name for event in abi.events]
    wired = await station.directory.run(
        "call", "wire", id=app.id, receivers=receivers, narrower=narrower
    )
    apps = {each.name: each for each in msgspec.convert(wired, list[Deployment])}
    for publisher, added in wiring.subscriptions(list(apps.values()), app).items():
        try:
            await run(station.line(apps[publisher]).group, "__subscribe", added)
        except ShoalError as error:
            if error.code != "APP_NOT_FOUND":  # a publisher may be deleted at any time
                raise ShoalError(
                    "UNAVAILABLE", f"{publisher} did not take the subscription"
                ) from None
    if args is not None:
        await run(group, "__init", args)
    return await run(group, "__start"), wiring.warnings(list(apps.values()), app, abi)
