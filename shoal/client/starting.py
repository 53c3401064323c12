"""A cluster on this machine, for as long as the program that asked for it."""

import atexit
import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from shoal.client.blocking import Client
from shoal.client.credentials import FILE, StrPath, data_folder
from shoal.errors import ShoalError

POLL_S = 0.1


def local(data: StrPath | None = None, port: int = 8400) -> Client:
    """A client of the cluster in a data folder, which is found as `connect` finds it.

    If that isn't running it is started, and ends with this process. Its data stays.
    """
    folder = data_folder(data)
    if (folder / FILE).exists() and not (folder / "nodes").exists():
        raise ShoalError("BAD_REQUEST", f"{folder} is for a cluster elsewhere: give another `data`")
    if not _answers(folder):
        _start(folder, port)
    return Client(data=folder)


def _answers(folder: Path) -> bool:
    with contextlib.suppress(ShoalError), Client(data=folder, retry_seconds=1) as client:
        return bool(client.account())
    return False


def _start(folder: Path, port: int) -> None:
    print(f"Starting a cluster in {folder}, which takes some seconds", file=sys.stderr)
    command = [sys.executable, "-m", "shoal.launch.attached", str(folder), str(port)]
    with tempfile.TemporaryFile("w+") as output:
        # In a session of its own, so that interrupting a notebook's cell doesn't end it.
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True
        )
        atexit.register(process.communicate)
        while not _answers(folder):
            if process.poll() is not None:
                output.seek(0)
                raise ShoalError("UNAVAILABLE", output.read().strip())
            time.sleep(POLL_S)
