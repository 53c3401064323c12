"""The search indexes of one replica."""

import shutil
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from shoal.errors import ShoalError
from shoal.runs import Hit, Query
from shoal.search.documents import Spec, digest
from shoal.search.index import Index, Source
from shoal.search.panics import Panic, as_exceptions
from shoal.search.queries import refusal

T = TypeVar("T")

_FOLDER_PREFIX = "index-"
_FAULTS = (Panic, ValueError, OSError)  # tantivy's errors are ValueErrors


class IndexStatus(msgspec.Struct):
    position: int | None  # the applied index that it reflects, or None if it isn't built
    rebuilds: int  # full scans since the replica started, a first build among them


class Indexes:
    """For one thread at a time, except `status`. `lineage` tells one store from another."""

    def __init__(self, folder: Path, specs: Mapping[str, Spec], lineage: str) -> None:
        self._folder = folder
        self._indexes = {
            name: Index(folder / (_FOLDER_PREFIX + digest(name.encode())), name, spec, lineage)
            for name, spec in specs.items()
            if spec.fields
        }

    def search(self, query: Query, source: Source) -> list[Hit]:
        """The hits at exactly `source.index`, best first."""
        if (index := self._indexes.get(query.collection)) is None:
            raise refusal(
                f"the collection {query.collection!r} can't be searched: "
                "name its text fields with search=[...]"
            )
        return _recovering(index, partial(index.search, query, source))

    def keep_up(self, source: Source) -> None:
        """Checkpoint every index that was ever built, and delete those that the app dropped."""
        in_use = {index.folder for index in self._indexes.values()}
        for folder in set(self._folder.glob(f"{_FOLDER_PREFIX}*")) - in_use:
            shutil.rmtree(folder, ignore_errors=True)
        for index in self._indexes.values():
            _recovering(index, partial(index.keep_up, source))

    def status(self) -> dict[str, IndexStatus]:
        return {
            name: IndexStatus(index.position, index.rebuilds)
            for name, index in self._indexes.items()
        }

    def close(self) -> None:
        for index in self._indexes.values():
            index.close()


def _recovering(index: Index, work: Callable[[], T]) -> T:
    """After a fault, try once more. The index then opens anew, which checks it for damage.

    So damage leads to a rebuild, while a query that trips tantivy can't force one.
    """
    for _ in range(2):
        try:
            with as_exceptions():
                return work()
        except _FAULTS as error:
            index.close()
            fault = error
    raise ShoalError("INTERNAL", f"the search index failed: {fault}") from fault
