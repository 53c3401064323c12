"""What an app has printed or logged on this replica lately. Only its owner may read it."""

import time
from collections import deque

from msgspec import Struct

LINES = 1000
LINE_CHARACTERS = 4096


class Line(Struct):
    time: float
    method: str
    text: str


class AppLog:
    def __init__(self) -> None:
        self.lines: deque[Line] = deque(maxlen=LINES)

    def add(self, method: str, texts: list[str]) -> None:
        for text in texts:
            self.lines.append(Line(time.time(), method, text[-LINE_CHARACTERS:]))
