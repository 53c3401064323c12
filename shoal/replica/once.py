"""A call takes effect once, however many attempts at it arrive."""

import asyncio
import time
from collections.abc import Awaitable

from shoal.errors import Failure
from shoal.jobs import Answer, Elsewhere, Job, Ticket, timeout
from shoal.replica.writer import Writer
from shoal.store import Reader

MISMATCH = Failure(
    "IDEMPOTENCY_MISMATCH",
    "this idempotency key was used for another method or other arguments: use a new key",
)

Name = tuple[str, int] | tuple[str, str]  # sender and number, or caller and key


class Once:
    """Repeats a committed answer, joins a run in flight, or hands the call to the writer."""

    def __init__(self, writer: Writer, reader: Reader) -> None:
        self.writer = writer
        self._reader = reader
        self._flying: dict[Name, tuple[str, asyncio.Future[Answer | None]]] = {}

    async def call(self, job: Job, positions: range) -> list[Answer]:
        """Run some of a job's calls, in order."""
        first = job.ticket
        assert first is not None
        floor, kept = self._reader.tickets(
            first.sender, first.number + positions[0], len(positions)
        )
        if first.number < floor:
            raise timeout("its sender has given up on this call")
        names: list[Name] = []
        try:
            begun = [
                kept.get(first.number + position) or self._begin(job, position, first, names)
                for position in positions
            ]
            answers = []
            for step in begun:
                answer = step if isinstance(step, Answer) else await step
                if answer is None:
                    raise Elsewhere(ran=True)
                answers.append(answer)
            return answers
        finally:
            for name in names:
                self._flying.pop(name, None)

    def _begin(
        self, job: Job, position: int, first: Ticket, names: list[Name]
    ) -> Answer | Awaitable[Answer | None]:
        call, ticket = (
            job.calls[position],
            Ticket(first.sender, first.number + position, first.floor),
        )
        own: list[Name] = [(ticket.sender, ticket.number)]
        if call.key:
            own.append((job.caller or "", call.key))
            if committed := self._reader.keyed(job.caller or "", call.key, time.time()):
                return committed[1] if committed[0] == call.digest else Answer(0, failure=MISMATCH)
        for name in own:
            if (flying := self._flying.get(name)) and not flying[1].done():
                if flying[0] != call.digest:
                    return Answer(0, failure=MISMATCH)
                return (
                    asyncio.ensure_future(self._rejoin(flying[1], job, position))
                    if job.resent
                    else flying[1]
                )
        # The answer to a resend is logged whatever it is, or an attempt that was held up could
        # still commit after it. So is each in a batch, or a resend would run it out of order.
        remember = job.resent or (job.ordered and position < len(job.calls) - 1)
        answer = self.writer.submit(job, call, ticket, remember=remember)
        for name in own:
            self._flying[name] = (call.digest, answer)
        names += own
        return answer

    async def _rejoin(
        self, flying: asyncio.Future[Answer | None], job: Job, position: int
    ) -> Answer | None:
        """Wait for another attempt, then find its answer in the store, or make one that is kept."""
        if await flying is None:
            return None
        return (await self.call(job, range(position, position + 1)))[0]
