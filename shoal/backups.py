"""The file format of a backup: a line with its version, and then parts, each with a checksum.

A checksum covers all that came before it. So no part is used unless the file is sound up to its
end, and none can be left out, repeated or moved. docs/backups.md describes the fields.
"""

import hashlib
import re
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, msgpack

from shoal.errors import ShoalError
from shoal.runs import Event
from shoal.sdk import messages

FORMAT = 1
MEDIA_TYPE = "application/vnd.shoal.backup"
# A part becomes one entry. It ends before the item that would take it past either of these.
PART_BYTES = 512 * 1024
PART_ITEMS = 2048
MAX_PART_BYTES = 16 * 1024 * 1024
LENGTH_BYTES = 4
CHECKSUM_BYTES = 32
LATEST_TIME = 1e11  # seconds since the epoch: far off, but still a date
_FIRST_LINE = re.compile(rb"shoal backup ([0-9]{1,9})\n")
_LONGEST_FIRST_LINE = 23

Time = Annotated[float, Meta(ge=0, le=LATEST_TIME)]
Seconds = Annotated[float, Meta(ge=0, le=messages.MAX_SECONDS)]
Count = Annotated[int, Meta(ge=0, le=2**53 - 1)]
Name = Annotated[str, Meta(max_length=512)]
Endpoint = Annotated[str, Meta(pattern=messages.ENDPOINT)]


class _Fields(Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    pass


class Header(_Fields, tag="header"):
    """The app as its cluster knew it."""

    name: Name
    access: Name
    organization: Name | None
    members: list[Name]
    replicas: Annotated[int, Meta(ge=1)]
    metadata: dict[str, Any]
    index: Count = 0
    time: Time = 0
    size: Count = 0  # about how many bytes the file has


class Bundle(_Fields, tag="bundle"):
    """The next piece of it."""

    data: bytes


class Rows(_Fields, tag="rows"):
    space: Name
    rows: Annotated[list[tuple[str, bytes]], Meta(max_length=PART_ITEMS)]


class Kept(_Fields):
    """The answer that an idempotency key repeats."""

    caller: Name
    key: str
    digest: Name
    time: Time
    result: bytes
    events: list[Event] = []


class Answers(_Fields, tag="answers"):
    answers: Annotated[list[Kept], Meta(max_length=PART_ITEMS)]


class Letter(_Fields):
    """A message of the outbox."""

    endpoint: Endpoint
    args: bytes
    due: Time | None  # 0 if it is ready, and None if it is parked
    trail: Annotated[list[Name], Meta(max_length=1000)]
    caller: Name | None = None
    readonly: bool = False
    may_search: bool = False
    is_event: bool = False
    name: Name | None = None
    on_success: Endpoint | None = None
    on_failure: Endpoint | None = None
    retry: Annotated[list[Seconds], Meta(max_length=messages.MAX_RETRIES)] | None = None
    expires: Time | None = None
    attempts: Count = 0
    error: bytes | None = None  # of its last attempt, as JSON


class Letters(_Fields, tag="messages"):
    messages: Annotated[list[Letter], Meta(max_length=PART_ITEMS)]


class End(_Fields, tag="end"):
    pass


Part = Header | Bundle | Rows | Answers | Letters | End

_decode_part = msgpack.Decoder(Part).decode


def refusal(problem: str) -> ShoalError:
    return ShoalError("BAD_BACKUP", problem)


def encode(parts: Iterator[Part]) -> Iterator[bytes]:
    yield (checksum := b"shoal backup %d\n" % FORMAT)
    for part in parts:
        payload = msgpack.encode(part)
        checksum = hashlib.sha256(checksum + payload).digest()
        yield len(payload).to_bytes(LENGTH_BYTES) + payload + checksum


class Decoder:
    """Takes a backup's bytes as they come, and holds at most one part. Raises BAD_BACKUP."""

    def __init__(self) -> None:
        self.header: Header | None = None
        self._waiting = bytearray()
        self._checksum = b""
        self._offset = 0
        self._ended = False

    def feed(self, data: bytes) -> Iterator[Part]:
        self._waiting += data
        if not self._checksum and len(self._waiting) >= _LONGEST_FIRST_LINE:
            self._begin()
        while self._checksum and self._waiting and (payload := self._next_payload()) is not None:
            yield self._decode(payload)

    def finish(self) -> Header:
        """Say that there are no more bytes."""
        if not self._checksum:
            self._begin()
        if not (self._ended and self.header):
            size = self._offset + len(self._waiting)
            raise refusal(f"the backup breaks off after {size:,} bytes: use a whole copy of it")
        return self.header

    def _begin(self) -> None:
        if not (line := _FIRST_LINE.match(bytes(self._waiting[:_LONGEST_FIRST_LINE]))):
            raise refusal("this is not a backup, which begins with the words `shoal backup`")
        if (version := int(line[1])) > FORMAT:
            raise refusal(
                f"the backup has format {version}, and this shoal reads {FORMAT}: upgrade it"
            )
        self._checksum = self._take(line.end())

    def _next_payload(self) -> bytes | None:
        length = int.from_bytes(self._waiting[:LENGTH_BYTES])
        if self._ended or length > MAX_PART_BYTES:
            raise self._damage()
        if len(self._waiting) < (end := LENGTH_BYTES + length) + CHECKSUM_BYTES:
            return None
        payload = bytes(self._waiting[LENGTH_BYTES:end])
        self._checksum = hashlib.sha256(self._checksum + payload).digest()
        if not self._waiting.startswith(self._checksum, end):
            raise self._damage()
        self._take(end + CHECKSUM_BYTES)
        return payload

    def _decode(self, payload: bytes) -> Part:
        try:
            part: Part = _decode_part(payload)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise refusal(f"the backup has a malformed part: {error}"[:400]) from None
        if isinstance(part, Header) == bool(self.header):
            raise refusal("a backup has one header, as its first part")
        if isinstance(part, Header):
            self.header = part
        self._ended = isinstance(part, End)
        return part

    def _take(self, size: int) -> bytes:
        taken = bytes(self._waiting[:size])
        del self._waiting[:size]
        self._offset += size
        return taken

    def _damage(self) -> ShoalError:
        return refusal(f"the backup is damaged after byte {self._offset:,}: use another copy of it")
