"""Reading replicas' stores, a row at a time, and damaging them."""

import contextlib
import json
import shutil
import sqlite3
from itertools import zip_longest

from shoal.replica import timers
from shoal.settings import Settings
from shoal.store import Reader
from tests.chaos.checks import Ending

# All that applying entries writes, each table in an order of its own.
QUERIES = {
    "meta": "SELECT version, generations, outbox_size, ring_size, ring_dropped FROM meta",
    "state": "SELECT * FROM state ORDER BY space, key",
    "spaces": "SELECT * FROM spaces ORDER BY space",
    "ring": "SELECT * FROM ring ORDER BY position",
    "keyed": "SELECT * FROM keyed ORDER BY seq",
    "senders": "SELECT * FROM senders ORDER BY sender",
    "tickets": "SELECT * FROM tickets ORDER BY sender, number",
    "outbox": "SELECT * FROM outbox ORDER BY position",
}


def _opened(path):
    return contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True))


def copy(source, target):
    with _opened(source) as db, contextlib.closing(sqlite3.connect(target)) as copied:
        db.backup(copied)


def applied(path):
    with _opened(path) as db:
        return db.execute("SELECT applied FROM meta").fetchone()[0]


def compare(first, *others):
    """Stores that have applied the same entries hold the same rows. Returns how many."""
    rows = 0
    for other in others:
        with _opened(first) as one, _opened(other) as two:
            for table, query in QUERIES.items():
                for ours, theirs in zip_longest(one.execute(query), two.execute(query)):
                    assert ours == theirs, (
                        f"{first} and {other} differ in {table}: {ours!r:.300} and {theirs!r:.300}"
                    )
                    rows += 1
    return rows


def ending(path, beat_s):
    with contextlib.closing(Reader(path.parent, Settings())) as reader, reader.frozen():
        assert not reader.outbox.count_parked(), f"{path} has a parked message"
        keys = ("n", "events")
        count, events = (int(json.loads(reader.get("counts", key) or "0")) for key in keys)
        return Ending(count, events, float(reader.get(timers.SPACE, "") or 0), beat_s)


def damage(folder, rng):
    """Do to a store that nothing has open what a failing disk or a careless hand might."""
    database, log = folder / "store.db", folder / "store.db-wal"
    with contextlib.suppress(FileNotFoundError):  # it may have just moved away
        match rng.choice(["folder", "file", "half", "header", "log"]):
            case "folder":
                shutil.rmtree(folder)
            case "file":
                database.unlink()
            case "half":
                _cut(database)
                log.unlink()
            case "header":
                with database.open("r+b") as file:
                    file.write(rng.randbytes(100))
            case "log":
                _cut(log)


def _cut(path):
    with path.open("r+b") as file:
        file.truncate(path.stat().st_size // 2)
