"""The leader's calls: run them in order, log their outcomes, and answer once those commit."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from shoal.errors import ShoalError
from shoal.jobs import Answer, Call, Elsewhere, Job, Ticket, pack
from shoal.replica import code
from shoal.replica.applog import AppLog
from shoal.replica.lane import Lane
from shoal.replica.log import Reign
from shoal.runs import Outcome, Run, Write
from shoal.sandbox import Program
from shoal.sdk.layer import Layer
from shoal.store import Reader, Record
from shoal.waiting import Signal, Tasks

RUNS_AT_ONCE = 256
RETRY_SWEEP_S = 0.1
# The leader runs this far ahead of its followers, and no further.
MAX_UNCOMMITTED = 2048
MAX_UNCOMMITTED_BYTES = 8 * 1024 * 1024


@dataclass(slots=True)
class Turn:
    """A call in the queue. Its answer is None if the reign ended first."""

    job: Job
    call: Call
    ticket: Ticket | None
    remember: bool  # log its answer even if it fails or changes nothing
    answer: asyncio.Future[Answer | None]


class Writer:
    """It lasts for one reign, so uncommitted outcomes go when the leader steps down."""

    def __init__(
        self, reign: Reign, lane: Lane, app_log: AppLog, stop: Callable[[BaseException], None]
    ) -> None:
        self.reign = reign
        self._lane, self._app_log = lane, app_log
        self._queue: deque[Turn] = deque()
        self._arrived = Signal()
        self._unanswered: set[asyncio.Future[Answer | None]] = set()
        self._uncommitted: deque[tuple[int, int, list[Write]]] = deque()  # index, bytes, writes
        self._last_index = reign.first_index
        self._warm = False
        self._expiry: float | None = 0  # when an entity next expires; at first, unknown
        self._sweep: asyncio.Future[Answer | None] | None = None
        self._tasks = Tasks(lambda error: None if isinstance(error, Elsewhere) else stop(error))
        self._tasks.start(self._work())

    def close(self) -> None:
        self._tasks.cancel()
        for answer in self._unanswered:
            if not answer.done():
                answer.set_result(None)

    def submit(
        self, job: Job, call: Call, ticket: Ticket | None = None, *, remember: bool = False
    ) -> asyncio.Future[Answer | None]:
        if self.reign.over:
            raise Elsewhere(ran=True)
        turn = Turn(job, call, ticket, remember, asyncio.get_running_loop().create_future())
        self._unanswered.add(turn.answer)
        self._queue.append(turn)
        self._arrived.fire()
        return turn.answer

    def sweep(self) -> asyncio.Future[Answer | None] | None:
        """If entities are due to expire, the run that deletes them. It goes before all others."""
        if self._expiry is not None and self._expiry <= time.time():
            self._expiry = None
            job = Job("call", [Call("__expire")], deadline=float("inf"))
            self._sweep = self.submit(job, job.calls[0])
            self._queue.rotate()
        return self._sweep if self._sweep and not self._sweep.done() else None

    async def _work(self) -> None:
        while True:
            await self._make_room()
            self.sweep()
            if turns := self._take():
                outcomes = await self._run(turns)
                if self.reign.over:
                    return
                self._queue.extendleft(reversed(turns[len(outcomes) :]))
                self._log(turns, outcomes)
            elif not self._queue:
                wait_s = None if self._expiry is None else self._expiry - time.time()
                await self._arrived.until(lambda: self._queue, wait_s)

    async def _make_room(self) -> None:
        while self._uncommitted:
            if self._uncommitted[0][0] <= self.reign.applied:
                self._uncommitted.popleft()
            elif (
                self._last_index - self.reign.applied > MAX_UNCOMMITTED
                or sum(size for _, size, _ in self._uncommitted) > MAX_UNCOMMITTED_BYTES
            ):
                await self.reign.reach(self._uncommitted[0][0])
            else:
                return

    def _take(self) -> list[Turn]:
        turns: list[Turn] = []
        now = time.time()
        while self._queue and len(turns) < RUNS_AT_ONCE:
            turn = self._queue.popleft()
            if turn.job.deadline < now:
                error = turn.job.not_run("the call waited too long behind others")
                self._resolve(turn, Answer(0, failure=error.failure))
            elif turn.call.method != "__stage":
                turns.append(turn)
            else:
                self._log([turn], [code.stage(turn.call.args)])
        return turns

    async def _run(self, turns: list[Turn]) -> list[Outcome]:
        runs = [Run(t.call.method, t.call.args, t.job.caller, t.job.role) for t in turns]
        try:
            outcomes, self._expiry = await self._lane.use(
                partial(_run_on_top, runs, list(self._uncommitted), self._warm)
            )
        except ShoalError as error:  # the bundle did not load
            return [Outcome(failure=error.failure)] * len(turns)
        self._warm = True
        if self._expiry and turns[0].answer is self._sweep and not outcomes[0].writes:
            self._expiry = max(self._expiry, time.time() + RETRY_SWEEP_S)
        return outcomes

    def _log(self, turns: list[Turn], outcomes: list[Outcome]) -> None:
        now = time.time()
        entries: list[bytes] = []
        answers: list[tuple[Turn, Answer]] = []
        for turn, outcome in zip(turns, outcomes, strict=False):
            self._app_log.add(turn.call.method, outcome.log)
            record = _record(turn, outcome, now)
            if record.writes or record.events or record.key or turn.remember:
                entries.append(pack(record))
                self._last_index += 1
            answers.append((turn, record.answer(self._last_index)))
        if entries:
            # The log may hold entries of its own, such as a change of members, in between.
            skipped = self.reign.propose(entries) - self._last_index
            self._last_index += skipped
            for _, answer in answers:
                answer.index += skipped
            writes = [write for outcome in outcomes for write in outcome.writes]
            self._uncommitted.append((self._last_index, sum(map(len, entries)), writes))
        self._tasks.start(self._answer(answers, all_logged=len(entries) == len(answers)))

    async def _answer(self, answers: list[tuple[Turn, Answer]], *, all_logged: bool) -> None:
        # An answer with no entry has nothing to show that this replica still led when it ran.
        if not all_logged:
            await self.reign.confirm()
        await self.reign.reach(answers[-1][1].index)
        for turn, answer in answers:
            self._resolve(turn, answer)

    def _resolve(self, turn: Turn, answer: Answer) -> None:
        self._unanswered.discard(turn.answer)
        if not turn.answer.done():
            turn.answer.set_result(answer)


def _run_on_top(
    runs: list[Run],
    uncommitted: list[tuple[int, int, list[Write]]],
    warm: bool,
    program: Program,
    applied: Reader,
) -> tuple[list[Outcome], float | None]:
    state: Layer[bytes] = Layer(applied)
    for index, _, writes in uncommitted:
        if index > applied.index:
            for write in writes:
                state.put(*write)
    outcomes = program.run(runs, state, warm=warm)
    for outcome in outcomes:
        for write in outcome.writes:
            state.put(*write)
    return outcomes, program.next_expiry(state)


def _record(turn: Turn, outcome: Outcome, now: float) -> Record:
    call = turn.call
    # A call that failed may be tried again under its key.
    key = (
        (turn.job.caller or "", call.key, call.digest) if call.key and not outcome.failure else None
    )
    return Record(
        now, outcome.result, outcome.writes, outcome.events, turn.ticket, key, outcome.failure
    )
