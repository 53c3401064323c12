"""`python -m shoal.launch.attached DATA PORT` is `shoal up`, until its input is closed."""

import os
import signal
import sys
import threading
from pathlib import Path

from shoal.errors import ShoalError
from shoal.launch import Listening, up


def _end_with_input() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_end_with_input, daemon=True).start()
    try:
        up([], Path(sys.argv[1]), int(sys.argv[2]), None, Listening())
    except ShoalError as error:
        sys.exit(error.message)
