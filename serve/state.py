"""For those who manage an app: what its collections hold, and whether its replicas agree."""

import asyncio
import contextlib
from typing import Annotated, Any

from fastapi import APIRouter, Response
from pydantic import ConfigDict, Field

from shoal.group import Group
from shoal.network import Unreachable
from shoal.serve.about import about
from shoal.serve.routing import Body, OwnerRoute, Visit, json_response, shaped
from shoal.waiting import within

MAX_LIMIT = 1000
DIGEST_S = 60
SILENT = dict.fromkeys(["appliedIndex", "rows", "digest"])
DIGEST = {"node": str, "appliedIndex": int | None, "rows": int | None, "digest": str | None}

owners = APIRouter(route_class=OwnerRoute)


class Paging(Body):
    model_config = ConfigDict(strict=False)  # a query holds only text

    prefix: str = ""
    after: str | None = None
    limit: Annotated[int, Field(ge=1, le=MAX_LIMIT)] = 100
    reverse: bool = False


@owners.get("/apps/{app}/collections")
@about(
    "List an app's collections",
    {"index": int, "collections": [{"name": str, "private": bool, "keys": int}]},
)
async def collections(visit: Visit) -> Response:
    index, found = await visit.line.group.run("strong", "__collections", {"caller": visit.account})
    return json_response({"index": index, "collections": found})


@owners.get("/apps/{app}/collections/{name}")
@about(
    "Read a collection",
    {"index": int, "entities": [{"key": str, "value": Any}], "next": str | None},
    query=Paging,
)
async def entities(visit: Visit) -> Response:
    """One page. `next` is what to give as `after` for another, and null once there are no more."""
    args = shaped(Paging, dict(visit.query_params)).model_dump()
    args |= {"caller": visit.account, "name": visit.path_params["name"]}
    index, page = await visit.line.group.run("strong", "__entities", args)
    return json_response({"index": index, **page})


@owners.get("/apps/{app}/digests")
@about("Compare the replicas' states", {"replicas": [DIGEST], "agree": bool | None})
async def digests(visit: Visit) -> Response:
    """It needs no majority. Those that are behind get a moment to reach the furthest."""
    group = visit.line.group
    up = await group.survey("status")
    furthest = max((status.get("appliedIndex", 0) for status in up.values()), default=0)
    furthest = max(furthest, visit.deployment.first_index, visit.deployment.rest.index)
    answers = await asyncio.gather(*(_digest(group, node, furthest) for node in up))
    found = dict(zip(up, answers, strict=True))
    replicas = [{"node": node, **(found.get(node) or SILENT)} for node in sorted(group.nodes)]
    return json_response({"replicas": replicas, "agree": _agree(replicas)})


async def _digest(group: Group, node: str, index: int) -> Any:
    with contextlib.suppress(Unreachable, TimeoutError):
        return await within(group.ask(node, "digest", index), DIGEST_S)


def _agree(replicas: list[dict[str, Any]]) -> bool | None:
    """False if two differ at one index. None if that is not so, but not all could be compared."""
    states = {(each["appliedIndex"], each["digest"]) for each in replicas}
    if len(states) > len({index for index, _ in states}):
        return False
    return True if len(states) == 1 and replicas[0]["digest"] else None
