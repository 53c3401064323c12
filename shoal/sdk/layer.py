"""Writes that lie over a state without changing it."""

from bisect import bisect_left, insort
from typing import Generic, Protocol, TypeVar

V = TypeVar("V")


class Base(Protocol[V]):
    """Rows in key order, in named spaces. None stands for an absent row."""

    def get(self, space: str, key: str) -> V | None: ...

    def scan(
        self, space: str, start: str, stop: str | None, limit: int, reverse: bool
    ) -> list[tuple[str, V]]:
        """The first `limit` rows with start <= key < stop, or the last ones in reverse."""

    def count(self, space: str) -> int: ...


class Layer(Generic[V]):
    """`base` as it would be after some writes. It keeps nothing of `base`, which may change."""

    __slots__ = ("_base", "_sorted", "writes")

    def __init__(self, base: Base[V]) -> None:
        self._base = base
        self.writes: dict[str, dict[str, V | None]] = {}
        self._sorted: dict[str, list[str]] = {}  # written keys, only of spaces that were scanned

    def put(self, space: str, key: str, value: V | None) -> None:
        rows = self.writes.get(space)
        if rows is None:
            rows = self.writes[space] = {}
        if key not in rows and space in self._sorted:
            insort(self._sorted[space], key)
        rows[key] = value

    def get(self, space: str, key: str) -> V | None:
        rows = self.writes.get(space)
        if rows is not None and key in rows:
            return rows[key]
        return self._base.get(space, key)

    def scan(
        self, space: str, start: str, stop: str | None, limit: int, reverse: bool
    ) -> list[tuple[str, V]]:
        written = self.writes.get(space)
        if not written:
            return self._base.scan(space, start, stop, limit, reverse)
        if space not in self._sorted:
            self._sorted[space] = sorted(written)
        keys = self._sorted[space]

        found: list[tuple[str, V]] = []
        size = limit
        while len(found) < limit:
            page = self._base.scan(space, start, stop, size, reverse)
            # Past the end of a full page the base is unknown, so merge only up to there.
            low, high = start, stop
            if len(page) == size:
                if reverse:
                    low = stop = page[-1][0]
                else:
                    high = start = page[-1][0] + "\0"
            rows = [row for row in page if row[0] not in written]
            enough = len(rows) + limit
            end = len(keys) if high is None else bisect_left(keys, high)
            places = range(bisect_left(keys, low), end)
            for place in reversed(places) if reverse else places:
                if (value := written[keys[place]]) is not None:
                    rows.append((keys[place], value))
                    if len(rows) == enough:
                        break
            found += sorted(rows, reverse=reverse)
            if len(page) < size:
                break
            size *= 2  # deleted rows filled the page, and more of them may follow
        return found[:limit]

    def count(self, space: str) -> int:
        base = self._base
        return base.count(space) + sum(
            (value is not None) - (base.get(space, key) is not None)
            for key, value in self.writes.get(space, {}).items()
        )
