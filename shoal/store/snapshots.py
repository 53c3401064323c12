"""A snapshot is a copy of the store's file, which travels in chunks."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from shoal.disk import remove
from shoal.store import files
from shoal.store.store import Store


def make(store: Store) -> tuple[int, int] | None:
    """Copy the store while it is being written, if there is room.

    Returns the copy's applied index and size.
    """
    drop(store.folder)
    path = store.folder / files.OUTGOING
    with store.long_reads.begin() as db:
        if not files.has_room(store.folder, db):
            return None
        db.execute("PRAGMA synchronous = OFF")  # the log's own fsyncs would wait behind it
        try:
            db.execute("VACUUM INTO ?", (str(path),))
        except sqlite3.Error:
            drop(store.folder)
            raise
    with closing(sqlite3.connect(path)) as copy:
        (applied,) = copy.execute("SELECT applied FROM meta").fetchone()
    return applied, path.stat().st_size


def drop(folder: Path) -> None:
    remove(folder / files.OUTGOING)


def read(folder: Path, offset: int, length: int) -> bytes:
    with (folder / files.OUTGOING).open("rb") as file:
        file.seek(offset)
        return file.read(length)


def write(folder: Path, offset: int, data: bytes) -> None:
    if not offset:
        remove(folder / files.INCOMING)
    with (folder / files.INCOMING).open("r+b" if offset else "wb") as file:
        file.seek(offset)
        file.write(data)
        file.flush()
        # One fsync of the whole file would hold up every other store on this disk.
        os.fsync(file.fileno())
