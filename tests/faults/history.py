"""A history of operations on one counter, and the check that it is linearizable.

The counter's events propose an order of the writes, so no search is needed. The check trusts
nothing about that order: it must explain every answer, and agree with the clients' clock.
"""

import math
from dataclasses import dataclass


@dataclass
class Operation:
    kind: str  # "write", "read", "refused" (it must have had no effect) or "open" (it may have)
    began: float
    ended: float
    tag: str | None = None
    value: int | None = None  # the count that it made or saw, if it was told


def check(history, order):
    """`order` has the tag of each write that took effect."""
    places = {tag: place for place, tag in enumerate(order, 1)}
    assert len(places) == len(order), "a call took effect twice"
    assert set(places) <= {op.tag for op in history}, "an effect has no call"
    line = []
    for op in history:
        if op.kind == "write":
            assert places.get(op.tag) == op.value, f"an answered call is lost or misplaced: {op}"
            line.append((op.value, op.ended, op))
        elif op.tag in places:
            assert op.kind == "open", f"a refused call took effect: {op}"
            line.append((places[op.tag], math.inf, op))
        elif op.value is not None:
            assert op.value <= len(order), f"a read saw what never was: {op}"
            line.append((op.value + 0.5, op.ended, op))
    last_begun = None
    for _, ended, op in sorted(line, key=lambda step: (step[0], step[2].began)):
        if last_begun is None or op.began > last_begun.began:
            last_begun = op
        assert ended >= last_begun.began, f"out of order: {op} ended before {last_begun} began"
