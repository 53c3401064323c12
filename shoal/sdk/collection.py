"""A collection as an app uses it."""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, TypeVar, overload

from shoal.sdk import keys
from shoal.sdk.attempt import Attempt, current
from shoal.sdk.errors import Mismatch, SearchException
from shoal.sdk.scalars import boolean, integer
from shoal.sdk.scalars import text as checked_text
from shoal.sdk.table import ABSENT, Table

T = TypeVar("T")
D = TypeVar("D")


@dataclass(frozen=True)
class Hit(Generic[T]):
    key: str
    value: T
    score: float
    snippet: str


class Collection(MutableMapping[str, T]):
    """A mapping in key order, whose content is that of the run in progress."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"<collection {self.name}>"

    def __getitem__(self, key: str) -> T:
        value: T = self._table().get(key)
        if value is ABSENT:
            raise KeyError(key)
        return value

    @overload
    def get(self, key: str, /) -> T | None: ...
    @overload
    def get(self, key: str, /, default: T) -> T: ...
    @overload
    def get(self, key: str, /, default: D) -> T | D: ...
    def get(self, key: str, /, default: object = None) -> object:
        value = self._table().get(key)
        return default if value is ABSENT else value

    def __setitem__(self, key: str, value: T) -> None:
        self._table().put(key, value)

    def __delitem__(self, key: str) -> None:
        table = self._table()
        if not table.has(key):
            raise KeyError(key)
        table.put(key, ABSENT)

    def __contains__(self, key: object) -> bool:
        return self._table().has(keys.checked(key))

    def __len__(self) -> int:
        return len(self._table())

    def __iter__(self) -> Iterator[str]:
        return self._table().scan("", None, None, False)

    def __reversed__(self) -> Iterator[str]:
        return self._table().scan("", None, None, True)

    def clear(self) -> None:
        # The inherited one starts a new scan for each key.
        for key in self:
            del self[key]

    def scan(
        self,
        prefix: str = "",
        after: str | None = None,
        limit: int | None = None,
        reverse: bool = False,
    ) -> Iterator[tuple[str, T]]:
        """Pairs in key order. `after` is exclusive, in the direction of travel."""
        _check_paging(after, limit)
        found = self._table().scan(keys.checked(prefix), after, limit, bool(reverse))
        return ((key, self[key]) for key in islice(found, limit))

    def find(
        self,
        *,
        after: str | None = None,
        limit: int | None = None,
        reverse: bool = False,
        **field: object,
    ) -> Iterator[tuple[str, T]]:
        """The pairs whose indexed field has a value, or lists it. They are paged as in `scan`."""
        _check_paging(after, limit)
        if len(field) != 1:
            raise TypeError("find takes one field, as in find(customer='ann')")
        [(name, value)] = field.items()
        host, wanted = self._attempt().batch.host, self._indexed_form(name, value)
        found = self._table().find(host, name, wanted, after, limit, bool(reverse))
        return ((key, self[key]) for key in islice(found, limit))

    def search(
        self,
        text: str,
        limit: int = 10,
        offset: int = 0,
        where: Mapping[str, Iterable[object]] | None = None,
        partial: bool = False,
        syntax: bool = False,
    ) -> list[Hit[T]]:
        """The entities that match all the words in `text`, best first. Only a view may search."""
        attempt, table = self._attempt(), self._table()
        try:
            query = {
                "collection": self.name,
                "text": checked_text(text),
                "limit": integer(limit),
                "offset": integer(offset),
                "where": {
                    name: self._filter(name, any_of) for name, any_of in (where or {}).items()
                },
                "partial": boolean(partial),
                "syntax": boolean(syntax),
            }
        except Mismatch as mismatch:
            raise SearchException(f"An argument of search {mismatch}") from None
        except (TypeError, ValueError) as error:
            raise SearchException(str(error)) from None
        return [
            Hit(hit["key"], table.get(hit["key"]), hit["score"], hit["snippet"])
            for hit in attempt.batch.host.search(attempt.ordinal, query)
            if table.has(hit["key"])
        ]

    def _filter(self, field: str, values: Iterable[object]) -> list[Any]:
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise TypeError(f"where takes a list for each field: write {{{field!r}: [{values!r}]}}")
        return [self._indexed_form(field, value) for value in values]

    def _indexed_form(self, field: str, value: object) -> Any:
        """The JSON form of a value of an indexed field, or of one of its elements."""
        indexed = self._table().layout.elements
        if field not in indexed:
            raise ValueError(f"{self.name} has no index on {field}: add index=[{field!r}]")
        try:
            return indexed[field].encode(value)
        except Mismatch as mismatch:
            raise TypeError(f"The value for {field} {mismatch}") from None

    def _attempt(self) -> Attempt:
        attempt = current.get()
        if attempt is None:
            raise RuntimeError(f"Use {self.name} inside a method; @app.init can fill it at first")
        return attempt

    def _table(self) -> Table:
        attempt = current.get() or self._attempt()
        table = attempt.tables.get(self.name)
        return attempt.open(self.name) if table is None else table


def _check_paging(after: str | None, limit: int | None) -> None:
    if after is not None:
        keys.checked(after)
    if limit is not None and (type(limit) is not int or limit < 0):
        raise ValueError(f"limit must be None, or an int that is 0 or more, not {limit!r}")
