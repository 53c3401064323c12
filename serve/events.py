"""The event stream."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing

from fastapi import APIRouter, Response

from shoal.errors import ShoalError
from shoal.events import parse_event_id, position
from shoal.serve.about import RESUMING, STREAM, about
from shoal.serve.feed import gap_frame, id_line
from shoal.serve.routing import LenientRoute, Visit
from shoal.serve.streams import KEEP_ALIVE

router = APIRouter(route_class=LenientRoute)


@router.get("/apps/{app}/events")
@about(
    "Follow the app's events",
    STREAM,
    query={"from?": int, "kind?": [str]},
    headers=RESUMING,
    errors="TOO_MANY_STREAMS",
)
async def events(visit: Visit) -> Response:
    if unknown := set(visit.query_params) - {"from", "kind"}:
        raise ShoalError("BAD_REQUEST", f"there is no parameter {min(unknown)}: use from and kind")
    after, feed = _start(visit), visit.line.feed
    kinds = set(visit.query_params.getlist("kind"))

    async def chunks(after: int | None) -> AsyncGenerator[bytes, None]:
        if after is None:
            after = await feed.now(visit.deployment.first_index)
            yield id_line(after) + b"\n"
        else:
            yield KEEP_ALIVE
            # Its reader has followed an earlier app of this name, as before a restore.
            if visit.headers.get("last-event-id") and await feed.is_yet_to_come(after):
                yield id_line(after := 0) + gap_frame(after)
        async with aclosing(feed.read(after, visit.grant.account, kinds)) as frames:
            async for chunk in frames:
                yield chunk

    return await visit.station.streams.open(visit.question, visit.grant, chunks(after))


def _start(visit: Visit) -> int | None:
    """The position after which the reader wants events, if it names one."""
    if last := visit.headers.get("last-event-id"):
        return parse_event_id(last)
    if (index := visit.query_params.get("from")) is None:
        return None
    if not re.fullmatch(r"[0-9]{1,12}", index):
        raise ShoalError("BAD_REQUEST", "from must be an entry's index, such as 0")
    return max(position(int(index)) - 1, 0)  # no event has position 0, where an empty ring ends
