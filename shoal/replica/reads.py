"""Which part of the state a run has read."""

from dataclasses import dataclass, field

from shoal.runs import State

# Past this, the space that takes the most room counts as read from end to end.
MAX_BYTES = 32 * 1024
NOTE_BYTES = 128  # what a note takes beside its text

Span = tuple[str, str | None]  # the keys with start <= key < stop
WHOLE: Span = ("", None)


@dataclass(slots=True)
class SpaceReads:
    keys: set[str] = field(default_factory=set)  # present or absent
    spans: set[Span] = field(default_factory=set)
    count: int | None = None
    size: int = 0  # of the keys and spans


class Reads:
    """It may name more than was read, and never less unless it is `partial`."""

    def __init__(self) -> None:
        self.spaces: dict[str, SpaceReads] = {}
        # The run also depended on the clock, on another app, or on more spaces than fit here.
        self.partial = False
        self._size = 0
        self._state: State

    def over(self, state: State) -> State:
        """`state`, with each read noted. A run starts from the top, so earlier notes go."""
        self._state, self.spaces, self.partial, self._size = state, {}, False, 0
        return self

    def get(self, space: str, key: str) -> bytes | None:
        if (noted := self._open(space)) and key not in noted.keys:
            noted.keys.add(key)
            self._charge(noted, len(key))
        return self._state.get(space, key)

    def scan(
        self, space: str, start: str, stop: str | None, limit: int, reverse: bool
    ) -> list[tuple[str, bytes]]:
        rows = self._state.scan(space, start, stop, limit, reverse)
        if rows and len(rows) == limit:  # what lies beyond its last row made no difference
            last = rows[-1][0]
            start, stop = (last, stop) if reverse else (start, last + "\0")
        empty = stop is not None and stop <= start
        if not empty and (noted := self._open(space)) and (start, stop) not in noted.spans:
            noted.spans.add((start, stop))
            self._charge(noted, 4 * NOTE_BYTES + len(start) + len(stop or ""))
        return rows

    def count(self, space: str) -> int:
        count = self._state.count(space)
        if noted := self._open(space):
            noted.count = count
        return count

    def note_whole(self, space: str) -> None:
        if noted := self._open(space):
            self._widen(noted)

    def _open(self, space: str) -> SpaceReads | None:
        """A space's notes, unless there is nothing to add to them."""
        if space not in self.spaces and not self.partial:
            self.spaces[space] = SpaceReads()
            self._size += NOTE_BYTES + len(space)
            self._make_room()
        return None if self.partial or WHOLE in self.spaces[space].spans else self.spaces[space]

    def _charge(self, noted: SpaceReads, size: int) -> None:
        noted.size += NOTE_BYTES + size
        self._size += NOTE_BYTES + size
        self._make_room()

    def _make_room(self) -> None:
        while self._size > MAX_BYTES and not self.partial:
            largest = max(self.spaces.values(), key=lambda noted: noted.size)
            self.partial = not largest.size
            self._widen(largest)

    def _widen(self, noted: SpaceReads) -> None:
        self._size -= noted.size
        noted.keys, noted.spans, noted.count, noted.size = set(), {WHOLE}, None, 0
