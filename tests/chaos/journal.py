"""What a run writes down. It goes straight to files, so a long run needs no more memory."""

import threading
import time
from pathlib import Path

import msgspec
from msgspec import Struct

# After these, a call may have taken effect or may yet. BROKEN is a connection that gave no answer.
OPEN = ("TIMEOUT", "BROKEN")


class Attempt(Struct, omit_defaults=True, repr_omit_defaults=True, gc=False, tag=True):
    """One try at a call or a view. Times are seconds into the run."""

    app: str
    kind: str  # "call", "strong" or "stale"
    began: float = 0
    ended: float = 0
    node: str = ""
    code: str = "OK"  # or the error's, or the app's "ODD", or BROKEN, or UNSENT
    value: int | None = None  # the count that it made or saw
    index: int | None = None
    min_index: int = 0
    tag: str = ""  # the same in every try at one call
    once: str = ""  # how the tries are known as one: by "key", or by "ticket"
    follows: str = ""  # the tag before it in its batch
    send: str = ""  # "task", "delay", "event" or "await"
    to: str = ""
    delay_s: float = 0
    theirs: int | None = None  # the count that the awaited call made
    error: str = ""


class Frame(Struct, omit_defaults=True, repr_omit_defaults=True, gc=False, tag=True):
    """An event as one reader got it, or a gap, which has no serial."""

    app: str
    reader: int
    index: int = 0
    seq: int = 0
    serial: int = 0
    tag: str = ""
    value: int | None = None  # the count, unless the event is only for a receiver
    at: float = 0  # the run's `ctx.now`
    version: int = 0


class Note(Struct, gc=False, tag=True):
    """Something that the suite did to the cluster."""

    at: float
    text: str


_decode = msgspec.json.Decoder(Attempt | Frame | Note).decode


class Journal:
    def __init__(self, folder: Path):
        self.folder, self._began = folder, time.monotonic()
        self._files, self._lock = {}, threading.Lock()

    def now(self):
        return round(time.monotonic() - self._began, 6)

    def add(self, record):
        name = getattr(record, "app", "faults")
        with self._lock:
            if name not in self._files:
                self._files[name] = (self.folder / f"{name}.jsonl").open("wb", buffering=0)
            self._files[name].write(msgspec.json.encode(record) + b"\n")

    def note(self, text):
        self.add(Note(self.now(), text))
        print(f"{time.strftime('%X')} {self.now():7.1f} {text}", flush=True)

    def read(self, name, kind):
        with (self.folder / f"{name}.jsonl").open("rb") as lines:
            yield from (record for record in map(_decode, lines) if isinstance(record, kind))

    def close(self):
        for file in self._files.values():
            file.close()
