"""The one connection that writes a store."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import msgpack

from shoal.consensus import Durable, Entry, Member, Ready, Snapshot
from shoal.store import files, records
from shoal.store.generations import Generations

if TYPE_CHECKING:
    from shoal.settings import Settings

_SET_BASE = "UPDATE meta SET base_index = ?, base_term = ?, base_members = ?"


class Store:
    def __init__(self, folder: Path, settings: "Settings") -> None:
        """Open the store in `folder`, or make an empty one. Raises Damaged or Refused."""
        self.folder = folder
        self._settings = settings
        self._synchronous = ""
        with ExitStack() as opened:
            self._lock = opened.enter_context(closing(files.Lock(folder)))
            path = folder / files.DATABASE
            if not path.exists() and not self._lock.syncs:
                files.create(folder)
            if not path.exists() or not path.stat().st_size:
                raise files.Damaged("the store's file is missing or empty")
            self._db = opened.enter_context(closing(files.connect(path)))
            files.check(self._db)
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA journal_size_limit = 16000000")
            self._db.execute("PRAGMA fullfsync = ON")  # on macOS, fsync alone is not durable
            self.id: str
            self.id, self._syncs = self._db.execute("SELECT id, syncs FROM meta").fetchone()
            if self._syncs < self._lock.syncs:
                raise files.Damaged("the store has lost its latest writes")
            self.generations = Generations.load(self._db)
            # A killed process may have left a transaction that is readable, but not yet on disk.
            with self._transaction(durable=True):
                pass
            self.close = opened.pop_all().close

    def load(self) -> Durable:
        term, vote, base_index, base_term, members, applied = self._db.execute(
            "SELECT term, vote, base_index, base_term, base_members, applied FROM meta"
        ).fetchone()
        rows = self._db.execute("SELECT term, kind, data FROM log ORDER BY idx")
        return Durable(
            id=self.id,
            term=term,
            vote=vote,
            base_index=base_index,
            base_term=base_term,
            base_members=msgpack.decode(members, type=list[Member]),
            entries=[Entry(*row) for row in rows],
            applied=applied,
        )

    def found(self, members: list[Member]) -> bool:
        """Make this a first member of a new group. False if it already belongs to one."""
        with self._transaction(durable=True) as db:
            query = f"{_SET_BASE} WHERE term = 0 AND base_members = x'90'"
            return db.execute(query, (0, 0, msgpack.encode(members))).rowcount == 1

    def write(self, ready: Ready) -> None:
        """Keep a vote and new entries, and apply what has committed, in one transaction."""
        promised = bool(ready.vote or ready.entries)
        if not promised and not ready.committed:
            return
        # What is applied is in the log already, and would be applied again after a power cut.
        with self._transaction(durable=promised) as db:
            if ready.vote:
                db.execute("UPDATE meta SET term = ?, vote = ?", ready.vote)
            if ready.entries:
                db.execute("DELETE FROM log WHERE idx >= ?", (ready.first_index,))
                numbered = enumerate(ready.entries, ready.first_index)
                rows = [(index, entry.term, entry.kind, entry.data) for index, entry in numbered]
                db.executemany("INSERT INTO log VALUES (?, ?, ?, ?)", rows)
            if ready.committed:
                records.apply(
                    db, ready.first_committed, ready.committed, self.generations, self._settings
                )

    def cut(self, index: int, term: int, members: list[Member]) -> None:
        """Forget the entries up to `index`, which are applied."""
        with self._transaction(durable=False) as db:
            db.execute("DELETE FROM log WHERE idx <= ?", (index,))
            db.execute(_SET_BASE, (index, term, msgpack.encode(members)))

    def install(self, snapshot: Snapshot) -> None:
        """Close, and become the snapshot that has arrived. All readers must be closed."""
        incoming = self.folder / files.INCOMING
        own = self._db.execute("SELECT id, syncs, term, vote FROM meta").fetchone()
        with closing(files.connect(incoming)) as db:
            db.execute("PRAGMA journal_mode = OFF")
            try:
                files.check(db)
            except (files.Damaged, sqlite3.DatabaseError) as error:
                # The fault is in the copy, so this store must not be set aside for it.
                raise files.Refused("a snapshot arrived damaged") from error
            db.execute("DELETE FROM log")
            db.execute("UPDATE meta SET id = ?, syncs = ?, term = ?, vote = ?", own)
            db.execute(_SET_BASE, (snapshot.index, snapshot.term, msgpack.encode(snapshot.members)))
        self._db.close()
        files.adopt(incoming)

    @contextmanager
    def _transaction(self, *, durable: bool) -> Iterator[sqlite3.Connection]:
        if (level := "FULL" if durable else "NORMAL") != self._synchronous:
            self._db.execute(f"PRAGMA synchronous = {level}")
            self._synchronous = level
        with self._db as db:
            db.execute("BEGIN IMMEDIATE")
            yield db
            if durable:
                db.execute("UPDATE meta SET syncs = syncs + 1")
        if durable:
            self._syncs += 1
            self._lock.note(self._syncs)
