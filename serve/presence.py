"""Who is present in an app."""

from typing import Any

from fastapi import APIRouter, Response

from shoal import values
from shoal.errors import ShoalError
from shoal.serve.about import STREAM, about
from shoal.serve.routing import Body, LenientRoute, Visit, json_response

router = APIRouter(route_class=LenientRoute)


class Announce(Body):
    state: Any = None


@router.post("/apps/{app}/presence")
@about("Say that the caller is present", {"seconds": float}, body=Announce, keyed=True)
async def announce(visit: Visit) -> Response:
    await visit.admit(lenient=False)
    limit = visit.settings.max_presence_bytes
    state = values.encode((await visit.parse(Announce, limit)).state)
    if len(state) > limit:
        raise ShoalError("TOO_LARGE", f"a presence state may take {limit:,} bytes at most")
    await visit.line.room.announce(visit.account, state)
    return json_response({"seconds": visit.settings.presence_seconds})


@router.get("/apps/{app}/presence")
@about("List who is present", {"present": [{"account": str, "state": Any}]})
async def present(visit: Visit) -> Response:
    return json_response({"present": await visit.line.room.present()})


@router.get("/apps/{app}/presence/stream")
@about("Follow who is present", STREAM, errors="TOO_MANY_STREAMS")
async def stream(visit: Visit) -> Response:
    chunks = visit.line.room.read()
    return await visit.station.streams.open(visit.question, visit.grant, chunks)
