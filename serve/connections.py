"""What apps are connected to: each other's events, and the hosts that they may fetch from."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Response
from pydantic import Field

from shoal import wiring
from shoal.directory.tables import Deployment
from shoal.fetch import host_rule
from shoal.names import app_name
from shoal.serve.about import about
from shoal.serve.routing import AccountRoute, Body, OpsRoute, Visit, json_response

WIRE = {"publisher": str, "event": str, "app": str, "method": str, "conditional": bool}

accounts = APIRouter(route_class=AccountRoute)
operators = APIRouter(route_class=OpsRoute)


class Hosts(Body):
    hosts: Annotated[list[str], Field(max_length=256)]


@accounts.get("/graph")
@about(
    "Show which of the account's apps hear which",
    {
        "apps": [str],
        "wires": [WIRE | {"inCircle": bool}],
        "waiting": [{"app": str, "method": str, "on": str}],
        "circles": [[str]],
    },
)
async def graph(visit: Visit) -> Response:
    found = await visit.directory("strong", "managed_apps")
    apps = [app for app in msgspec.convert(found, list[Deployment]) if app.stage == "live"]
    wires = wiring.wires(apps)
    circles = wiring.circles(wires)
    return json_response(
        {
            "apps": [app.name for app in apps],
            "wires": [
                {name: getattr(wire, name) for name in WIRE}
                | {"inCircle": any(wire in circle for circle in circles)}
                for wire in wires
            ],
            "waiting": [
                {"app": a, "method": r.method, "on": r.on} for a, r in wiring.unheard(apps)
            ],
            "circles": list(map(wiring.trail, circles)),
        }
    )


@operators.put("/ops/apps/{app}/fetch")
@about("Set the hosts that an app may fetch from", {"hosts": [str]}, body=Hosts)
async def allow_fetch(visit: Visit) -> Response:
    hosts = sorted(set(map(host_rule, (await visit.parse(Hosts)).hosts)))
    name = app_name(visit.path_params["app"])
    await visit.station.directory.run("call", "allow_fetch", name=name, hosts=hosts)
    return json_response({"hosts": hosts})
