"""One replica's log in memory, and how much of it is stored, committed and applied."""

from bisect import bisect_right
from collections.abc import Sequence
from operator import attrgetter

from msgspec import Struct, msgpack

DATA = 0  # the host's bytes
NOOP = 1  # a leader's first entry, which commits everything before it
MEMBERS = 2  # the whole member list, in force from the moment that it is appended

# Counted for each entry, so that a limit in bytes also bounds a batch of empty ones.
_ENTRY_OVERHEAD_BYTES = 16


class Entry(Struct, array_like=True, gc=False):
    term: int
    kind: int
    data: bytes


class Member(Struct, array_like=True, frozen=True, gc=False):
    """A store in a group. No two members share a node."""

    id: str
    node: str
    voter: bool


class Snapshot(Struct, array_like=True, gc=False):
    """Describes a file of `size` bytes that holds the host's state at `index`."""

    index: int
    term: int
    members: list[Member]
    size: int


class Durable(Struct, array_like=True):
    """What a store holds. An empty store has no `base_members`."""

    id: str
    term: int
    vote: str | None  # a store's id
    base_index: int
    base_term: int
    base_members: list[Member]
    entries: list[Entry]  # those after `base_index`
    applied: int


class Log:
    """Keeps `base_index <= applied <= commit <= last_index`."""

    def __init__(self, durable: Durable) -> None:
        self._start_at(durable.base_index, durable.base_term, durable.base_members)
        self.append(durable.entries)
        self.stored = self.last_index
        self.commit = self.applied = max(durable.applied, durable.base_index)

    def _start_at(self, index: int, term: int, members: list[Member]) -> None:
        self.base_index = self.last_index = index
        self._base_term = term
        self._entries: list[Entry] = []
        # Each member list with the index that it holds from. The first is the base's.
        self._memberships = [(index, members)]

    @property
    def blank(self) -> bool:
        """Whether this store neither founded its group nor has had a snapshot from it."""
        return not self._memberships[0][1]

    @property
    def members(self) -> list[Member]:
        return self._memberships[-1][1]

    @property
    def members_index(self) -> int:
        return self._memberships[-1][0]

    @property
    def last_term(self) -> int:
        return self.term_at(self.last_index)

    def term_at(self, index: int) -> int:
        """The term of an index from the base to the last."""
        if index == self.base_index:
            return self._base_term
        return self._entries[index - self.base_index - 1].term

    def holds(self, index: int, term: int) -> bool:
        """Whether this log agrees, up to `index`, with a leader that has `term` there."""
        if self.blank or index > self.last_index:
            return False
        return index <= self.commit or self.term_at(index) == term

    def last_before(self, index: int, term: int) -> int:
        """The last place where a log that has `term` at `index` could agree with this one.

        It is below the base if that place has been cut.
        """
        if index < self.base_index or term < self._base_term:
            return min(index, self.base_index - 1)
        return min(
            index, self.base_index + bisect_right(self._entries, term, key=attrgetter("term"))
        )

    def between(self, first: int, last: int) -> list[Entry]:
        return self._entries[first - self.base_index - 1 : last - self.base_index]

    def batch(self, first: int, last: int, limit_bytes: int) -> list[Entry]:
        """As many entries from `first` to `last` as fit the limit, and at least one."""
        entries, offset = self._entries, self.base_index + 1
        for index in range(first, last + 1):
            limit_bytes -= len(entries[index - offset].data) + _ENTRY_OVERHEAD_BYTES
            if limit_bytes < 0:
                return self.between(first, max(first, index - 1))
        return self.between(first, last)

    def append(self, entries: Sequence[Entry]) -> None:
        for index, entry in enumerate(entries, self.last_index + 1):
            if entry.kind == MEMBERS:
                self._memberships.append((index, msgpack.decode(entry.data, type=list[Member])))
        self._entries += entries
        self.last_index += len(entries)

    def merge(self, after: int, entries: list[Entry]) -> None:
        """Take a leader's entries, which follow an index that this log `holds`.

        Only a conflict cuts the log: a late append may be shorter than what came since.
        """
        for skipped, entry in enumerate(entries):
            index = after + 1 + skipped
            if not self.holds(index, entry.term):
                self._drop_from(index)
                self.append(entries[skipped:])
                return

    def _drop_from(self, index: int) -> None:
        del self._entries[index - self.base_index - 1 :]
        while self.members_index >= index:
            self._memberships.pop()
        self.last_index = index - 1
        self.stored = min(self.stored, self.last_index)

    def position(self, index: int) -> tuple[int, list[Member]]:
        if not self.base_index <= index <= self.applied:
            raise ValueError(
                f"index {index} is outside the applied log, {self.base_index} to {self.applied}"
            )
        members = next(members for at, members in reversed(self._memberships) if at <= index)
        return self.term_at(index), members

    def compact(self, index: int) -> tuple[int, list[Member]]:
        term, members = self.position(index)
        del self._entries[: index - self.base_index]
        self._memberships = [(index, members), *(m for m in self._memberships if m[0] > index)]
        self.base_index, self._base_term = index, term
        return term, members

    def restore(self, snapshot: Snapshot) -> None:
        self._start_at(snapshot.index, snapshot.term, snapshot.members)
        self.stored = self.commit = self.applied = snapshot.index
