"""What of a replica's state goes into a backup."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from msgspec.structs import replace

from shoal import backups, blobs, values
from shoal.backups import Header, Kept, Letter, Part
from shoal.jobs import pack
from shoal.mail import Message
from shoal.replica import code, timers
from shoal.store import Reader

# The host's other spaces hold secrets, work in progress, or what is true of one incarnation only.
HOST_SPACES = (blobs.CHUNKS, blobs.BLOBS, blobs.DUE, timers.SPACE)
# For a guess at the size: what a row adds to its key and value, and a usual answer or message.
ROW_BYTES = 5
ITEM_BYTES = 200
SCAN_ROWS = 16  # few, as each may take a mebibyte

T = TypeVar("T")


def describe(state: Reader, app: Header) -> Header:
    size = sum(size + keys * ROW_BYTES for _, keys, size in state.sizes())
    size += (state.count_keyed() + len(state.outbox)) * ITEM_BYTES
    return replace(app, index=state.index, time=time.time(), size=size)


def parts(state: Reader, header: Header) -> Iterator[Part]:
    yield header
    bundle = code.bundle(state)
    for start in range(0, len(bundle), backups.PART_BYTES):
        yield backups.Bundle(bundle[start : start + backups.PART_BYTES])
    for space, _, _ in state.sizes():
        if space in HOST_SPACES or not space.startswith("!"):
            for rows in _pages(_rows(state, space), lambda row: len(row[0]) + len(row[1])):
                yield backups.Rows(space, rows)
    yield from map(backups.Answers, _pages(_kept(state, header.time), _packed_size))
    letters = (_letter(*row) for row in state.outbox.everything())
    yield from map(backups.Letters, _pages(letters, _packed_size))
    yield backups.End()


def _rows(state: Reader, space: str) -> Iterator[tuple[str, bytes]]:
    start = ""
    while rows := state.scan(space, start, None, SCAN_ROWS, False):
        yield from rows
        start = rows[-1][0] + "\0"


def _kept(state: Reader, now: float) -> Iterator[Kept]:
    for caller, key, digest, kept_at, answer in state.all_keyed(now):
        if not answer.failure:  # a call that failed may be tried again under its key
            yield Kept(caller, key, digest, kept_at, answer.result, answer.events)


def _letter(due: float | None, name: str | None, message: Message) -> Letter:
    return Letter(
        endpoint=f"{message.app}.{message.method}",
        args=message.args,
        due=due,
        trail=list(message.chain.trail),
        caller=message.chain.caller,
        readonly=message.chain.readonly,
        may_search=message.chain.may_search,
        is_event=message.subscriber is not None,
        name=name,
        on_success=message.on_success,
        on_failure=message.on_failure,
        retry=message.retry_s,
        expires=message.expires,
        attempts=message.attempts,
        error=values.encode(message.failure.as_json()) if message.failure else None,
    )


def _packed_size(item: Kept | Letter) -> int:
    return len(pack(item))


def _pages(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    page: list[T] = []
    size = 0
    for item in items:
        size += (more := size_of(item))
        if page and (size > backups.PART_BYTES or len(page) == backups.PART_ITEMS):
            yield page
            page, size = [], more
        page.append(item)
    if page:
        yield page
