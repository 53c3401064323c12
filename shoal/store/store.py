"""The one connection that writes a store."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import msgpack

from shoal.consensus import Durable, Entry, Member, Ready, Snapshot
from shoal.disk import remove
from shoal.store import files, records
from shoal.store.generations import Generations
from shoal.store.long_reads import LongReads

if TYPE_CHECKING:
    from shoal.settings import Settings

# A larger store would take too long to check at each waking, so it is checked while it serves.
# Its vote and log are read whole at each opening, and SQLite reports other damage when it meets it.
CHECKED_AT_OPEN_BYTES = 32 * 1024 * 1024
CHECK_EVERY_S = 24 * 3600
CHECKPOINT_PAGES = 1000

_SET_BASE = "UPDATE meta SET base_index = ?, base_term = ?, base_members = ?"


class Store:
    def __init__(self, folder: Path, settings: "Settings") -> None:
        """Open the store in `folder`, or make an empty one. Raises Damaged or Refused."""
        self.folder = folder
        self._settings = settings
        self._pragmas: dict[str, object] = {}
        with ExitStack() as opened:
            self._lock = opened.enter_context(closing(files.Lock(folder)))
            path = folder / files.DATABASE
            if not path.exists() and not self._lock.syncs:
                files.create(folder)
            if not path.exists() or not path.stat().st_size:
                raise files.Damaged("the store's file is missing or empty")
            self._db = opened.enter_context(closing(files.connect(path)))
            self.long_reads = opened.enter_context(closing(LongReads(path)))
            files.check(self._db, whole=path.stat().st_size <= CHECKED_AT_OPEN_BYTES)
            for left in (files.INCOMING, files.OUTGOING):
                remove(folder / left)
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
        self.long_reads.close()
        self._db.close()
        files.adopt(incoming)

    def has_room(self, copies: int) -> bool:
        return files.has_room(self.folder, self._db, copies)

    def check_if_due(self) -> None:
        """Read the whole file, unless that was done lately. Raises Damaged."""
        mark = self.folder / files.CHECKED
        if not mark.exists() or abs(time.time() - mark.stat().st_mtime) > CHECK_EVERY_S:
            with self.long_reads.begin() as db:
                files.check(db)
            mark.touch()

    def _set(self, pragma: str, value: object) -> None:
        if self._pragmas.get(pragma) != value:
            self._db.execute(f"PRAGMA {pragma} = {value}").fetchall()
            self._pragmas[pragma] = value

    @contextmanager
    def _transaction(self, *, durable: bool) -> Iterator[sqlite3.Connection]:
        self._set("synchronous", "FULL" if durable else "NORMAL")
        self._set("wal_autocheckpoint", 0 if self.long_reads else CHECKPOINT_PAGES)
        with self._db as db:
            db.execute("BEGIN IMMEDIATE")
            yield db
            if durable:
                db.execute("UPDATE meta SET syncs = syncs + 1")
        if durable:
            self._syncs += 1
            self._lock.note(self._syncs)
