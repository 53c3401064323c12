"""A snapshot is a copy of the store's file, which travels in chunks."""

import sqlite3
from contextlib import closing
from pathlib import Path

from shoal.store import files


def make(folder: Path) -> tuple[int, int]:
    """Copy the store while it is being written. Returns the copy's applied index and size."""
    drop(folder)
    path = folder / files.OUTGOING
    with closing(files.connect(folder / files.DATABASE)) as db:
        db.execute("VACUUM INTO ?", (str(path),))
    with closing(sqlite3.connect(path)) as copy:
        (applied,) = copy.execute("SELECT applied FROM meta").fetchone()
    return applied, path.stat().st_size


def drop(folder: Path) -> None:
    (folder / files.OUTGOING).unlink(missing_ok=True)


def read(folder: Path, offset: int, length: int) -> bytes:
    with (folder / files.OUTGOING).open("rb") as file:
        file.seek(offset)
        return file.read(length)


def write(folder: Path, offset: int, data: bytes) -> None:
    with (folder / files.INCOMING).open("r+b" if offset else "wb") as file:
        file.seek(offset)
        file.write(data)
