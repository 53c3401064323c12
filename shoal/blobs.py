"""An app's blobs, as rows of its replicated state.

| Space        | Key                               | Value                                  |
|--------------|-----------------------------------|----------------------------------------|
| `!blobs`     | the SHA-256 of the bytes, in hex  | a `Blob`                               |
| `!chunks`    | a stack's name, `:`, a number     | the bytes themselves                   |
| `!blobs:due` | milliseconds, `:`, a stack's name | empty: the stack is to be dropped then |
| `!blobs:due` | milliseconds, `:`, a blob's id    | empty: its upload stops holding it     |

A stack is the chunks of one upload. Its name is random, as the id is known only at the end. At
every index it belongs to a blob or has a due row, so no crash can leave one behind for good.
"""

import re
import secrets
from math import ceil
from typing import TYPE_CHECKING

from msgspec import Struct, msgpack

from shoal.chunks import CHUNK_BYTES
from shoal.errors import ShoalError
from shoal.runs import State, Write
from shoal.sdk.layer import Layer
from shoal.sdk.layout import due_seconds

if TYPE_CHECKING:
    from shoal.settings import Settings

BLOBS, CHUNKS, DUE = "!blobs", "!chunks", "!blobs:due"
# What one entry drops at most, so that a large blob goes between calls and heartbeats.
SWEPT_CHUNKS = 8


class Blob(Struct, array_like=True, forbid_unknown_fields=True):
    size: int
    stack: str
    references: int = 0
    hold: str | None = None  # the key of its due row, while an upload waits to be kept

    @property
    def chunks(self) -> int:
        return ceil(self.size / CHUNK_BYTES)

    def is_sound(self, settings: "Settings") -> bool:
        """Whether an upload could have made it."""
        counted = 0 <= self.size <= settings.max_blob_bytes and 0 <= self.references < 2**53
        return counted and bool(re.fullmatch("[0-9a-f]{32}", self.stack))


def find(state: State, id: str) -> Blob:
    if (row := state.get(BLOBS, id)) is None:
        raise ShoalError("NOT_FOUND", f"the app has no blob {id[:100]!r}")
    return msgpack.decode(row, type=Blob)


def chunk(state: State, stack: str, number: int) -> bytes:
    if (data := state.get(CHUNKS, _chunk_key(stack, number))) is None:
        raise ShoalError("NOT_FOUND", "the blob was deleted while it was being read")
    return data


def next_due(state: State) -> float | None:
    first = state.scan(DUE, "", None, 1, False)
    return due_seconds(first[0][0]) if first else None


class Changes:
    """Changes to the blobs of a state. An upload is known by the key of its stack's due row."""

    def __init__(self, state: State, settings: "Settings", now: float) -> None:
        self.state: Layer[bytes] = Layer(state)
        self._settings, self._now = settings, now

    def writes(self) -> list[Write]:
        return [(space, *row) for space, rows in self.state.writes.items() for row in rows.items()]

    def begin(self) -> str:
        return self._schedule(secrets.token_hex(16), self._settings.upload_seconds)

    def add(self, upload: str, number: int, data: bytes) -> None:
        self.state.put(CHUNKS, _chunk_key(self._stack(upload), number), data)

    def abandon(self, upload: str) -> None:
        stack = self._stack(upload)
        self.state.put(DUE, upload, None)
        self._schedule(stack, 0)

    def finish(self, upload: str, id: str, size: int) -> None:
        """Make a blob of an upload that has all its chunks. Hold it or refer to it next."""
        if self.state.get(BLOBS, id):
            self.abandon(upload)
        else:
            self._save(id, Blob(size, self._stack(upload)))
            self.state.put(DUE, upload, None)

    def hold(self, id: str) -> None:
        """Give its uploader time to have it kept, even if its references go meanwhile."""
        blob = self._let_go(find(self.state, id))
        blob.hold = self._schedule(id, self._settings.upload_seconds)
        self._save(id, blob)

    def refer(self, id: str, *, ends_hold: bool) -> None:
        blob = find(self.state, id)
        blob.references += 1
        self._save(id, self._let_go(blob) if ends_hold else blob)

    def release(self, id: str) -> None:
        """Drop a reference, or the hold if there is none."""
        blob = find(self.state, id)
        if blob.references:
            blob.references -= 1
        else:
            self._let_go(blob)
        self._save_if_wanted(id, blob)

    def sweep(self) -> None:
        """Deal with what has been due the longest, or with a part of it."""
        for key, _ in self.state.scan(DUE, "", _due_key(self._now, "~"), 1, False):
            self.state.put(DUE, key, None)
            name = key.partition(":")[2]
            if self.state.get(BLOBS, name):
                self._save_if_wanted(name, self._let_go(find(self.state, name)))
                continue
            rows = self.state.scan(CHUNKS, f"{name}:", f"{name};", SWEPT_CHUNKS, False)
            for swept, _ in rows:
                self.state.put(CHUNKS, swept, None)
            if len(rows) == SWEPT_CHUNKS:
                # Under another key, so that an upload which has lost chunks can't be finished.
                self.state.put(DUE, _due_key(0, name), b"")

    def _stack(self, upload: str) -> str:
        if self.state.get(DUE, upload) is None:
            raise ShoalError("UNAVAILABLE", "the upload took too long and was dropped: try again")
        return upload.partition(":")[2]

    def _let_go(self, blob: Blob) -> Blob:
        if blob.hold:
            self.state.put(DUE, blob.hold, None)
            blob.hold = None
        return blob

    def _save(self, id: str, blob: Blob) -> None:
        self.state.put(BLOBS, id, msgpack.encode(blob))

    def _save_if_wanted(self, id: str, blob: Blob) -> None:
        if blob.references or blob.hold:
            self._save(id, blob)
        else:
            self.state.put(BLOBS, id, None)
            self._schedule(blob.stack, self._settings.blob_linger_seconds)

    def _schedule(self, name: str, wait_s: float) -> str:
        self.state.put(DUE, key := _due_key(self._now + wait_s, name), b"")
        return key


def _chunk_key(stack: str, number: int) -> str:
    return f"{stack}:{number:06}"


def _due_key(due: float, name: str) -> str:
    return f"{int(due * 1000):016}:{name}"
