"""File changes that survive a power cut, and that only their owner can read."""

import contextlib
import os
import threading
from pathlib import Path


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        _sync(folder.parent)


def replace(draft: Path, target: Path) -> None:
    _sync(draft)
    draft.replace(target)
    _sync(target.parent)


def add(draft: Path, target: Path) -> None:
    """As `replace`, but raises FileExistsError if there is a target."""
    _sync(draft)
    try:
        target.hardlink_to(draft)
        draft.unlink()
    except OSError:  # not every file system has links
        target.touch(exist_ok=False)
        draft.replace(target)
    _sync(target.parent)


def remove(path: Path) -> None:
    """Unlink a file if there is one. A large one is slow to free, so a thread does that."""
    with contextlib.suppress(FileNotFoundError):
        file = path.open("rb")
        try:
            path.unlink()
        finally:
            threading.Thread(target=file.close).start()


def write_private(path: Path, data: bytes) -> None:
    draft = path.with_name(path.name + ".new")
    draft.touch(mode=0o600)
    draft.write_bytes(data)
    replace(draft, path)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
