"""Reads of a whole store, on other threads than its writer's."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from shoal.store import files

INTERRUPT_S = 0.01


class LongReads:
    """The write-ahead log grows during each, and the writer would miss its heartbeats over writing
    that back. So it makes no checkpoint while one is under way, and each makes its own at its end.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._open: set[sqlite3.Connection] = set()
        self._changed = threading.Condition()
        self.closed = False

    def __len__(self) -> int:
        return len(self._open)

    @contextmanager
    def begin(self) -> Iterator[sqlite3.Connection]:
        with self._changed:
            if self.closed:
                raise files.Refused("the store has been closed")
            self._open.add(db := files.connect(self._path))
        try:
            yield db
            db.execute("PRAGMA synchronous = NORMAL")
            for _ in range(2):  # the second takes what was written during the first
                db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        finally:
            with self._changed, closing(db):
                self._open.discard(db)
                self._changed.notify_all()

    def close(self) -> None:
        """Break off those that are under way, and wait for them."""
        with self._changed:
            self.closed = True
            while self._open:
                for db in self._open:
                    db.interrupt()
                self._changed.wait(INTERRUPT_S)
