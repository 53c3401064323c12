"""Bytes as pieces of text, each small enough for one entry."""

import base64
from collections.abc import Iterable

CHUNK_BYTES = 256 * 1024


def split(data: bytes) -> list[str]:
    starts = range(0, len(data), CHUNK_BYTES)
    return [base64.b64encode(data[start : start + CHUNK_BYTES]).decode() for start in starts]


def join(chunks: Iterable[str]) -> bytes:
    return b"".join(map(base64.b64decode, chunks))
