"""Who has read what, arranged so that a write finds its readers without meeting the others."""

from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Iterator
from typing import Generic, TypeVar

from shoal.replica.reads import Reads, Span

T = TypeVar("T", bound=Hashable)
K = TypeVar("K")

# Keys that agree in so many bytes fall on one point, and are told apart one span at a time.
POINT_BYTES = 128
LAST_POINT = 256**POINT_BYTES - 1

Side = list[tuple[int, str, bool, str]]  # sorted: a bound, then the span in a form that compares


class Spans:
    """An interval tree that needs no balancing, as its nodes are fixed: the keys' binary prefixes.

    A span lies at the longest prefix that its two ends share. So it covers that node's middle,
    and of a key on one side of the middle, only the span's end on that side decides.
    """

    def __init__(self) -> None:
        self._levels: dict[int, dict[int, tuple[Side, Side]]] = {}

    def add(self, span: Span) -> None:
        level, prefix, *ends = _place(span)
        sides = self._levels.setdefault(level, {}).setdefault(prefix, ([], []))
        for side, end in zip(sides, ends, strict=True):
            insort(side, _entry(end, span))

    def remove(self, span: Span) -> None:
        level, prefix, *ends = _place(span)
        nodes = self._levels[level]
        for side, end in zip(nodes[prefix], ends, strict=True):
            del side[bisect_left(side, _entry(end, span))]
        if not nodes[prefix][0]:
            del nodes[prefix]
        if not nodes:
            del self._levels[level]

    def around(self, key: str) -> Iterator[Span]:
        point = _point(key)
        for level, nodes in self._levels.items():
            if sides := nodes.get(point >> level):
                upper = level and point >> (level - 1) & 1
                bound = -point if upper else point
                for end, start, endless, stop in sides[upper]:
                    if end > bound:
                        break
                    if start <= key and (endless or key < stop):
                        yield start, None if endless else stop


def _point(key: str) -> int:
    return int.from_bytes(key.encode()[:POINT_BYTES].ljust(POINT_BYTES, b"\0"))


def _place(span: Span) -> tuple[int, int, int, int]:
    """A span's level and prefix, and its ends. The upper is negated, so the widest sort first."""
    low, high = _point(span[0]), LAST_POINT if span[1] is None else _point(span[1])
    level = (low ^ high).bit_length()
    return level, low >> level, low, -high


def _entry(end: int, span: Span) -> tuple[int, str, bool, str]:
    return end, span[0], span[1] is None, span[1] or ""


class _Space(Generic[T]):
    def __init__(self) -> None:
        self.by_key: dict[str, set[T]] = {}
        self.by_span: dict[Span, set[T]] = {}
        self.by_count: dict[int, set[T]] = {}
        self.spans = Spans()


class Interests(Generic[T]):
    def __init__(self) -> None:
        self._reads: dict[T, Reads] = {}
        self._spaces: dict[str, _Space[T]] = {}

    def __iter__(self) -> Iterator[T]:
        return iter(self._reads)

    def add(self, reader: T, reads: Reads) -> None:
        self._reads[reader] = reads
        for name, noted in reads.spaces.items():
            space = self._spaces.get(name) or self._spaces.setdefault(name, _Space())
            for key in noted.keys:
                _join(space.by_key, key, reader)
            for span in noted.spans:
                if _join(space.by_span, span, reader):
                    space.spans.add(span)
            if noted.count is not None:
                _join(space.by_count, noted.count, reader)

    def discard(self, reader: T) -> None:
        reads = self._reads.pop(reader, None)
        for name, noted in reads.spaces.items() if reads else ():
            if not (space := self._spaces.get(name)):
                continue
            for key in noted.keys:
                _leave(space.by_key, key, reader)
            for span in noted.spans:
                if _leave(space.by_span, span, reader):
                    space.spans.remove(span)
            if noted.count is not None:
                _leave(space.by_count, noted.count, reader)
            if not (space.by_key or space.by_span or space.by_count):
                del self._spaces[name]

    def of_write(self, name: str, key: str, count: Callable[[str], int]) -> list[T]:
        """Those who read a key that was written, or a count of its space that no longer holds."""
        if not (space := self._spaces.get(name)):
            return []
        found = list(space.by_key.get(key, ()))
        if space.by_span:
            for span in space.spans.around(key):
                found += space.by_span[span]
        if space.by_count:
            now = count(name)
            found += [each for seen, some in space.by_count.items() if seen != now for each in some]
        return found


def _join(groups: dict[K, set[T]], name: K, member: T) -> bool:
    """Whether the group is new."""
    groups.setdefault(name, set()).add(member)
    return len(groups[name]) == 1


def _leave(groups: dict[K, set[T]], name: K, member: T) -> bool:
    """Whether the group is gone."""
    groups[name].remove(member)
    if not groups[name]:
        del groups[name]
    return name not in groups
