"""Parked messages. The owner sees what they hold, and the operator only where they went."""

import asyncio
import re
from typing import Any

from fastapi import APIRouter, Response

from shoal.directory.tables import Deployment
from shoal.errors import ShoalError
from shoal.serve.about import FAILURE, about
from shoal.serve.routing import OpsRoute, OwnerRoute, Visit, json_response

FOR_OPERATORS = {
    "id": str,
    "app": str,
    "endpoint": str,
    "code": str,
    "trail": [str],
    "attempts": int,
}
PARKED = FOR_OPERATORS | {"caller": str | None, "args": Any, "error": FAILURE}
SETTLING = {"POST": "Try a parked message again", "DELETE": "Discard a parked message"}

owners = APIRouter(route_class=OwnerRoute)
operators = APIRouter(route_class=OpsRoute)


@owners.get("/apps/{app}/parked")
@about(
    "List an app's parked messages", {"parked": [PARKED], "next": str | None}, query={"after?": str}
)
async def own_parked(visit: Visit) -> Response:
    """One page. `next` is what to give as `after` for another, and null once there are no more."""
    after = _parse(visit.query_params["after"])[1] if "after" in visit.query_params else 0
    page = await _page(visit, visit.deployment, after)
    more = page and await _page(visit, visit.deployment, _parse(page[-1]["id"])[1])
    return json_response({"parked": page, "next": page[-1]["id"] if more else None})


@operators.get("/ops/parked")
@about("List where the parked messages went", {"parked": [FOR_OPERATORS], "unreachable": [str]})
async def all_parked(visit: Visit) -> Response:
    """The first page of each app that answers."""
    live = [app for app in await visit.station.directory.all_apps() if app.stage == "live"]
    apps = [app for app in live if app.rest.parked or not app.asleep]
    pages = await asyncio.gather(*(_page(visit, app, 0) for app in apps), return_exceptions=True)
    rows = [row for page in pages if isinstance(page, list) for row in page]
    silent = [app.name for app, page in zip(apps, pages, strict=True) if not isinstance(page, list)]
    shown = [{name: row[name] for name in FOR_OPERATORS} for row in rows]
    return json_response({"parked": shown, "unreachable": silent})


@owners.post("/apps/{app}/parked/{id}/replay", status_code=204)
@owners.delete("/apps/{app}/parked/{id}", status_code=204)
@about(SETTLING)
async def settle_own(visit: Visit) -> Response:
    return await _settle(visit, [visit.deployment])


@operators.post("/ops/parked/{id}/replay", status_code=204)
@operators.delete("/ops/parked/{id}", status_code=204)
@about(SETTLING)
async def settle_any(visit: Visit) -> Response:
    return await _settle(visit, await visit.station.directory.all_apps())


async def _page(visit: Visit, app: Deployment, after: int) -> list[dict[str, Any]]:
    return list(
        (await visit.station.line(app).group.run("strong", "__parked", {"after": after}))[1]
    )


async def _settle(visit: Visit, apps: list[Deployment]) -> Response:
    id, position = _parse(visit.path_params["id"])
    if not (app := next((app for app in apps if app.id == id and app.stage == "live"), None)):
        raise _missing()
    method = "__replay" if visit.method == "POST" else "__discard"
    await visit.station.line(app).group.run("call", method, {"position": position})
    return Response(status_code=204)


def _parse(id: str) -> tuple[str, int]:
    if not (match := re.fullmatch(r"([0-9a-f]+)-([0-9]{1,18})", id)):
        raise _missing()
    return match[1], int(match[2])


def _missing() -> ShoalError:
    return ShoalError("NOT_FOUND", "there is no such parked message")
