"""Views: runs against the applied state, whose writes are dropped."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from shoal.errors import ShoalError
from shoal.jobs import Answer, Call, Job
from shoal.replica.applog import AppLog
from shoal.replica.lane import Lane
from shoal.runs import Hit, Outcome, Query, Run
from shoal.sandbox import Program
from shoal.store import Reader
from shoal.waiting import Signal, Tasks

RUNS_AT_ONCE = 256

Search = Callable[[Program, Reader, Query], list[Hit]]


@dataclass(slots=True)
class _Turn:
    job: Job
    run: Run
    answer: asyncio.Future[Answer]


class Viewer:
    """A queue of views for one lane. All that wait enter the sandbox together."""

    def __init__(
        self, lane: Lane, search: Search, app_log: AppLog, stop: Callable[[BaseException], None]
    ) -> None:
        self.lane = lane
        self._search, self._app_log = search, app_log
        self._queue: deque[_Turn] = deque()
        self._arrived = Signal()
        self._index = -1  # of the state that the instance last saw
        self._tasks = Tasks(stop)
        self._tasks.start(self._work())

    async def close(self) -> None:
        self._tasks.cancel()
        await self.lane.close()

    def submit(self, job: Job, call: Call) -> asyncio.Future[Answer]:
        run = Run(call.method, call.args, job.caller, job.role)
        turn = _Turn(job, run, asyncio.get_running_loop().create_future())
        self._queue.append(turn)
        self._arrived.fire()
        return turn.answer

    async def _work(self) -> None:
        while True:
            await self._arrived.until(lambda: self._queue)
            if not (turns := self._take()):
                continue
            try:
                outcomes = await self.lane.use(partial(self._run, turns))
            except ShoalError as error:  # the bundle did not load
                outcomes = [Outcome(failure=error.failure)] * len(turns)
            self._queue.extendleft(reversed(turns[len(outcomes) :]))
            for turn, outcome in zip(turns, outcomes, strict=False):
                self._app_log.add(turn.run.method, outcome.log)
                if not turn.answer.done():
                    turn.answer.set_result(Answer(self._index, outcome.result, [], outcome.failure))

    def _take(self) -> list[_Turn]:
        turns: list[_Turn] = []
        now = time.time()
        while self._queue and len(turns) < RUNS_AT_ONCE:
            turn = self._queue.popleft()
            if turn.job.deadline >= now:
                turns.append(turn)
            elif not turn.answer.done():
                error = turn.job.not_run("the view waited too long behind others")
                turn.answer.set_result(Answer(0, failure=error.failure))
        return turns

    def _run(self, turns: list[_Turn], program: Program, state: Reader) -> list[Outcome]:
        warm, self._index = state.index == self._index, state.index
        runs = [turn.run for turn in turns]
        return program.run(runs, state, warm=warm, search=lambda q: self._search(program, state, q))
