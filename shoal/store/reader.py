"""Reading a store's applied state."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import msgpack

from shoal.consensus import DATA
from shoal.events import Page
from shoal.jobs import Answer, unpack_answer
from shoal.runs import Event
from shoal.store import files
from shoal.store.outbox import Outbox
from shoal.store.records import unpack_record

if TYPE_CHECKING:
    from shoal.settings import Settings

PAGE_EVENTS = 1024
PAGE_BYTES = 256 * 1024

_unpack_event = msgpack.Decoder(Event).decode


class Reader:
    """A connection for one thread. Inside `frozen()` it is a `State` at one applied index."""

    def __init__(self, folder: Path, settings: "Settings") -> None:
        self._db = files.connect(folder / files.DATABASE)
        self._db.execute("PRAGMA query_only = ON")
        self._settings = settings
        self.index = 0
        self.outbox = Outbox(self._db)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def frozen(self) -> Iterator["Reader"]:
        self._db.execute("BEGIN")
        try:
            (self.index,) = self._db.execute("SELECT applied FROM meta").fetchone()
            yield self
        finally:
            self._db.rollback()

    def get(self, space: str, key: str) -> bytes | None:
        query = "SELECT value FROM state WHERE space = ? AND key = ?"
        row = self._db.execute(query, (space, key)).fetchone()
        return row[0] if row else None

    def scan(
        self, space: str, start: str, stop: str | None, limit: int, reverse: bool
    ) -> list[tuple[str, bytes]]:
        # To SQLite every blob is greater than every text, so an empty one is no bound.
        query = f"""SELECT key, value FROM state WHERE space = ? AND key >= ? AND key < ?
                    ORDER BY key {"DESC" if reverse else "ASC"} LIMIT ?"""
        return self._db.execute(
            query, (space, start, b"" if stop is None else stop, limit)
        ).fetchall()

    def count(self, space: str) -> int:
        row = self._db.execute("SELECT keys FROM spaces WHERE space = ?", (space,)).fetchone()
        return row[0] if row else 0

    def sizes(self) -> list[tuple[str, int, int]]:
        """Each space with its number of keys and bytes."""
        return self._db.execute("SELECT space, keys, bytes FROM spaces").fetchall()

    def usage(self) -> tuple[int, int]:
        """The keys and bytes that the app has stored: neither derived rows nor the host's."""
        query = """SELECT total(keys), total(bytes) FROM spaces
                   WHERE space NOT GLOB '[!~]*' OR space = '~storage'
                   OR (space GLOB '~private/*' AND space NOT GLOB '*/~*')"""
        keys, size = self._db.execute(query).fetchone()
        return int(keys), int(size)

    def touched(self, space: str, since: int) -> set[str] | None:
        """The keys that entries after `since` wrote, or None if that is too far back.

        The touched ring is the end of the log itself, so it survives a restart.
        """
        (base,) = self._db.execute("SELECT base_index FROM meta").fetchone()
        if since < max(base, self.index - self._settings.touched_ring):
            return None
        query = "SELECT data FROM log WHERE idx > ? AND idx <= ? AND kind = ?"
        return {
            key
            for (data,) in self._db.execute(query, (since, self.index, DATA))
            for written, key, _ in unpack_record(data).writes
            if written == space
        }

    def newest_event(self) -> int:
        """The position of the last event, or 0."""
        return self._db.execute("SELECT max(position) FROM ring").fetchone()[0] or 0

    def events(self, after: int) -> Page:
        (dropped,) = self._db.execute("SELECT ring_dropped FROM meta").fetchone()
        query = "SELECT position, event FROM ring WHERE position > ? ORDER BY position LIMIT ?"
        page, size = Page([], gap=after < dropped), 0
        rows = self._db.execute(query, (after, PAGE_EVENTS))
        for position, event in rows:
            page.events.append((position, _unpack_event(event)))
            if (size := size + len(event)) > PAGE_BYTES:
                break
        rows.close()
        return page

    def keyed(self, caller: str, key: str, now: float) -> tuple[str, Answer] | None:
        """The digest and answer of the call that committed under an idempotency key."""
        query = "SELECT digest, answer FROM keyed WHERE caller = ? AND key = ? AND time >= ?"
        oldest = now - self._settings.idempotency_seconds
        row = self._db.execute(query, (caller, key, oldest)).fetchone()
        return (row[0], unpack_answer(row[1])) if row else None

    def first_unused_ticket(self, sender: str) -> int:
        """A sender's last ticket is never below its floor, so it is always kept."""
        query = "SELECT max(number) + 1 FROM tickets WHERE sender = ?"
        return self._db.execute(query, (sender,)).fetchone()[0] or 0

    def tickets(self, sender: str, first: int, last: int) -> tuple[int, dict[int, Answer]]:
        """A sender's floor, and the answers that are kept for some of its numbers."""
        rows = self._db.execute(
            """SELECT floor, number, answer FROM senders LEFT JOIN tickets
               ON tickets.sender = senders.sender AND number BETWEEN ? AND ?
               WHERE senders.sender = ?""",
            (first, last, sender),
        ).fetchall()
        answers = {number: unpack_answer(answer) for _, number, answer in rows if answer}
        return (rows[0][0] if rows else 0), answers
