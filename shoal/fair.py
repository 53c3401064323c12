"""A queue in which callers take turns, so that one's flood can't starve the others."""

from collections import OrderedDict, deque
from typing import Generic, TypeVar

T = TypeVar("T")


class FairQueue(Generic[T]):
    """Each party's items keep their order."""

    def __init__(self) -> None:
        self._by_party: OrderedDict[str, deque[T]] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._by_party)

    def add(self, party: str, item: T) -> None:
        if party not in self._by_party:
            self._by_party[party] = deque()
        self._by_party[party].append(item)

    def put_back(self, party: str, item: T) -> None:
        """Make an item the next of its party."""
        self.add(party, item)
        self._by_party[party].rotate()

    def put_first(self, party: str, item: T) -> None:
        self.put_back(party, item)
        self._by_party.move_to_end(party, last=False)

    def take(self) -> T:
        party, items = next(iter(self._by_party.items()))
        if len(items) == 1:
            del self._by_party[party]
        else:
            self._by_party.move_to_end(party)
        return items.popleft()
