"""What one run does to blobs. It counts only if the run commits."""

import hashlib
import time
from typing import TYPE_CHECKING, Any

from shoal import blobs
from shoal.chunks import CHUNK_BYTES
from shoal.errors import ShoalError
from shoal.runs import Outcome, State, Write
from shoal.sandbox.protocol import (
    BlobQuestion,
    DeleteBlob,
    DiscardBlobs,
    GetBlob,
    KeepBlob,
    PutBlob,
    StatBlob,
)

if TYPE_CHECKING:
    from shoal.settings import Settings

MAX_CHANGES = 1000


class Draft:
    def __init__(self, kind: str, state: State, latest: State, settings: "Settings") -> None:
        """`kind` is the method's. Chunks are read from `latest`."""
        self._kind, self._state, self._latest, self._settings = kind, state, latest, settings
        self._read_bytes = 0
        self._discard()

    @property
    def earned_seconds(self) -> float:
        """Reading the largest blob may take a run's whole time, so it earns that much again."""
        settings = self._settings
        return settings.run_seconds * min(self._read_bytes / settings.max_blob_bytes, 1)

    def answer(self, question: BlobQuestion) -> dict[str, Any]:
        try:
            return self._answer(question)
        except ShoalError as error:
            return {"error": {"code": error.code, "message": error.message}}

    def add_to(self, outcome: Outcome) -> bool:
        """Whether there was anything to add."""
        writes = self._changes.writes()
        outcome.staged = self._uploads + [write for write in writes if write[0] == blobs.CHUNKS]
        outcome.writes += [write for write in writes if write[0] != blobs.CHUNKS]
        return bool(writes)

    def _discard(self) -> None:
        self._changes = blobs.Changes(self._state, self._settings, time.time())
        self._uploads: list[Write] = []  # their due rows, in case the run's entry never commits
        self._arriving = bytearray()
        self._count = self._put_bytes = 0

    def _answer(self, question: BlobQuestion) -> dict[str, Any]:
        if self._kind == "computation":
            raise ShoalError("APP_ERROR", "A computation has no blobs: make it an observation")
        changes = self._changes
        match question:
            case StatBlob(id=id):
                blob = blobs.find(changes.state, id)
                return {"size": blob.size, "references": blob.references}
            case GetBlob(id=id, offset=offset):
                return self._get(blobs.find(changes.state, id), offset)
            case PutBlob():
                return self._put(question)
            case KeepBlob(id=id):
                self._admit_change()
                changes.refer(id, ends_hold=True)
            case DeleteBlob(id=id):
                self._admit_change()
                changes.release(id)
            case DiscardBlobs():
                self._discard()
        return {}

    def _get(self, blob: blobs.Blob, offset: int) -> dict[str, Any]:
        data = b""
        if offset < blob.size:
            number, skipped = divmod(offset, CHUNK_BYTES)
            own = any(key.endswith(blob.stack) for _, key, _ in self._uploads)
            state = self._changes.state if own else self._latest
            data = blobs.chunk(state, blob.stack, number)[skipped:]
        self._read_bytes += len(data)
        return {"size": blob.size, "data": data}

    def _put(self, piece: PutBlob) -> dict[str, Any]:
        self._admit_change(counts=not piece.more)
        data, changes = self._arriving, self._changes
        data[piece.offset :] = piece.data
        limit = min(self._settings.max_put_bytes, self._settings.max_blob_bytes)
        if self._put_bytes + len(data) > limit:
            data.clear()
            raise ShoalError(
                "TOO_LARGE", f"A run may put {limit:,} bytes in all: upload a large blob over HTTP"
            )
        if piece.more:
            return {}
        self._put_bytes += len(data)
        id = hashlib.sha256(data).hexdigest()
        if not changes.state.get(blobs.BLOBS, id):
            upload = changes.begin()
            self._uploads.append((blobs.DUE, upload, b""))
            for number, start in enumerate(range(0, len(data), CHUNK_BYTES)):
                changes.add(upload, number, bytes(data[start : start + CHUNK_BYTES]))
            changes.finish(upload, id, len(data))
        changes.refer(id, ends_hold=False)
        data.clear()
        return {"id": id}

    def _admit_change(self, *, counts: bool = True) -> None:
        if self._kind == "effect":
            raise ShoalError(
                "APP_ERROR", "An effect can't change blobs: make it a transition, or call one"
            )
        self._count += counts
        if self._count > MAX_CHANGES:
            raise ShoalError("TOO_LARGE", f"A run may put, keep or delete {MAX_CHANGES:,} times")
