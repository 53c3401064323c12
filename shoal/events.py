"""Positions in an app's event ring, and pages of it."""

import re

from msgspec import Struct

from shoal.errors import ShoalError
from shoal.runs import Event

# A position is an event's index and seq in one integer, which sorts as the pair does.
SEQ_BITS = 20
MAX_INDEX = 2 ** (63 - SEQ_BITS) - 1


def position(index: int, seq: int = 0) -> int:
    return (index << SEQ_BITS) + seq


def split(position: int) -> tuple[int, int]:
    return divmod(position, 1 << SEQ_BITS)


def event_id(position: int) -> str:
    return "{}:{}".format(*split(position))


def ring_ends(oldest: int, newest: int) -> dict[str, str | None]:
    """Their ids. No event has position 0, so that stands for none."""
    ends = {"oldest": oldest, "newest": newest}
    return {name: event_id(at) if at else None for name, at in ends.items()}


def parse_event_id(text: str) -> int:
    if not (match := re.fullmatch(r"([0-9]{1,12}):([0-9]{1,6})", text)):
        raise ShoalError("BAD_REQUEST", "Last-Event-ID must be an event's id, such as 12:0")
    return position(int(match[1]), int(match[2]))


def reaches(audience: list[str] | None, caller: str | None) -> bool:
    return audience is None or caller in audience


class Page(Struct):
    """The next events after some position."""

    events: list[tuple[int, Event]]
    gap: bool  # the ring has dropped events between that position and the first of these
