"""One collection's index: a checkpoint, and the few entities that changed after it."""

import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

from tantivy.tantivy import __version__ as tantivy_version

from shoal.runs import Hit, Query, State
from shoal.search import queries, ranking
from shoal.search.checkpoint import MANIFEST, Change, Checkpoint, read_manifest
from shoal.search.documents import Document, Layout, Spec, digest
from shoal.search.queries import Clause
from shoal.search.snippets import Snippets
from shoal.search.syntax import Parsed
from shoal.values import encode

FORMAT = 1  # raise it with any change to the files, the columns or the terms of a text

# Every search reads all recent documents, and a checkpoint costs as much as a hundred searches.
MAX_RECENT = 128
MAX_RECENT_CHARS = 256 * 1024
_PAGE_ROWS = 32  # few, since an entity may be a megabyte


class Source(State, Protocol):
    """The state, frozen at the applied index `index`."""

    @property
    def index(self) -> int: ...

    def touched(self, space: str, since: int) -> set[str] | None:
        """The keys that entries in (since, index] wrote or deleted, or None if it isn't known."""


class Index:
    def __init__(self, folder: Path, collection: str, spec: Spec, lineage: str) -> None:
        self.folder = folder
        self.rebuilds = 0
        self._collection = collection
        self._layout = Layout(spec)
        versions = FORMAT, tantivy_version, unicodedata.unidata_version
        self._identity = digest(encode([versions, lineage, spec]))

        # While it is open, `_base` with `_recent` is the collection at `_position`.
        self._position: int | None = None
        self._base: Checkpoint | None = None
        self._recent: dict[str, Document | None] = {}
        # A checkpoint that has `_recent` in it. It ranks a little differently, which would upset
        # paging, so it becomes the base only when the collection changes anyway.
        self._next: Checkpoint | None = None

    @property
    def position(self) -> int | None:
        if (position := self._position) is not None:
            return position
        manifest = read_manifest(self.folder, self._identity)
        return manifest.position if manifest else None

    def search(self, query: Query, source: Source) -> list[Hit]:
        queries.check(query, self._layout.spec)
        wanted, page = (self._by_syntax if query.syntax else self._by_words)(query, source)
        snippets = Snippets(wanted, self._layout)
        hits = []
        for score, key in page:
            if (value := source.get(self._collection, key)) is None:
                raise ValueError("it holds an entity that is gone")
            hits.append(Hit(key, score, snippets.of(value)))
        return hits

    def keep_up(self, source: Source) -> None:
        if self._base or (self.folder / MANIFEST).exists():
            self._save(source)

    def close(self) -> None:
        self._position, self._base, self._recent, self._next = None, None, {}, None

    def _by_words(self, query: Query, source: Source) -> tuple[list[Clause], list[ranking.Scored]]:
        text, where = queries.text_clauses(query, self._layout), queries.where_clauses(query)
        if not text or not query.limit:
            return [], []
        base = self._reach(source)
        scored = [queries.any_of(clause, self._layout) for clause in text]
        wanted = queries.all_of(scored, where, self._layout)
        saved = ranking.rank_saved(base, wanted, query, self._recent)
        return text, ranking.page(
            query, saved, ranking.rank_recent(base, text, where, self._recent)
        )

    def _by_syntax(self, query: Query, source: Source) -> tuple[list[Clause], list[ranking.Scored]]:
        parsed = Parsed(query.text, self._layout)
        if not parsed.query or not query.limit:
            return [], []
        wanted = queries.all_of([parsed.query], queries.where_clauses(query), self._layout)
        # Only tantivy can run such a query, so it must have every document.
        checkpoint = self._reach(source)
        if self._recent:
            checkpoint = self._next or self._save(source)
        try:
            page = ranking.page(query, ranking.rank_saved(checkpoint, wanted, query, {}))
        except ValueError as error:
            if "max expansions" in str(error):
                raise queries.refusal("too many words begin like the phrase's last") from None
            raise
        return parsed.wanted, page

    def _reach(self, source: Source) -> Checkpoint:
        """Bring the index to exactly `source.index`, and return its base."""
        if self._base is None and (found := Checkpoint.open(self.folder, self._identity)):
            self._start_from(found)
        if self._base is None or self._position is None or self._position > source.index:
            return self._rebuild(source)
        if self._position == source.index:
            return self._base
        touched = source.touched(self._collection, self._position)
        if touched is None:
            return self._rebuild(source)
        if touched:
            if self._next:
                self._base, self._recent, self._next = self._next, {}, None
            if (recent := self._recent_with(touched, source)) is None:
                changes = self._read(sorted(touched | self._recent.keys()), source)
                return self._start_from(self._base.extended(changes, source.index))
            self._recent = recent
        self._position = source.index
        return self._base

    def _save(self, source: Source) -> Checkpoint:
        """A checkpoint on disk at `source.index`."""
        base = self._reach(source)
        if self._recent and not self._next:
            self._next = base.extended(self._recent.items(), source.index)
        newest = self._next or base
        newest.advance(source.index)
        return newest

    def _rebuild(self, source: Source) -> Checkpoint:
        self.close()
        self.rebuilds += 1
        schema, everything = self._layout.schema, self._scan(source)
        return self._start_from(
            Checkpoint.build(self.folder, self._identity, schema, everything, source.index)
        )

    def _start_from(self, checkpoint: Checkpoint) -> Checkpoint:
        self._base, self._recent, self._next = checkpoint, {}, None
        self._position = checkpoint.manifest.position
        return checkpoint

    def _recent_with(self, keys: set[str], source: Source) -> dict[str, Document | None] | None:
        """The recent documents with those of `keys` read anew, or None if that is too much."""
        if len(keys | self._recent.keys()) > MAX_RECENT:
            return None
        recent = {key: document for key, document in self._recent.items() if key not in keys}
        room = MAX_RECENT_CHARS - sum(map(_chars, recent.values()))
        for key, document in self._read(keys, source):
            if (room := room - _chars(document)) < 0:
                return None
            recent[key] = document
        return recent

    def _read(self, keys: Iterable[str], source: Source) -> Iterator[Change]:
        for key in keys:
            value = source.get(self._collection, key)
            yield key, None if value is None else self._layout.document(value)

    def _scan(self, source: Source) -> Iterator[Change]:
        start = ""
        while rows := source.scan(self._collection, start, None, _PAGE_ROWS, False):
            for key, value in rows:
                yield key, self._layout.document(value)
            start = rows[-1][0] + "\0"


def _chars(document: Document | None) -> int:
    return sum(map(len, document.values())) if document else 0
