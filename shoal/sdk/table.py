"""One run's dealings with one collection."""

import copy
import math
from collections.abc import Iterator
from typing import Any

from shoal.sdk import keys
from shoal.sdk.errors import Mismatch
from shoal.sdk.host import Host, Row
from shoal.sdk.layer import Base, Layer
from shoal.sdk.layout import MARK, STORAGE, Layout, Write, same, term, terms

ABSENT: Any = object()

# A scan's pages double in size, so one that is left early has read little.
FIRST_PAGE = 16
LAST_PAGE = 256


class Table:
    """The objects that a run has touched. What they have become is found out when it ends."""

    __slots__ = (
        "_assigned",
        "_before",
        "_grown",
        "_indexed",
        "_keys",
        "_objects",
        "_state",
        "layout",
    )

    def __init__(self, layout: Layout, state: Base[Row]) -> None:
        self.layout = layout
        self._state = state
        self.discard()

    def discard(self) -> None:
        self._before: dict[str, Row | None] = {}  # each touched key's row as the run found it
        self._objects: dict[str, Any] = {}  # and its object now, or ABSENT
        self._assigned: set[str] = set()
        self._grown = 0
        # The rest serves scans and `find`. It tells which keys exist; its values are only marks.
        self._keys: Layer[Row] | None = None
        self._indexed: dict[str, dict[str, tuple[Any, set[str]]]] = {}

    def __len__(self) -> int:
        return self._state.count(self.layout.space) + self._grown

    def has(self, key: str) -> bool:
        if key in self._objects:
            return self._objects[key] is not ABSENT
        return self._state.get(self.layout.space, keys.checked(key)) is not None

    def get(self, key: str) -> Any:
        """The run's one object for `key`, or ABSENT."""
        if key in self._objects:
            return self._objects[key]
        row = self._state.get(self.layout.space, keys.checked(key))
        try:
            value = ABSENT if row is None else self.layout.codec.decode(row[0])
        except Mismatch as mismatch:
            raise mismatch.under(f"The stored {self._path(key)}") from None
        self._before[key] = row
        self._objects[key] = value
        return value

    def put(self, key: str, value: Any) -> None:
        """Assign a value, or delete with ABSENT."""
        if key in self._objects:
            existed = self._objects[key] is not ABSENT
        else:
            row = self._before[key] = self._state.get(self.layout.space, keys.checked(key))
            existed = row is not None
        if len(key) > keys.MAX_KEY_LENGTH and value is not ABSENT:
            raise ValueError(f"A key may have {keys.MAX_KEY_LENGTH} characters, not {len(key)}")
        self._objects[key] = value
        self._assigned.add(key)
        if existed is (value is ABSENT):
            self._grown += -1 if existed else 1
            self._layer().put(self.layout.space, key, None if existed else MARK)

    def scan(
        self, prefix: str, after: str | None, limit: int | None, reverse: bool
    ) -> Iterator[str]:
        for page in self._pages(self.layout.space, prefix, after, limit, reverse):
            yield from filter(self.has, page)

    def find(
        self,
        host: Host,
        field: str,
        value: Any,
        after: str | None,
        limit: int | None,
        reverse: bool,
    ) -> Iterator[str]:
        self._reindex(field)
        prefix = term(value)
        after = None if after is None else prefix + after
        for page in self._pages(self.layout.index_space(field), prefix, after, limit, reverse):
            found = [key.removeprefix(prefix) for key in page]
            host.fetch(self.layout.space, found)
            yield from filter(self.has, found)

    def writes(self, now: float) -> list[Write]:
        layout = self.layout
        writes: list[Write] = []
        for key, value in self._objects.items():
            before = self._before[key]
            try:
                after = None if value is ABSENT else (layout.codec.encode(value),)
            except Mismatch as mismatch:
                raise mismatch.under(self._path(key)) from None
            changed = not same(before, after)
            if changed:
                writes += layout.change(key, before, after)
            if layout.ttl is not None and (changed or (after and key in self._assigned)):
                due_ms = math.ceil((now + layout.ttl) * 1000) if after else None
                writes += layout.schedule(self._state, key, due_ms)
        return writes

    def _pages(
        self, space: str, prefix: str, after: str | None, limit: int | None, reverse: bool
    ) -> Iterator[list[str]]:
        size = FIRST_PAGE if limit is None else min(max(limit, 1), LAST_PAGE)
        while True:
            start, stop = keys.span(prefix, after, reverse)
            page = [key for key, _ in self._layer().scan(space, start, stop, size, reverse)]
            yield page
            if len(page) < size:
                return
            after, size = page[-1], min(2 * size, LAST_PAGE)

    def _reindex(self, field: str) -> None:
        """Bring the run's own view of an index up to its objects, which may change in place."""
        layout, layer = self.layout, self._layer()
        space = layout.index_space(field)
        seen = self._indexed.setdefault(field, {})
        for key, entity in self._objects.items():
            if type(entity) is dict:
                value = entity.get(field, ABSENT)
            else:
                value = getattr(entity, field, ABSENT)
            if key in seen and seen[key][0] == value:
                continue
            old = seen[key][1] if key in seen else layout.stored_terms(field, self._before[key])
            try:
                new = set() if value is ABSENT else terms(layout.indexed[field].encode(value))
            except Mismatch as mismatch:
                raise mismatch.under(f"{self._path(key)}.{field}") from None
            for changed in old ^ new:
                layer.put(space, changed + key, MARK if changed in new else None)
            seen[key] = (value if value is ABSENT else copy.copy(value), new)

    def _layer(self) -> Layer[Row]:
        if self._keys is None:
            self._keys = Layer(self._state)
        return self._keys

    def _path(self, key: str) -> str:
        name = self.layout.name
        return f"{'ctx.storage' if name == STORAGE else name}[{key!r}]"


class EffectTable(Table):
    """An effect's table, which refuses every write."""

    __slots__ = ()

    def put(self, key: str, value: Any) -> None:
        raise self._refusal(key)

    def writes(self, now: float) -> list[Write]:
        codec = self.layout.codec
        for space, key, after in super().writes(now):
            # Merely reading a row fills in the defaults of fields that it lacks.
            before = self._before[key] if space == self.layout.space else None
            if before and not same((codec.encode(codec.decode(before[0])),), after):
                raise self._refusal(key)
        return []

    def _refusal(self, key: str) -> RuntimeError:
        return RuntimeError(
            f"An effect can't change {self._path(key)}: make it a transition, or call one"
        )
