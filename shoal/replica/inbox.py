"""The callee's end of another app's outbox."""

import asyncio
from collections.abc import Callable

from shoal.errors import Failure
from shoal.jobs import PENDING, Answer, Job, pack
from shoal.replica.once import Begun, finish
from shoal.replica.turns import Turn

# A message that awaits holds up those behind it for no longer than this.
HOLD_S = 0.05
TOO_LARGE = Answer(0, failure=Failure("TOO_LARGE", "the result is too large for a handler"))

Admitted = list[Turn | Answer]


async def take(
    job: Job, turns: Admitted, begin: Callable[[Admitted], list[Begun]], max_bytes: int
) -> list[Answer]:
    """The answers to a page of messages. One that gets PENDING is sent again alone."""
    awaiting = {n: t for n, t in enumerate(turns) if isinstance(t, Turn) and t.method.awaits}
    if job.patient:
        awaiting.clear()
    # The second sending would join a call that is running, but would run a view once more.
    begun = begin(
        [PENDING if n in awaiting and awaiting[n].is_view else t for n, t in enumerate(turns)]
    )
    running = {n: each for n in awaiting if isinstance(each := begun[n], asyncio.Future)}
    if running:
        await asyncio.wait(running.values(), timeout=HOLD_S)
    answers, room = [], max_bytes
    for n, call in enumerate(job.calls):
        answer = PENDING if n in running and not running[n].done() else await finish(begun[n])
        result = answer.result if call.delivery and call.delivery.wants_result else b"null"
        # An attempt that never ran has left no answer under its ticket, so another still may.
        never_ran = answer.failure and not answer.index and answer.failure.code == "TIMEOUT"
        if len(result) > max_bytes:  # only a view's can be
            answers.append(TOO_LARGE)
        elif never_ran or room < 0:
            answers.append(PENDING)
        else:
            answers.append(Answer(answer.index, result, [], answer.failure))
            room -= len(pack(answers[-1]))
    return answers
