"""A store's files: making, checking and replacing them."""

import fcntl
import os
import secrets
import shutil
import sqlite3
import time
from contextlib import closing
from importlib.resources import files
from pathlib import Path

from shoal.disk import make_folder, replace

FORMAT = 1
DATABASE = "store.db"
INCOMING = "incoming.db"
OUTGOING = "outgoing.db"
LOCK = "lock"
CHECKED = "checked"  # its time is that of the last whole check
# A copy must not be what fills the disk, so it leaves its own size free, up to this much.
SPARE_BYTES = 256 * 1024 * 1024


class Damaged(Exception):
    """The store has lost or garbled something that it held."""


class Refused(Exception):
    """The store is sound, but this process must leave it alone."""


def is_damage(error: BaseException) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return isinstance(error, Damaged) or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def connect(path: Path) -> sqlite3.Connection:
    """A connection to a file that exists. Transactions are the caller's to begin."""
    uri = f"{path.absolute().as_uri()}?mode=rw"
    return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)


def create(folder: Path) -> None:
    """Make an empty store under a new id. It appears whole or not at all."""
    draft = folder / INCOMING
    draft.write_bytes(b"")
    with closing(connect(draft)) as db:
        db.execute("PRAGMA journal_mode = OFF")
        db.execute("PRAGMA synchronous = OFF")
        db.executescript(files(__package__).joinpath("schema.sql").read_text())
        db.execute("INSERT INTO meta (id) VALUES (?)", (secrets.token_hex(8),))
        db.execute(f"PRAGMA user_version = {FORMAT}")
    adopt(draft)


def check(db: sqlite3.Connection, *, whole: bool = True) -> None:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > FORMAT:
        raise Refused(f"the store has format {version}, and this shoal reads {FORMAT}: upgrade it")
    if version < 1 or (whole and db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",)):
        raise Damaged("the store failed its integrity check")


def has_room(folder: Path, db: sqlite3.Connection, copies: int = 1) -> bool:
    """Whether the disk can take copies of what the store holds."""
    query = """SELECT (page_count - freelist_count) * page_size
               FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    size: int = db.execute(query).fetchone()[0]
    return shutil.disk_usage(folder).free >= copies * size + min(size, SPARE_BYTES)


def adopt(draft: Path) -> None:
    """Make a finished file the store. No connection may be open to either."""
    # SQLite would play a leftover write-ahead log into the new file.
    for suffix in ("-wal", "-shm"):
        draft.with_name(DATABASE + suffix).unlink(missing_ok=True)
    replace(draft, draft.with_name(DATABASE))
    draft.with_name(CHECKED).touch()


def set_aside(folder: Path) -> Path:
    """Move a damaged store out of the way. It is kept, as it may be the only copy."""
    return folder.rename(folder.with_name(f"{folder.name}.damaged-{time.time_ns()}"))


class Lock:
    """Keeps other processes out, and counts the store's durable transactions outside of it.

    SQLite opens a file whose write-ahead log was cut short as if the lost part had never been.
    A store that forgot a vote or an entry so must not take part again, and the count shows it.
    """

    def __init__(self, folder: Path) -> None:
        make_folder(folder)
        self._file = os.open(folder / LOCK, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise Refused("another process has the store open") from None

    @property
    def syncs(self) -> int:
        return int.from_bytes(os.pread(self._file, 8, 0))

    def note(self, syncs: int) -> None:
        # It needs no fsync: a count that lags behind raises no false alarm.
        os.pwrite(self._file, syncs.to_bytes(8), 0)

    def close(self) -> None:
        os.close(self._file)
