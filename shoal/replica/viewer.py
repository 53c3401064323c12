"""Views: runs against the applied state, whose writes are dropped."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from itertools import takewhile

from shoal.errors import ShoalError
from shoal.fair import FairQueue
from shoal.replica.applog import AppLog
from shoal.replica.lane import Lane
from shoal.replica.reads import Reads
from shoal.replica.turns import Turn
from shoal.runs import Hit, Outcome, Query, Run
from shoal.sandbox import Program
from shoal.sdk.guest import SLICE_SECONDS
from shoal.store import Reader
from shoal.waiting import Signal, Tasks

RUNS_AT_ONCE = 256

Search = Callable[[Program, Reader, Query], list[Hit]]
Seen = asyncio.Future[tuple[int, Outcome]]  # with the index of the state that the run read


class Viewer:
    """A queue of views for one lane. All that wait enter the sandbox together."""

    def __init__(
        self, lane: Lane, search: Search, app_log: AppLog, stop: Callable[[BaseException], None]
    ) -> None:
        self.lane = lane
        self._search, self._app_log = search, app_log
        self._queue: FairQueue[tuple[Turn, Seen]] = FairQueue()
        self._arrived = Signal()
        self._index = -1  # of the state that the instance last saw
        self._tasks = Tasks(stop)
        self._tasks.start(self._work())

    async def close(self) -> None:
        self._tasks.cancel()
        await self.lane.close()

    def submit(self, turn: Turn) -> Seen:
        seen: Seen = asyncio.get_running_loop().create_future()
        self._queue.add(turn.job.party, (turn, seen))
        self._arrived.fire()
        return seen

    async def _work(self) -> None:
        while True:
            await self._arrived.until(lambda: self._queue)
            if not (taken := self._take()):
                continue
            try:
                outcomes = await self.lane.use(partial(self._run, [turn for turn, _ in taken]))
            except ShoalError as error:  # the bundle did not load
                outcomes = [Outcome(failure=error.failure)] * len(taken)
            for left in reversed(taken[len(outcomes) :]):
                self._queue.put_back(left[0].job.party, left)
            for (turn, seen), outcome in zip(taken, outcomes, strict=False):
                self._app_log.add(turn.run.method, outcome.log)
                if not seen.done():
                    seen.set_result((self._index, outcome))

    def _take(self) -> list[tuple[Turn, Seen]]:
        taken: list[tuple[Turn, Seen]] = []
        while self._queue and len(taken) < RUNS_AT_ONCE:
            turn, seen = self._queue.take()
            if not (late := turn.late("the view waited too long behind others")):
                taken.append((turn, seen))
            elif not seen.done():
                seen.set_result((0, Outcome(failure=late.failure)))
        return taken

    def _run(self, turns: list[Turn], program: Program, state: Reader) -> list[Outcome]:
        outcomes: list[Outcome] = []
        until = time.monotonic() + SLICE_SECONDS
        while not outcomes or (len(outcomes) < len(turns) and time.monotonic() < until):
            warm, self._index = state.index == self._index, state.index
            first = turns[len(outcomes)]
            if first.reads:
                outcomes.append(self._run_noting(first.run, first.reads, program, state))
            else:
                plain = takewhile(lambda turn: not turn.reads, turns[len(outcomes) :])
                search = partial(self._search, program, state)
                outcomes += program.run([t.run for t in plain], state, warm=warm, search=search)
        return outcomes

    def _run_noting(self, run: Run, reads: Reads, program: Program, state: Reader) -> Outcome:
        """It runs alone and with an empty cache, so the host sees all its reads and no other's."""

        def search(query: Query) -> list[Hit]:
            reads.note_whole(query.collection)
            return self._search(program, state, query)

        (outcome,) = program.run([run], reads.over(state), warm=False, search=search, latest=state)
        reads.partial |= outcome.timed or bool(run.steps)
        return outcome
