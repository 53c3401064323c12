"""How a collection lies in the state: its own rows, and the rows that are derived from them.

| Space                     | Key                         | Value                        |
|---------------------------|-----------------------------|------------------------------|
| `orders`                  | the entity's key            | the entity                   |
| `~index:orders:customer`  | the field's value, `:`, key | 0                            |
| `~expires:orders`         | the entity's key            | its due time in milliseconds |
| `~due`                    | due time, `:orders:`, key   | 0                            |

A private collection has the first three spaces once for each caller, under that caller's prefix.
"""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Any

from shoal.sdk.host import Row, dumps
from shoal.sdk.layer import Base
from shoal.sdk.scalars import Codec

Write = tuple[str, str, Row | None]

DUE = "~due"
STORAGE = "~storage"  # the raw keys of unmanaged methods
PRIVATE = "~private/"  # a caller's prefix is this, a name that the host gives, and "/"
MARK: Row = (0,)
MAX_TERM_LENGTH = 100  # a longer value is indexed by its hash
MAX_EXPIRY_WRITES = 150  # fits in an entry even with the longest keys


def split_private(space: str) -> tuple[str, str]:
    """A space's prefix, which is empty unless it is private, and the rest of its name."""
    if not space.startswith(PRIVATE):
        return "", space
    owner, _, name = space.removeprefix(PRIVATE).partition("/")
    return f"{PRIVATE}{owner}/", name


def family(space: str) -> str:
    """The collection that a space belongs to, or the space itself if there is none."""
    name = split_private(space)[1]
    return name.split(":")[1] if name.startswith(("~index:", "~expires:")) else name


def expires_space(prefix: str, name: str) -> str:
    return f"{prefix}~expires:{name}"


def term(value: Any) -> str:
    """What the index keys of all entities with this value begin with."""
    form = dumps(int(value) if type(value) is float and value.is_integer() else value)
    if len(form) > MAX_TERM_LENGTH:
        form = "#" + hashlib.sha256(form.encode()).hexdigest()
    return form + ":"


def terms(value: Any) -> set[str]:
    return set(map(term, value)) if type(value) is list else {term(value)}


def same(one: Row | None, other: Row | None) -> bool:
    if one is None or other is None:
        return one is other
    # Python takes True for 1, so equality alone would lose that change.
    return one[0] == other[0] and (
        repr(one[0]) == repr(other[0])
        or json.dumps(one[0], sort_keys=True) == json.dumps(other[0], sort_keys=True)
    )


@dataclass(slots=True)
class Layout:
    name: str
    codec: Codec
    indexed: dict[str, Codec]  # by field
    elements: dict[str, Codec]  # the same, but for one element where the field is a list
    ttl: float | None
    private: bool = False
    prefix: str = ""
    space: str = ""  # of its entities: the prefix and the name

    def __post_init__(self) -> None:
        self.space = self.prefix + self.name

    def under(self, prefix: str) -> "Layout":
        return replace(self, prefix=prefix)

    def index_space(self, field: str) -> str:
        return f"{self.prefix}~index:{self.name}:{field}"

    def stored_terms(self, field: str, row: Row | None) -> set[str]:
        return terms(row[0][field]) if row and field in row[0] else set()

    def change(self, key: str, before: Row | None, after: Row | None) -> list[Write]:
        """The writes that replace an entity and keep its indexes true."""
        writes: list[Write] = [(self.space, key, after)]
        for field in self.indexed:
            space = self.index_space(field)
            old, new = self.stored_terms(field, before), self.stored_terms(field, after)
            writes += [(space, gone + key, None) for gone in old - new]
            writes += [(space, added + key, MARK) for added in new - old]
        return writes

    def schedule(self, state: Base[Row], key: str, due_ms: int | None) -> list[Write]:
        """The writes that move an entity's due time, or remove it."""
        space = expires_space(self.prefix, self.name)
        writes: list[Write] = []
        if old := state.get(space, key):
            if old[0] == due_ms:
                return writes
            writes.append((DUE, self._due_key(old[0], key), None))
        if due_ms is None:
            return [*writes, (space, key, None)]
        return writes + self.due(key, due_ms)

    def due(self, key: str, due_ms: int) -> list[Write]:
        """The writes that give an entity its due time."""
        space = expires_space(self.prefix, self.name)
        return [(space, key, (due_ms,)), (DUE, self._due_key(due_ms, key), MARK)]

    def _due_key(self, due_ms: int, key: str) -> str:
        return f"{due_ms:016d}:{self.space}:{key}"


def expire(layouts: dict[str, Layout], state: Base[Row], now: float) -> list[Write]:
    """The writes that delete the entities which have been due the longest."""
    writes: list[Write] = []
    stop = f"{int(now * 1000) + 1:016d}"
    for due_key, _ in state.scan(DUE, "", stop, MAX_EXPIRY_WRITES // 3, False):
        _, space, key = due_key.split(":", 2)
        prefix, name = split_private(space)
        layout = layouts[name].under(prefix)
        more = layout.change(key, state.get(space, key), None) + layout.schedule(state, key, None)
        if writes and len(writes) + len(more) > MAX_EXPIRY_WRITES:
            break
        writes += more
    return writes


def due_seconds(due_key: str) -> float:
    return int(due_key.partition(":")[0]) / 1000
