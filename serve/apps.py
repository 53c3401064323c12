"""Describing, changing and deleting apps."""

from typing import Any

import msgspec
from fastapi import APIRouter, Response

from shoal import values
from shoal.abi import Abi
from shoal.directory.tables import Access, Deployment, Upgrade
from shoal.errors import ShoalError
from shoal.names import account_name
from shoal.serve.about import Named, about
from shoal.serve.routing import AccountRoute, Body, LenientRoute, OwnerRoute, Visit, json_response
from shoal.settings import Settings

router = APIRouter(route_class=AccountRoute)
lenient = APIRouter(route_class=LenientRoute)
owners = APIRouter(route_class=OwnerRoute)


class Configure(Body):
    access: Access | None = None
    metadata: dict[str, Any] | None = None


RECORD = Named(
    "App",
    {
        "name": str,
        "bundle": str,
        "owner": str,
        "organization": str | None,
        "access": Access,
        "replicas": [str],
        "asleep": bool,
        "metadata": dict[str, Any],
        "lastUpgrade": Upgrade | None,
    },
)


def record(app: Deployment) -> dict[str, Any]:
    return {
        "name": app.name,
        "bundle": app.bundle,
        "owner": app.owner,
        "organization": app.organization,
        "access": app.access,
        "replicas": app.nodes,
        "asleep": app.asleep,
        "metadata": app.metadata,
        "lastUpgrade": app.last_upgrade,
    }


def check_metadata(metadata: dict[str, Any] | None, settings: Settings) -> dict[str, Any] | None:
    if len(values.encode(metadata)) > settings.max_metadata_bytes:
        raise ShoalError("TOO_LARGE", f"metadata may take {settings.max_metadata_bytes:,} bytes")
    # The directory's answers wrap it in a few more levels.
    values.check(metadata, "metadata", "BAD_REQUEST", settings.max_nesting // 2)
    return metadata


@router.get("/apps")
@about("List the apps that the account reaches", {"apps": [RECORD]})
async def list_apps(visit: Visit) -> Response:
    found = await visit.directory("strong", "reachable_apps")
    return json_response({"apps": [record(a) for a in msgspec.convert(found, list[Deployment])]})


@router.get("/apps/{app}")
@about("Describe an app", RECORD)
async def describe(visit: Visit) -> Response:
    await visit.station.directory.run("strong", "nothing")  # so that the gate's copy is fresh
    await visit.admit(lenient=False)
    return json_response(record(visit.deployment))


@lenient.get("/apps/{app}/abi")
@about("List an app's methods, collections, events and routes", Abi)
async def abi(visit: Visit) -> Response:
    return json_response(await visit.abi())


@router.get("/apps/{app}/storage")
@about("Measure an app's state", {"keys": int, "bytes": int, "blobs": int})
async def storage(visit: Visit) -> Response:
    _, sizes = await visit.line.group.run("strong", "__storage")
    return json_response(sizes)


@owners.patch("/apps/{app}")
@about("Change an app's access or metadata", RECORD, body=Configure)
async def configure(visit: Visit) -> Response:
    wanted = await visit.parse(Configure, visit.settings.max_metadata_bytes)
    metadata = check_metadata(wanted.metadata, visit.settings)
    changed = await visit.station.directory.run(
        "call", "configure", id=visit.deployment.id, access=wanted.access, metadata=metadata
    )
    return json_response(record(msgspec.convert(changed, Deployment)))


@owners.delete("/apps/{app}", status_code=204)
@about("Delete an app")
async def delete(visit: Visit) -> Response:
    await visit.directory("call", "end", id=visit.deployment.id, stage="live")
    return Response(status_code=204)


@owners.get("/apps/{app}/members")
@about("List an app's members", {"members": [str]})
async def list_members(visit: Visit) -> Response:
    members = await visit.directory("strong", "list_members", id=visit.deployment.id)
    return json_response({"members": members})


@owners.put("/apps/{app}/members/{account}", status_code=204)
@about("Add a member to an app", errors="TOO_LARGE")
async def add_member(visit: Visit) -> Response:
    return await _change_member(visit, "add_member")


@owners.delete("/apps/{app}/members/{account}", status_code=204)
@about("Remove a member from an app")
async def remove_member(visit: Visit) -> Response:
    return await _change_member(visit, "remove_member")


async def _change_member(visit: Visit, method: str) -> Response:
    account = account_name(visit.path_params["account"])
    await visit.directory("call", method, id=visit.deployment.id, account=account)
    return Response(status_code=204)


@owners.get("/apps/{app}/logs")
@about("Read an app's log", {"lines": [{"node": str, "time": float, "method": str, "text": str}]})
async def logs(visit: Visit) -> Response:
    by_node = await visit.line.group.survey("app_log")
    lines = [
        {"node": node, **msgspec.to_builtins(line)} for node in by_node for line in by_node[node]
    ]
    return json_response({"lines": sorted(lines, key=lambda line: line["time"])})
