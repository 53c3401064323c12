"""The Ops API: names, counts and positions, and never an app's data."""

import asyncio
import os
import time
from collections import Counter
from functools import cache
from typing import Any, get_args

import httpx
from fastapi import APIRouter, Response

from shoal.consensus.nomination import Role
from shoal.directory.tables import Deployment, KnownNode
from shoal.errors import ShoalError
from shoal.events import ring_ends
from shoal.group import Group
from shoal.names import account_name, key_hash, new_key
from shoal.network import Unreachable
from shoal.serve.about import Named, about
from shoal.serve.routing import Body, OpsRoute, Visit, json_response
from shoal.serve.station import Station
from shoal.trust.tls import pinned
from shoal.waiting import within

PATIENCE_S = 0.5
DOWN = {"role": "down"} | dict.fromkeys(
    ["pid", "term", "commitIndex", "appliedIndex", "ring", "problem"]
)

REPLICA = Named(
    "Replica",
    {
        "node": str,
        "role": {*get_args(Role), "asleep", "down"},
        "pid": int | None,
        "term": int | None,
        "commitIndex": int | None,
        "appliedIndex": int | None,
        "ring": ({"oldest": str | None, "newest": str | None}, None),
        "problem": str | None,
        "outbox?": int,
        "parked?": int,
        "logStart?": int,
        "search?": dict[str, dict[str, int | None]],
    },
)
GROUP = {"leader": str | None, "term": int | None, "replicas": [REPLICA]}
NODE = {
    "node": str,
    "url": str,
    "alive": bool,
    "drained": bool,
    "lost": bool,
    "pid": int | None,
    "replicas": int,
    "clockAhead": float | None,
}
STATUS = {
    "nodes": [NODE],
    "coordinator": {"pid": int | None},
    "directory": GROUP,
    "apps": [{"app": str, "id": str, "asleep": bool, "settled": bool, **GROUP}],
}

router = APIRouter(route_class=OpsRoute)


class NewAccount(Body):
    name: str


@router.post("/ops/accounts", status_code=201)
@about("Make an account", {"account": str, "key": str}, body=NewAccount, errors="EXISTS")
async def create_account(visit: Visit) -> Response:
    name, key = account_name((await visit.parse(NewAccount)).name), new_key()
    await visit.station.directory.run("call", "create_account", name=name, key_hash=key_hash(key))
    return json_response({"account": name, "key": key}, 201)


@router.get("/ops/node")
@about(
    "Name the node that answers",
    {"node": str, "pid": int, "time": float, "keyGeneration": int | None},
)
async def node(visit: Visit) -> Response:
    """`keyGeneration` counts the keys for credentials.json that have been revoked."""
    name, generation = visit.station.node.name, visit.station.key_generation
    return json_response(
        {"node": name, "pid": os.getpid(), "time": time.time(), "keyGeneration": generation}
    )


@router.get("/ops/status")
@about("Show the nodes, the coordinator and every replica", STATUS)
async def status(visit: Visit) -> Response:
    """It asks each part itself, so that it works best when it is needed most."""
    station, authorization = visit.station, visit.headers["authorization"]
    nodes, coordinator, (directory, apps, held) = await asyncio.gather(
        asyncio.gather(*(_node(node, authorization) for node in station.roster.nodes)),
        _coordinator(station),
        groups(station),
    )
    nodes = [node | {"replicas": held[node["node"]]} for node in nodes]
    return json_response(
        {"nodes": nodes, "coordinator": coordinator, "directory": directory, "apps": apps}
    )


async def groups(station: Station) -> tuple[dict[str, Any], list[dict[str, Any]], Counter[str]]:
    """The status of the directory and of each app, and how many replicas each node holds."""
    own = station.directory.group
    directory, (apps, held) = await asyncio.gather(_group(own), _apps(station))
    return directory, apps, held + Counter(own.nodes)


@cache
def _http(certificate: str | None) -> httpx.AsyncClient:
    return httpx.AsyncClient(timeout=PATIENCE_S, trust_env=False, verify=pinned(certificate))


async def _node(node: KnownNode, authorization: str) -> dict[str, Any]:
    try:
        answer = await _http(node.certificate).get(
            f"{node.direct_url}/ops/node", headers={"authorization": authorization}
        )
        said = answer.raise_for_status().json()
        pid, ahead_s = said["pid"], round(said["time"] - time.time(), 1)
    except httpx.HTTPError:
        pid = ahead_s = None
    state = {"alive": pid is not None, "drained": node.drained, "lost": node.lost}
    return {"node": node.name, "url": node.url, **state, "pid": pid, "clockAhead": ahead_s}


async def _coordinator(station: Station) -> dict[str, Any]:
    try:
        pid = await within(station.network.ask_coordinator("pid"), PATIENCE_S)
    except (Unreachable, TimeoutError):
        pid = None
    return {"pid": pid}


async def _apps(station: Station) -> tuple[list[dict[str, Any]], Counter[str]]:
    async def one(app: Deployment) -> dict[str, Any]:
        settled = app.settled and not app.refilling
        known = {"app": app.name, "id": app.id, "asleep": app.asleep, "settled": settled}
        return known | (_asleep(app) if app.asleep else await _group(station.line(app).group))

    try:
        apps = await station.directory.all_apps(wait_s=PATIENCE_S)
    except ShoalError:
        apps = await station.directory.all_apps("stale")
    live = sorted((app for app in apps if app.stage == "live"), key=lambda app: app.name)
    held = Counter(node for app in apps for node in app.holders)
    return await asyncio.gather(*map(one, live)), held


def _asleep(app: Deployment) -> dict[str, Any]:
    rest = app.rest
    state = {"role": "asleep", "commitIndex": rest.index, "appliedIndex": rest.index}
    state["ring"] = ring_ends(0, rest.newest_event)  # the directory knows only where it ends
    replica = DOWN | state | {"outbox": rest.outbox, "parked": rest.parked}
    return {"leader": None, "term": None, "replicas": [{"node": n, **replica} for n in app.nodes]}


async def _group(group: Group) -> dict[str, Any]:
    answers = await group.poll("status", timeout_s=PATIENCE_S)
    replicas = [{"node": node, **DOWN, **answers.get(node, {})} for node in sorted(group.nodes)]
    term = max(replica["term"] or 0 for replica in replicas)
    leaders = [r["node"] for r in replicas if r["role"] == "leader" and r["term"] == term]
    return {"leader": leaders[0] if leaders else None, "term": term, "replicas": replicas}
