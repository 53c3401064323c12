"""What an entry holds, and what applying it does."""

import sqlite3
from collections.abc import Sequence
from math import inf
from typing import TYPE_CHECKING

from msgspec import Struct, msgpack

from shoal.backups import Kept
from shoal.consensus import DATA, Entry
from shoal.errors import Failure
from shoal.events import position
from shoal.jobs import Answer, Ticket, pack
from shoal.mail import APP_SENDER, Mail
from shoal.runs import Event, Write
from shoal.store import outbox
from shoal.store.generations import Generations, discard

if TYPE_CHECKING:
    from shoal.settings import Settings

# Each entry clears away at most this many expired rows, so a long pause causes no long stall.
PRUNED_PER_ENTRY = 4
TIDY_EVERY = 64  # entries


class Record(Struct, array_like=True, omit_defaults=True, forbid_unknown_fields=True):
    """A run's outcome as the log keeps it.

    A new format appends fields. So old records stay readable, and a newer one is refused.
    """

    time: float
    result: bytes
    writes: list[Write]
    events: list[Event]
    ticket: Ticket | None = None
    key: tuple[str, str, str] | None = None  # caller, idempotency key, digest
    failure: Failure | None = None
    mail: list[Mail] = []
    switch: dict[str, int] = {}  # the generations that are live from here on, by family
    discard: list[str] = []  # places that aren't live, to lose their first rows
    kept: list[Kept] = []  # answers from a backup

    def answer(self, index: int) -> Answer:
        return Answer(index, self.result, self.events, self.failure)


unpack_record = msgpack.Decoder(Record).decode

Records = Sequence[tuple[int, Record]]


def apply(
    db: sqlite3.Connection,
    first: int,
    entries: Sequence[Entry],
    generations: Generations,
    settings: "Settings",
) -> None:
    """Apply committed entries, inside the caller's transaction."""
    numbered = enumerate(entries, first)
    if records := [(index, unpack_record(e.data)) for index, e in numbered if e.kind == DATA]:
        _write_state(db, records, generations)
        _append_events(db, records, settings.event_ring)
        _keep_keyed(db, records, settings)
        _keep_tickets(db, records, settings)
    db.execute("UPDATE meta SET applied = ?", (first + len(entries) - 1,))


def _write_state(db: sqlite3.Connection, records: Records, generations: Generations) -> None:
    """Write each key once, with its last value. Mail needs the values in between."""
    last: dict[tuple[str, str], bytes | None] = {}

    def before(space: str, key: str) -> bytes | None:
        if (at := (generations.place(space), key)) in last:
            return last[at]
        row = db.execute("SELECT value FROM state WHERE space = ? AND key = ?", at)
        return next(row, [None])[0]

    for index, record in records:
        if record.mail:
            outbox.apply(db, index, record, before)
        for space, key, value in record.writes:
            last[generations.place(space), key] = value
        if record.switch:
            generations.switch(db, index, record.switch)
        if record.discard:
            _write_rows(db, last)
            last.clear()
            discard(db, record.discard)
    _write_rows(db, last)


def _write_rows(db: sqlite3.Connection, last: dict[tuple[str, str], bytes | None]) -> None:
    db.executemany(
        "INSERT INTO state VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value",
        [(*row, value) for row, value in last.items() if value is not None],
    )
    if deleted := [row for row, value in last.items() if value is None]:
        db.executemany("DELETE FROM state WHERE space = ? AND key = ?", deleted)


def _append_events(db: sqlite3.Connection, records: Records, capacity: int) -> None:
    rows = [
        (position(index, seq), pack(event))
        for index, record in records
        for seq, event in enumerate(record.events)
    ]
    if not rows:
        return
    db.executemany("INSERT INTO ring VALUES (?, ?)", rows)
    size, dropped = db.execute(
        "SELECT ring_size + ?, ring_dropped FROM meta", (len(rows),)
    ).fetchone()
    if size > capacity:
        (dropped,) = db.execute(
            "SELECT position FROM ring ORDER BY position LIMIT 1 OFFSET ?", (size - capacity - 1,)
        ).fetchone()
        db.execute("DELETE FROM ring WHERE position <= ?", (dropped,))
    db.execute("UPDATE meta SET ring_size = ?, ring_dropped = ?", (min(size, capacity), dropped))


def _keep_keyed(db: sqlite3.Connection, records: Records, settings: "Settings") -> None:
    rows = [
        (kept.caller, kept.key, kept.digest, kept.time, pack(Answer(at, kept.result, kept.events)))
        for at, record in records
        for kept in record.kept
    ]
    rows += [(*r.key, r.time, pack(r.answer(index))) for index, r in records if r.key]
    if rows:
        db.executemany("REPLACE INTO keyed VALUES (NULL, ?, ?, ?, ?, ?)", rows)
    elif not _tidying(records):
        return
    db.execute(
        """DELETE FROM keyed WHERE seq IN (SELECT seq FROM keyed ORDER BY seq LIMIT ?)
           AND (time < ? OR seq <= (SELECT max(seq) FROM keyed) - ?)""",
        (
            PRUNED_PER_ENTRY * (len(rows) or TIDY_EVERY),
            records[-1][1].time - settings.idempotency_seconds,
            settings.idempotency_keys,
        ),
    )


def _keep_tickets(db: sqlite3.Connection, records: Records, settings: "Settings") -> None:
    now = records[-1][1].time
    floors: dict[str, int] = {}
    times: dict[str, float] = {}
    rows = []
    for index, record in records:
        if ticket := record.ticket:
            floors[ticket.sender] = max(ticket.floor, floors.get(ticket.sender, 0))
            # An outbox resends after any length of time, so an app is never forgotten.
            times[ticket.sender] = inf if ticket.sender.startswith(APP_SENDER) else record.time
            rows.append((ticket.sender, ticket.number, pack(record.answer(index))))
    db.executemany("REPLACE INTO tickets VALUES (?, ?, ?)", rows)
    db.executemany(
        """INSERT INTO senders VALUES (?, ?, ?)
           ON CONFLICT DO UPDATE SET floor = max(floor, excluded.floor), time = excluded.time""",
        [(sender, floor, times[sender]) for sender, floor in floors.items()],
    )
    # By the stored floor, or what is left would depend on which entries were applied together.
    db.executemany(
        """DELETE FROM tickets WHERE sender = :sender
           AND number < (SELECT floor FROM senders WHERE sender = :sender)""",
        [{"sender": sender} for sender in floors],
    )
    if _tidying(records):
        db.execute(
            """DELETE FROM senders
               WHERE sender IN (SELECT sender FROM senders WHERE time < ? LIMIT ?)""",
            (now - settings.ticket_seconds, PRUNED_PER_ENTRY * max(len(records), TIDY_EVERY)),
        )


def _tidying(records: Records) -> bool:
    return any(index % TIDY_EVERY == 0 for index, _ in records)
