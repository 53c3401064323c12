"""The stream of a view's results."""

import re
import time
from collections.abc import AsyncGenerator
from urllib.parse import parse_qsl

from fastapi import APIRouter, Response

from shoal import values
from shoal.errors import ShoalError
from shoal.serve.about import RESUMING, RUNNING, STREAM, about
from shoal.serve.calls import Invocation, make_call
from shoal.serve.routing import LenientRoute, Visit, shaped
from shoal.serve.streams import KEEP_ALIVE, KEEP_ALIVE_S
from shoal.updates import Watched

# What is left of a request's time, to start without a majority once none has answered.
FALLBACK_S = 1.5

router = APIRouter(route_class=LenientRoute)


@router.get("/apps/{app}/watch")
@about(
    "Follow a view's result. Its arguments are given as JSON",
    STREAM,
    query={"method": str, "args?": str},
    headers=RESUMING,
    errors=f"{RUNNING} TOO_MANY_STREAMS",
)
async def watch(visit: Visit) -> Response:
    chunks = _frames(visit, _view(visit), *_last_seen(visit))
    return await visit.station.streams.open(visit.question, visit.grant, chunks)


async def _frames(
    visit: Visit, view: Watched, last_index: int, shown: str
) -> AsyncGenerator[bytes, None]:
    floor = await _floor(visit, last_index)
    with visit.line.live.watching(view, floor) as watch:
        wait_s = visit.settings.request_seconds
        if not await watch.changed.until(lambda: watch.index >= floor, wait_s):
            raise ShoalError("UNAVAILABLE", "no replica ran the view in time: try again")
        if watch.failure and not shown:
            raise watch.failure.error()
        unchanged = watch.id_line + b"\n"
        while True:
            chunk = unchanged if watch.digest == shown else watch.frame
            shown, unchanged = watch.digest, KEEP_ALIVE
            yield chunk
            del chunk  # or an idle stream would hold a frame that is no longer the shared one
            await watch.changed.until(lambda: watch.digest != shown, KEEP_ALIVE_S)  # noqa: B023


async def _floor(visit: Visit, last_index: int) -> int:
    """The index that a strong view would read, or failing that, one from `last_index` on."""
    group = visit.line.group
    try:
        wait_s = max(visit.deadline - time.monotonic() - FALLBACK_S, FALLBACK_S)
        return (await group.run("strong", "__newest_event", wait_s=wait_s))[0]
    except ShoalError as error:
        if error.code != "UNAVAILABLE":
            raise
    try:
        index = max(last_index, visit.deployment.first_index)
        return (await group.run("stale", "__newest_event", min_index=index, wait_s=FALLBACK_S))[0]
    except ShoalError as error:
        raise ShoalError("UNAVAILABLE", error.message) from None


def _view(visit: Visit) -> Watched:
    # Arguments that aren't UTF-8 must be refused, and not mended.
    given = dict(parse_qsl(visit.scope["query_string"].decode("latin-1"), encoding="latin-1"))
    if unknown := set(given) - {"method", "args"}:
        raise ShoalError(
            "BAD_REQUEST", f"there is no parameter {min(unknown)}: use method and args"
        )
    text, nesting = given.get("args", "{}").encode("latin-1"), visit.settings.max_nesting
    args = values.parse(text, name="args", code="INVALID_ARGS", max_nesting=nesting)
    asked = shaped(Invocation, {"method": visit.query_params.get("method", ""), "args": args})
    call, grant = make_call(asked, None, visit.settings, hashed=False), visit.grant
    return Watched(call.method, call.args, grant.account, grant.role, visit.deployment.organization)


def _last_seen(visit: Visit) -> tuple[int, str]:
    """The index and the digest of the last frame that a reader who resumes has had."""
    if not (last := visit.headers.get("last-event-id")):
        return 0, ""
    if not (match := re.fullmatch(r"([0-9]{1,12}):([0-9a-f]{32})", last)):
        raise ShoalError("BAD_REQUEST", "Last-Event-ID must be the id of a frame of this stream")
    return int(match[1]), match[2]
