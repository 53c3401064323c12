"""Ray's folder, for its sockets and the files by which its workers find their ports."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator


@contextlib.contextmanager
def scratch_folder() -> Iterator[str]:
    folder = tempfile.mkdtemp(prefix="shoal", dir="/tmp")  # sockets need a short path
    held = os.open(folder, os.O_RDONLY)
    try:
        # systemd deletes old files in /tmp, often after ten days, but none in a locked folder.
        fcntl.flock(held, fcntl.LOCK_SH)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(held)
