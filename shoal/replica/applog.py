"""What an app has printed or logged on this replica lately. Only its owner may read it."""

import contextlib
import time
from collections import deque
from pathlib import Path

from msgspec import DecodeError, Struct, json

FILE = "applog-1.json"
LINES = 1000
LINE_CHARACTERS = 4096


class Line(Struct):
    time: float
    method: str
    text: str


class AppLog:
    """It is kept on disk only while the app sleeps, and a crash loses it."""

    def __init__(self, folder: Path) -> None:
        self.lines: deque[Line] = deque(maxlen=LINES)
        self._file = folder / FILE
        with contextlib.suppress(OSError, DecodeError):
            self.lines += json.decode(self._file.read_bytes(), type=list[Line])

    def save(self) -> None:
        with contextlib.suppress(OSError):
            self._file.write_bytes(json.encode(list(self.lines)))

    def add(self, method: str, texts: list[str]) -> None:
        for text in texts:
            self.lines.append(Line(time.time(), method, text[-LINE_CHARACTERS:]))
