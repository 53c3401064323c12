"""An app's collections, as one who manages it may see them. No app code runs for this.

A space is only ever reached by a name that the ABI declares, so none of the host's can be.
"""

from contextlib import closing
from typing import Any

from msgspec import Raw

from shoal.abi import Abi, Collection
from shoal.errors import ShoalError
from shoal.sandbox import privacy
from shoal.sdk.keys import span
from shoal.store import Reader

PAGE_BYTES = 1024 * 1024


def collections(state: Reader, abi: Abi, caller: str) -> list[dict[str, Any]]:
    return [
        {"name": each.name, "private": each.private, "keys": state.count(_space(each, caller))}
        for each in abi.collections
    ]


def page(
    state: Reader,
    abi: Abi,
    caller: str,
    name: str,
    prefix: str,
    after: str | None,
    limit: int,
    reverse: bool,
) -> dict[str, Any]:
    """It has at least one entity if there is any, however large."""
    if not (collection := next((each for each in abi.collections if each.name == name), None)):
        raise ShoalError("NOT_FOUND", f"the app has no collection {name!r}")
    entities: list[dict[str, Any]] = []
    size = 0
    rows = state.rows(_space(collection, caller), *span(prefix, after, reverse), reverse=reverse)
    with closing(rows):
        for key, value in rows:
            size += len(key.encode()) + len(value)
            if entities and (len(entities) == limit or size > PAGE_BYTES):
                return {"entities": entities, "next": entities[-1]["key"]}
            entities.append({"key": key, "value": Raw(value)})
    return {"entities": entities, "next": None}


def _space(collection: Collection, caller: str) -> str:
    return (privacy.prefix(caller) if collection.private else "") + collection.name
