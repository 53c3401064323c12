"""The subjects whose tokens an app has revoked. They lie in the app's own state.

Each revocation gives its subject a higher stamp, and a token holds the stamp that its subject had
when it was issued. So no clock decides whether a token came before a revocation or after it.
"""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from shoal import values
from shoal.runs import State, Write
from shoal.sdk.layer import Layer

STAMPS = "!revoked"  # a subject's stamp, and its serial in the journal
JOURNAL = "!revocations"  # the same by serial, which is the time in microseconds, and only grows
FLOOR = "!revocations-floor"  # the serial of the last one that had to make room
PAGE_ROWS = 4096


class Page(Struct, array_like=True):
    rows: list[tuple[int, str, int]]  # serial, subject and stamp
    floor: int  # tokens that were issued up to this time are void


def stamp(state: State, subject: str, now: float, revokes: int) -> int:
    """A subject's stamp after a run that began at `now` has revoked it so many times."""
    row = state.get(STAMPS, subject)
    last: int = values.decode(row)[0] if row else 0
    # The time keeps a stamp growing even after its row has gone.
    return max(last, microseconds(now)) + revokes if revokes else last


def revoke(
    state: State, subjects: Iterable[str], began: float, now: float, limit: int
) -> list[Write]:
    """The writes that revoke them. In a full table the oldest goes, with all tokens before it."""
    layer: Layer[bytes] = Layer(state)
    newest = layer.scan(JOURNAL, "", None, 1, True)
    serial, count = max(int(newest[0][0]) if newest else 0, microseconds(now)), state.count(STAMPS)
    for subject in subjects:
        serial, new = serial + 1, stamp(layer, subject, began, 1)
        if earlier := layer.get(STAMPS, subject):
            layer.put(JOURNAL, _key(values.decode(earlier)[1]), None)
        elif count < limit:
            count += 1
        else:
            ((key, oldest),) = layer.scan(JOURNAL, "", None, 1, False)
            layer.put(JOURNAL, key, None)
            layer.put(STAMPS, values.decode(oldest)[0], None)
            layer.put(FLOOR, "", values.encode(int(key)))
        layer.put(STAMPS, subject, values.encode((new, serial)))
        layer.put(JOURNAL, _key(serial), values.encode((subject, new)))
    return [(space, *row) for space, rows in layer.writes.items() for row in rows.items()]


def page(state: State, after: int) -> Page:
    """The next revocations after a serial."""
    rows = state.scan(JOURNAL, _key(after + 1), None, PAGE_ROWS, False)
    listed: list[Any] = [(int(key), *values.decode(row)) for key, row in rows]
    return Page(listed, int(state.get(FLOOR, "") or 0))


def microseconds(seconds: float) -> int:
    return int(seconds * 1_000_000)


def _key(serial: int) -> str:
    return f"{serial:017}"
