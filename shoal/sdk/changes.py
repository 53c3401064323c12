"""Changes of entities, and the narrower events that an app makes of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from shoal.sdk.host import Row

CHANGE_EVENTS = ("created", "updated", "deleted", "sync")


@dataclass(frozen=True)
class Change:
    """An entity before and after a transition, as JSON values. None where it didn't exist."""

    collection: str
    key: str
    before: Any
    after: Any


@dataclass(frozen=True)
class Narrower:
    name: str
    on: str
    when: Callable[[Change], object]

    def covers(self, before: Row | None, after: Row | None) -> bool:
        happened = "created" if before is None else "deleted" if after is None else "updated"
        return self.on in ("sync", happened)


def untyped(payload: Any) -> Any:
    """An event for code that declares no type for it: a Change if it is one, else plain JSON."""
    if type(payload) is dict and payload.keys() == Change.__dataclass_fields__.keys():
        return Change(**payload)
    return payload
