"""The operator's changes to where things run: handing over, moving and draining."""

import asyncio
import contextlib
import time
from typing import Annotated

import msgspec
from fastapi import APIRouter, Response
from pydantic import Field

from shoal.directory.tables import Deployment
from shoal.errors import ShoalError
from shoal.group import Group
from shoal.network import Unreachable
from shoal.serve.about import about
from shoal.serve.routing import Body, OpsRoute, Visit, json_response
from shoal.waiting import within

DIRECTORY_NAME = "(directory)"  # no app's name has brackets
TRY_AGAIN_S = 0.3

router = APIRouter(route_class=OpsRoute)


class Handover(Body):
    node: str


class Move(Body):
    source: Annotated[str, Field(alias="from")]
    to: str


@router.post("/ops/apps/{app}/leader")
@about(
    "Make a replica the leader",
    {"app": str, "leader": str, "term": int},
    body=Handover,
    errors="CONFLICT",
)
async def hand_over(visit: Visit) -> Response:
    """It answers once the node leads."""
    station, node = visit.station, (await visit.parse(Handover)).node
    if (name := _app_name(visit)) == DIRECTORY_NAME:
        group = station.directory.group
        if node not in group.nodes:
            raise ShoalError("BAD_REQUEST", f"the directory has no replica on {node!r}")
    else:
        found = await station.directory.run("call", "prefer_leader", name=name, node=node)
        group = station.line(msgspec.convert(found, Deployment)).group
    term = await _make_leader(group, node, visit.deadline)
    return json_response({"app": name, "leader": node, "term": term})


@router.post("/ops/apps/{app}/move", status_code=202)
@about(
    "Move a replica to another node",
    {"app": str, "replicas": [str], "leaving": [str]},
    body=Move,
    errors="EXISTS CONFLICT",
)
async def move(visit: Visit) -> Response:
    """It answers once the move has begun. /ops/status shows when the app is `settled` again."""
    station, wanted = visit.station, await visit.parse(Move)
    found = await station.directory.run(
        "call",
        "move",
        name=_app_name(visit),
        source=wanted.source,
        target=wanted.to,
        alive=station.roster.alive,
    )
    app = msgspec.convert(found, Deployment)
    return json_response({"app": app.name, "replicas": app.nodes, "leaving": app.leaving}, 202)


@router.post("/ops/nodes/{node}/drain", status_code=202)
@about("Move all replicas off a node", {"node": str, "staying": [str]}, errors="CONFLICT")
async def drain(visit: Visit) -> Response:
    """`staying` names the apps for which there is no other node yet."""
    directory, name = visit.station.directory, visit.path_params["node"]
    await directory.run("call", "drain", name=name, drained=True)
    others = {node.name for node in visit.station.roster.nodes if node.fit} - {name}
    held = [app for app in await directory.all_apps() if name in app.nodes]
    staying = [app.name for app in held if others <= {*app.nodes}]
    return json_response({"node": name, "staying": sorted(staying)}, 202)


@router.delete("/ops/nodes/{node}/drain", status_code=204)
@about("Let a node take replicas again")
async def undrain(visit: Visit) -> Response:
    name = visit.path_params["node"]
    await visit.station.directory.run("call", "drain", name=name, drained=False)
    return Response(status_code=204)


def _app_name(visit: Visit) -> str:
    return str(visit.path_params["app"]).removeprefix("default.")


async def _make_leader(group: Group, node: str, deadline: float) -> int:
    while time.monotonic() < deadline - 2 * TRY_AGAIN_S:
        await group.survey("hand_over", node, timeout_s=TRY_AGAIN_S)
        with contextlib.suppress(Unreachable, TimeoutError):
            if term := await within(group.ask(node, "leads", 0), TRY_AGAIN_S):
                return int(term)
        await asyncio.sleep(TRY_AGAIN_S / 3)
    raise ShoalError(
        "UNAVAILABLE", f"the replica on {node} is down or behind, and did not take over: try again"
    )
