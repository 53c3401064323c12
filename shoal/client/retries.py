"""When a request is tried again, and what is true to say when it no longer is."""

import asyncio
import random
import time
from dataclasses import replace
from typing import Any, Literal

from shoal.client.nodes import Miss, Nodes, Request
from shoal.client.wire import exception
from shoal.errors import Failure, ShoalError

# After these, the request may have taken effect, or still may.
OPEN = {"TIMEOUT", "INTERNAL"}
PASSING = OPEN | {"UNAVAILABLE", "OVERLOADED", "TOO_MANY_STREAMS"}
# These stop an attempt at the gate or before it, so they say nothing about an earlier one.
TURNED_AWAY = {"UNAUTHENTICATED", "FORBIDDEN", "APP_NOT_FOUND", "UNTRUSTED"}

FIRST_PAUSE_S = 0.05
LONGEST_PAUSE_S = 1.0

Kind = Literal[
    "read",  # it changes nothing
    "resume",  # a read that waits for a cluster that is down, since it was up a moment ago
    "call",  # its body has a ticket, so it takes effect once however often it is sent
    "set",  # doing it twice is the same as doing it once
    "once",  # a second attempt would be refused because of the first
]


class Retries:
    def __init__(self, nodes: Nodes, retry_s: float) -> None:
        self.nodes = nodes
        self._retry_s = retry_s

    async def send(self, request: Request, kind: Kind = "read") -> Any:
        """The answer to a request, from whichever node gives one in time."""
        deadline = time.monotonic() + self._retry_s
        doubt: Failure | None = None  # why an attempt may have taken effect
        misses = refusals = strangers = 0
        while True:
            try:
                return await self.nodes.attempt(request)
            except Miss as miss:
                failure, wait_s = miss.failure, miss.retry_after_s
                misses, refusals = misses + 1, 0 if miss.connected else refusals + 1
                strangers = strangers + 1 if miss.stranger else 0

            count = len(self.nodes.addresses.urls)
            if 0 < strangers < count:
                continue
            if failure.code not in PASSING:
                if doubt and (strangers or failure.code in TURNED_AWAY):
                    raise _unknown(doubt, kind)
                raise exception(failure)
            if failure.code in OPEN and kind not in ("read", "resume"):
                if kind == "call" and not doubt:
                    request = _marked_resent(request)
                doubt = failure
                if kind == "once":
                    raise _unknown(doubt, kind)

            if refusals >= count and not (doubt or kind == "resume" or self.nodes.closed):
                others = ", nor to any other node" if count > 1 else ""
                raise ShoalError(
                    "UNAVAILABLE", f"{failure.message}{others}: is `shoal up` running?"
                )
            wait_s = max(wait_s, _pause_s(misses // count))
            if self.nodes.closed or time.monotonic() + wait_s >= deadline:
                raise _unknown(doubt, kind) if doubt else _not_done(failure)
            await asyncio.sleep(wait_s)


def _pause_s(rounds: int) -> float:
    """Each node is tried once without a pause. Later pauses vary, so that clients drift apart."""
    if not rounds:
        return 0
    return min(FIRST_PAUSE_S * rounds**2, LONGEST_PAUSE_S) * random.uniform(0.5, 1)


def _marked_resent(request: Request) -> Request:
    assert request.body
    return replace(request, body=b'{"resent":true,' + request.body[1:])


def _unknown(doubt: Failure, kind: Kind) -> ShoalError:
    if "may have committed" in doubt.message:
        return ShoalError("TIMEOUT", doubt.message, **doubt.details)
    advice = "retry only with the same idempotency key" if kind == "call" else "check first"
    return ShoalError("TIMEOUT", f"{doubt.message}; it may have taken effect, so {advice}")


def _not_done(failure: Failure) -> ShoalError:
    if failure.code == "TIMEOUT":  # of a read, which leaves nothing open
        return ShoalError("UNAVAILABLE", failure.message)
    return failure.error()
