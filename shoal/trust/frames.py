"""One direction of a sealed exchange: a salt, and then numbered frames, of which one is the last.

A frame is a header and a ciphertext. Its number is its nonce, and its header is authenticated, so
it opens only unchanged, in its own place, in its own exchange.
"""

import itertools
import secrets
import struct
from collections.abc import AsyncGenerator, AsyncIterable, Iterator
from typing import Literal

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

MEDIA_TYPE = "application/vnd.shoal.sealed"
FRAME_BYTES = 64 * 1024
SALT_BYTES = 16
TAG_BYTES = 16
HEADER = struct.Struct(">?I")  # whether it is the last, and the ciphertext's length

Direction = Literal["request", "response"]


class Broken(Exception):
    """What arrived is not what was sealed."""


class RequestHead(msgspec.Struct):
    method: str
    target: str  # the path and the query
    headers: list[tuple[str, str]]


class ResponseHead(msgspec.Struct):
    status: int
    headers: list[tuple[str, str]]


class Sealer:
    def __init__(self, secret: bytes, direction: Direction) -> None:
        self._salt = secrets.token_bytes(SALT_BYTES)
        self._cipher, self._nonces = _cipher(secret, self._salt, direction), _nonces()

    def head(self, head: RequestHead | ResponseHead) -> bytes:
        return self._salt + self._frame(msgspec.json.encode(head), last=False)

    def body(self, data: bytes, *, last: bool) -> Iterator[bytes]:
        starts = _starts(len(data))
        for start in starts:
            yield self._frame(data[start : start + FRAME_BYTES], last and start == starts[-1])

    def _frame(self, data: bytes, last: bool) -> bytes:
        header = HEADER.pack(last, len(data) + TAG_BYTES)
        return header + self._cipher.encrypt(next(self._nonces), data, header)


def sealed_size(body_bytes: int) -> int:
    return body_bytes + len(_starts(body_bytes)) * (HEADER.size + TAG_BYTES)


class Source:
    """Bytes that arrive in chunks, to be taken in other sizes."""

    def __init__(self, chunks: AsyncIterable[bytes]) -> None:
        self._chunks, self._held = aiter(chunks), bytearray()

    async def has(self, count: int) -> bool:
        while len(self._held) < count:
            if (chunk := await anext(self._chunks, None)) is None:
                return False
            self._held += chunk
        return True

    async def take(self, count: int) -> bytes:
        if not await self.has(count):
            raise Broken("it was cut off")
        taken = bytes(self._held[:count])
        del self._held[:count]
        return taken


async def opened(
    source: Source, secret: bytes, direction: Direction
) -> AsyncGenerator[bytes, None]:
    """The head, and then the pieces of the body. It ends only if nothing is missing."""
    cipher = _cipher(secret, await source.take(SALT_BYTES), direction)
    for nonce in _nonces():
        last, size = HEADER.unpack(header := await source.take(HEADER.size))
        if size > FRAME_BYTES + TAG_BYTES:
            raise Broken("a frame is too long")
        try:
            piece = cipher.decrypt(nonce, await source.take(size), header)
        except InvalidTag:
            raise Broken("a frame was changed, moved or repeated") from None
        if last and await source.has(1):
            raise Broken("it goes on after its last frame")
        yield piece
        if last:
            return


def _cipher(secret: bytes, salt: bytes, direction: Direction) -> AESGCM:
    return AESGCM(HKDF(SHA256(), 32, salt, f"shoal-sealed-v1 {direction}".encode()).derive(secret))


def _nonces() -> Iterator[bytes]:
    return (number.to_bytes(12) for number in itertools.count())


def _starts(size: int) -> range:
    return range(0, size or 1, FRAME_BYTES)
