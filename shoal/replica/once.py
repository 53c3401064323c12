"""A call takes effect once, however many attempts at it arrive."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from shoal.errors import Failure, ShoalError
from shoal.jobs import Answer, Elsewhere, timeout
from shoal.replica.turns import Turn
from shoal.store import Reader

MISMATCH = Failure(
    "IDEMPOTENCY_MISMATCH",
    "this idempotency key was used for another method or other arguments: use a new key",
)

SENDERS = 4096

Name = tuple[str, int] | tuple[str, str]  # sender and number, or owner and key
Begun = Answer | asyncio.Future[Any]  # the future gives an Answer, or None if the reign ended


async def finish(begun: Answer | Awaitable[Any]) -> Answer:
    answer = begun if isinstance(begun, Answer) else await begun
    if answer is None:
        raise Elsewhere(ran=True)
    return answer


class Once:
    """Repeats a committed answer, joins a run in flight, or starts one."""

    def __init__(self, reader: Reader, start: Callable[[Turn], Begun]) -> None:
        self._reader, self._start = reader, start
        self._flying: dict[Name, tuple[str, asyncio.Future[Any]]] = {}
        self._unused_from: dict[str, int] = {}  # by sender

    def begin(self, turns: list[Turn]) -> list[Begun]:
        """Queue some calls of one job, in order."""
        tickets = [turn.ticket for turn in turns if turn.ticket]
        kept = self._kept(tickets[0].sender, tickets[0].number, tickets[-1].number)
        return [
            kept.get(ticket.number) or self._begin(turn, (ticket.sender, ticket.number))
            for turn, ticket in zip(turns, tickets, strict=True)
        ]

    def _kept(self, sender: str, first: int, last: int) -> dict[int, Answer]:
        """Senders count upwards, so nearly every ticket is known to be new without a look."""
        if sender not in self._unused_from:
            # The store knows all that this does, once no call is in flight.
            if len(self._unused_from) >= SENDERS and not self._flying:
                self._unused_from.clear()
            if len(self._unused_from) >= SENDERS:
                return self._look_up(sender, first, last)
            self._unused_from[sender] = self._reader.first_unused_ticket(sender)
        unused_from = self._unused_from[sender]
        self._unused_from[sender] = max(unused_from, last + 1)
        return {} if first >= unused_from else self._look_up(sender, first, last)

    def _look_up(self, sender: str, first: int, last: int) -> dict[int, Answer]:
        floor, kept = self._reader.tickets(sender, first, last)
        if first < floor:
            raise timeout("its sender has given up on this call")
        return kept

    def _begin(self, turn: Turn, ticket: Name) -> Begun:
        job, call = turn.job, turn.call
        names = [ticket]
        if call.key:
            names.append((job.key_owner, call.key))
            if kept := self._reader.keyed(job.key_owner, call.key, time.time()):
                digest, answer = kept
                if not answer.failure:
                    return answer if digest == call.digest else Answer(0, failure=MISMATCH)
                if (same := turn.failure_key()) and same[2] == digest:
                    return answer
                turn.try_number = answer.index
        for name in names:
            if (flying := self._flying.get(name)) and not flying[1].done():
                if flying[0] != call.digest:
                    return Answer(0, failure=MISMATCH)
                return (
                    asyncio.ensure_future(self._rejoin(flying[1], turn))
                    if job.resent
                    else flying[1]
                )
        # The answer to a resend is logged whatever it is, or an attempt that was held up could
        # still commit after it. So is each in a batch, or a resend would run it out of order.
        turn.remember = job.resent or (job.ordered and call is not job.calls[-1])
        begun = self._start(turn)
        if not isinstance(begun, Answer):
            self._flying |= dict.fromkeys(names, (call.digest, begun))
            begun.add_done_callback(lambda done: self._land(names, done))
        return begun

    def _land(self, names: list[Name], done: asyncio.Future[Any]) -> None:
        for name in names:
            if name in self._flying and self._flying[name][1] is done:
                del self._flying[name]

    async def _rejoin(self, flying: asyncio.Future[Any], turn: Turn) -> Answer | None:
        """Wait for another attempt, then find its answer in the store, or make one that is kept."""
        try:
            await finish(flying)
            return await finish(self.begin([turn])[0])
        except Elsewhere:
            return None
        except ShoalError as error:
            return Answer(0, failure=error.failure)
