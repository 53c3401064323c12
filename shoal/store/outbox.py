"""The messages that an app has yet to deliver: ready, due later, or parked."""

import sqlite3
from collections.abc import Callable, Iterator
from itertools import count
from typing import TYPE_CHECKING

from msgspec import Raw
from msgspec.structs import replace

from shoal import values
from shoal.chains import CADENCE, event_hop
from shoal.events import position
from shoal.jobs import pack
from shoal.mail import Cancel, Drop, Fail, Message, Post, Publish, Release, Replay, unpack_message

if TYPE_CHECKING:
    from shoal.store.records import Record

PAGE_MESSAGES = 512
PAGE_BYTES = 1024 * 1024

Before = Callable[[str, str], bytes | None]  # a key's value before the entry
Rows = list[tuple[int, Message]]


def apply(db: sqlite3.Connection, index: int, record: "Record", before: Before) -> None:
    positions = count(position(index))

    def post(message: Message, due: float | None = 0, name: str | None = None) -> None:
        message.origin = new = next(positions)
        message.time = due or record.time
        row = (new, message.app, due, name, pack(message))
        db.execute("INSERT INTO outbox VALUES (?, ?, ?, ?, ?)", row)

    for change in record.mail:
        match change:
            case Post():
                post(change.message, change.due, change.name)
            case Publish():
                for message in _events(change, record, before):
                    post(message)
            case Cancel():
                db.execute("DELETE FROM outbox WHERE name = ? AND due > 0", (change.name,))
            case Drop():
                db.executemany("DELETE FROM outbox WHERE position = ?", zip(change.positions))
            case Release():
                db.executemany(
                    "UPDATE outbox SET position = ?, due = 0 WHERE position = ? AND due > 0",
                    [(next(positions), old) for old in change.positions],
                )
            case Fail():
                _fail(db, change)
            case Replay():
                _replay(db, change.position, next(positions), record.time)


def _events(publish: Publish, record: "Record", before: Before) -> Iterator[Message]:
    def message(subscription: int, payload: bytes) -> Message:
        to = publish.subscriptions[subscription]
        trail = (*publish.chain.trail, event_hop(publish.app, to.event))
        chain = replace(publish.chain, trail=trail)
        return Message(to.app, to.method, b'{"event":%b}' % payload, chain, subscriber=to.id)

    for subscription, number in publish.changes:
        space, key, after = record.writes[number]
        sides = {"before": Raw(before(space, key) or b"null"), "after": Raw(after or b"null")}
        yield message(subscription, values.encode({"collection": space, "key": key, **sides}))
    for subscription, number in publish.emitted:
        yield message(subscription, record.events[number].data)


def _fail(db: sqlite3.Connection, fail: Fail) -> None:
    query = "SELECT name, message FROM outbox WHERE position = ? AND due = 0"
    for name, packed in db.execute(query, (fail.position,)).fetchall():
        message = unpack_message(packed)
        message.attempts, message.failure, message.expires = (
            message.attempts + 1,
            fail.failure,
            None,
        )
        if fail.due is None:
            # A schedule that keeps failing has one parked run, its last, and can't fill the outbox.
            db.execute("DELETE FROM outbox WHERE name = ? AND due IS NULL", (name,))
        update = "UPDATE outbox SET due = ?, message = ? WHERE position = ?"
        db.execute(update, (fail.due, pack(message), fail.position))


def _replay(db: sqlite3.Connection, old: int, new: int, now: float) -> None:
    query = "SELECT message FROM outbox WHERE position = ? AND due IS NULL"
    for (packed,) in db.execute(query, (old,)).fetchall():
        message = unpack_message(packed)
        message.attempts, message.failure, message.time = 0, None, now
        message.chain.trail = CADENCE if message.chain.trail == CADENCE else ()
        update = "UPDATE outbox SET position = ?, due = 0, message = ? WHERE position = ?"
        db.execute(update, (new, pack(message), old))


class Outbox:
    """Questions about the applied outbox."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def __len__(self) -> int:
        return int(self._db.execute("SELECT outbox_size FROM meta").fetchone()[0])

    def apps(self) -> Iterator[str]:
        """The apps for which a message is ready."""
        query, app = "SELECT min(app) FROM outbox WHERE due = 0 AND app > ?", ""
        while app := self._db.execute(query, (app,)).fetchone()[0]:
            yield app

    def floor(self, app: str) -> int:
        """The position of the first message that is ready for an app."""
        query = "SELECT position FROM outbox WHERE due = 0 AND app = ? ORDER BY position LIMIT 1"
        return int(next(self._db.execute(query, (app,)), [0])[0])

    def ready(self, app: str, after: int) -> Rows:
        return self._page("due = 0 AND app = ? AND position > ?", app, after)

    def parked(self, after: int) -> Rows:
        return self._page("due IS NULL AND position > ?", after)

    def everything(self) -> Iterator[tuple[float | None, str | None, Message]]:
        """Each message in order, after its due time and its name."""
        query = "SELECT due, name, message FROM outbox ORDER BY position"
        return ((due, name, unpack_message(data)) for due, name, data in self._db.execute(query))

    def count_parked(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM outbox WHERE due IS NULL").fetchone()[0])

    def is_parked(self, position: int) -> bool:
        query = "SELECT 1 FROM outbox WHERE position = ? AND due IS NULL"
        return bool(self._db.execute(query, (position,)).fetchall())

    def next_due(self) -> float | None:
        due: float | None = self._db.execute(
            "SELECT min(due) FROM outbox WHERE due > 0"
        ).fetchone()[0]
        return due

    def due(self, now: float) -> list[int]:
        query = "SELECT position FROM outbox WHERE due > 0 AND due <= ? ORDER BY due LIMIT ?"
        return [at for (at,) in self._db.execute(query, (now, PAGE_MESSAGES))]

    def is_waiting(self, name: str) -> bool:
        """Whether a message of this name is ready."""
        query = "SELECT 1 FROM outbox WHERE name = ? AND due = 0 LIMIT 1"
        return bool(self._db.execute(query, (name,)).fetchall())

    def _page(self, condition: str, *values: object) -> Rows:
        query = f"SELECT position, message FROM outbox WHERE {condition} ORDER BY position LIMIT ?"
        rows, size = self._db.execute(query, (*values, PAGE_MESSAGES)), 0
        page = []
        for at, packed in rows:
            page.append((at, unpack_message(packed)))
            if (size := size + len(packed)) > PAGE_BYTES:
                break
        rows.close()
        return page
