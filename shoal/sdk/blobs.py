"""Blobs as an app uses them. The host keeps what a run does to them, and nothing is cached here."""

import binascii
import io
from dataclasses import dataclass
from typing import Any

from shoal.sdk.attempt import Attempt
from shoal.sdk.errors import Mismatch, Refusal
from shoal.sdk.scalars import text

PIECE_BYTES = 256 * 1024


@dataclass(frozen=True)
class BlobStat:
    size: int
    references: int  # 0 for an upload that nothing has kept


class Blobs:
    """Bytes, known by their SHA-256 in hex, and counted by reference."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    def put(self, data: bytes | bytearray | memoryview) -> str:
        """Store bytes unless they are there already, add a reference, and give their id."""
        if not isinstance(data, (bytes, bytearray, memoryview)):
            raise TypeError(f"A blob is bytes, not {type(data).__name__}: encode it first")
        data = bytes(data)
        for offset in range(0, len(data) or 1, PIECE_BYTES):
            end = offset + PIECE_BYTES
            piece = binascii.b2a_base64(data[offset:end], newline=False).decode()
            answer = self._change("putBlob", offset=offset, data=piece, more=end < len(data))
        return str(answer["id"])

    def get(self, id: str) -> bytes:
        """Raises KeyError if there is no such blob, as `keep` and `delete` do."""
        size = ask(self._attempt, "statBlob", id=_checked(id))["size"]
        # Filled in place, so that a large blob is in memory only once.
        whole = io.BytesIO(bytes(size))
        while whole.tell() < size:
            piece = ask(self._attempt, "getBlob", id=id, offset=whole.tell())["data"]
            whole.write(binascii.a2b_base64(piece))
        return whole.getvalue()

    def stat(self, id: str) -> BlobStat | None:
        """None if there is no such blob."""
        try:
            return BlobStat(**ask(self._attempt, "statBlob", id=_checked(id)))
        except KeyError:
            return None

    def keep(self, id: str) -> None:
        """Add a reference. An upload needs one, or it expires."""
        self._change("keepBlob", id=_checked(id))

    def delete(self, id: str) -> None:
        """Drop a reference, or an upload that has none. The blob goes with the last."""
        self._change("deleteBlob", id=_checked(id))

    def _change(self, op: str, **fields: object) -> dict[str, Any]:
        self._attempt.changed_blobs = True
        return ask(self._attempt, op, **fields)


def ask(attempt: Attempt, op: str, **fields: object) -> dict[str, Any]:
    answer = attempt.ask(op, **fields)
    match answer.get("error"):
        case {"code": "NOT_FOUND"}:
            raise KeyError(fields["id"])
        case {"code": "TOO_LARGE", "message": message}:
            raise Refusal("TOO_LARGE", message)
        case {"message": message}:
            raise RuntimeError(message)
    return answer


def _checked(id: object) -> str:
    try:
        return text(id)
    except Mismatch as mismatch:
        raise TypeError(f"A blob's id {mismatch}") from None
