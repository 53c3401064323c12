"""Reading a store's applied state."""

import sqlite3
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import msgpack

from shoal.consensus import DATA
from shoal.events import Page
from shoal.jobs import Answer, unpack_answer
from shoal.runs import Event
from shoal.sdk.layout import STORAGE, family, split_private
from shoal.store import files
from shoal.store.generations import Generations
from shoal.store.outbox import Outbox
from shoal.store.records import Record, unpack_record

if TYPE_CHECKING:
    from shoal.settings import Settings

PAGE_EVENTS = 1024
PAGE_PLACES = 1024
PAGE_BYTES = 256 * 1024

_unpack_event = msgpack.Decoder(Event).decode


class Reader:
    """A connection for one thread. Inside `frozen()` it is a `State` at one applied index."""

    def __init__(self, folder: Path, settings: "Settings") -> None:
        self._db = files.connect(folder / files.DATABASE)
        self._db.execute("PRAGMA query_only = ON")
        self._settings = settings
        self.index = 0
        self._generations = Generations(0, {})
        self.outbox = Outbox(self._db)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def frozen(self) -> Iterator["Reader"]:
        self._db.execute("BEGIN")
        try:
            self._look()
            yield self
        finally:
            self._db.rollback()

    @property
    def generations(self) -> Generations:
        if not self._db.in_transaction:
            self._look()
        return self._generations

    def _look(self) -> None:
        self.index, version = self._db.execute("SELECT applied, version FROM meta").fetchone()
        if version != self._generations.version:
            self._generations = Generations.load(self._db)

    def get(self, space: str, key: str) -> bytes | None:
        query = "SELECT value FROM state WHERE space = ? AND key = ?"
        row = self._db.execute(query, (self.generations.place(space), key)).fetchone()
        return row[0] if row else None

    def scan(
        self, space: str, start: str, stop: str | None, limit: int, reverse: bool
    ) -> list[tuple[str, bytes]]:
        return self.rows(space, start, stop, limit, reverse).fetchall()

    def rows(
        self,
        space: str,
        start: str = "",
        stop: str | None = None,
        limit: int = -1,
        reverse: bool = False,
    ) -> sqlite3.Cursor:
        """Keys and values, read one at a time."""
        # To SQLite every blob is greater than every text, so an empty one is no bound.
        query = f"""SELECT key, value FROM state WHERE space = ? AND key >= ? AND key < ?
                    ORDER BY key {"DESC" if reverse else "ASC"} LIMIT ?"""
        return self._db.execute(
            query, (self.generations.place(space), start, b"" if stop is None else stop, limit)
        )

    def count(self, space: str) -> int:
        at = self.generations.place(space)
        row = self._db.execute("SELECT keys FROM spaces WHERE space = ?", (at,)).fetchone()
        return row[0] if row else 0

    def sizes(self) -> Iterator[tuple[str, int, int]]:
        """Each space with its number of keys and bytes. There may be some for each caller."""
        after = ""
        while page := self.places(after):
            live, after = self.generations, page[-1][0]
            yield from ((space, n, size) for at, n, size in page if (space := live.space(at)))

    def places(self, after: str) -> list[tuple[str, int, int]]:
        """The next page of places that hold rows, live or not, with their keys and bytes."""
        query = "SELECT space, keys, bytes FROM spaces WHERE space > ? ORDER BY space LIMIT ?"
        return self._db.execute(query, (after, PAGE_PLACES)).fetchall()

    def usage(self) -> tuple[int, int]:
        """The keys and bytes that the app has stored: neither derived rows nor the host's."""
        all_keys = all_bytes = 0
        for space, keys, size in self.sizes():
            if space == STORAGE or not split_private(space)[1].startswith(("~", "!")):
                all_keys, all_bytes = all_keys + keys, all_bytes + size
        return all_keys, all_bytes

    def touched(self, space: str, since: int) -> set[str] | None:
        """The keys that entries after `since` wrote, or None if that isn't known."""
        if (records := self.records(since)) is None:
            return None
        keys: set[str] = set()
        with closing(records):
            for _, record in records:
                if family(space) in record.switch:
                    return None
                keys.update(key for written, key, _ in record.writes if written == space)
        return keys

    def records(self, since: int) -> Generator[tuple[int, Record], None, None] | None:
        """The entries after `since`, with their indexes, or None if that is too far back.

        The touched ring is the end of the log itself, so it survives a restart.
        """
        (base,) = self._db.execute("SELECT base_index FROM meta").fetchone()
        known = since >= max(base, self.index - self._settings.touched_ring)
        return self._records(since) if known else None

    def _records(self, since: int) -> Generator[tuple[int, Record], None, None]:
        query = "SELECT idx, data FROM log WHERE idx > ? AND idx <= ? AND kind = ?"
        with closing(self._db.execute(query, (since, self.index, DATA))) as entries:
            yield from ((index, unpack_record(data)) for index, data in entries)

    def newest_event(self) -> int:
        """The position of the last event, or 0."""
        return self._db.execute("SELECT max(position) FROM ring").fetchone()[0] or 0

    def oldest_event(self) -> int:
        """The position of the first event that the ring still has, or 0."""
        return self._db.execute("SELECT min(position) FROM ring").fetchone()[0] or 0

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

    def all_keyed(self, now: float) -> Iterator[tuple[str, str, str, float, Answer]]:
        """Each caller, key, digest, time and answer that is still remembered, oldest first."""
        query = "SELECT caller, key, digest, time, answer FROM keyed WHERE time >= ? ORDER BY seq"
        rows = self._db.execute(query, (now - self._settings.idempotency_seconds,))
        for caller, key, digest, time, answer in rows:
            yield caller, key, digest, time, unpack_answer(answer)

    def count_keyed(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM keyed").fetchone()[0])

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
