"""The leader's calls: run them in order, log their outcomes, and answer once those commit."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from math import inf

from shoal.chains import CADENCE, Chain
from shoal.errors import ShoalError
from shoal.fair import FairQueue
from shoal.jobs import Answer, Call, Elsewhere, Job, pack
from shoal.replica import outcomes, uploads
from shoal.replica.applog import AppLog
from shoal.replica.lane import Lane
from shoal.replica.reign import Reign
from shoal.replica.runner import Ran, Runner, Uncommitted, runs_alone
from shoal.replica.turns import OWN_CALL, Home, Turn
from shoal.runs import Outcome, Run, Write
from shoal.store import Record
from shoal.waiting import Signal, Tasks

RUNS_AT_ONCE = 256
RETRY_SWEEP_S = 0.1
# The leader runs this far ahead of its followers, and no further.
MAX_UNCOMMITTED = 2048
MAX_UNCOMMITTED_BYTES = 8 * 1024 * 1024

# An attempt ends with an answer, or with what it awaits, or with None if the reign ended first.
End = asyncio.Future[Answer | Outcome | None]


def own_turn(method: str) -> Turn:
    """A turn that the leader takes by its own clock."""
    job = Job("call", [Call(method)], Chain(trail=CADENCE), "shoal", deadline=inf)
    return Turn(job, job.calls[0], OWN_CALL, Run(method, b"{}", trail=CADENCE))


class Writer:
    """It lasts for one reign, so uncommitted outcomes go when the leader steps down."""

    def __init__(
        self,
        home: Home,
        reign: Reign,
        lane: Lane,
        app_log: AppLog,
        stop: Callable[[BaseException], None],
    ) -> None:
        self.reign = reign
        self.subscriptions: outcomes.Subscriptions = {}  # the lane reads it: never change it
        self.mailed = Signal()  # an entry with mail has been applied
        self.tasks = Tasks(lambda error: None if isinstance(error, Elsewhere) else stop(error))
        self.lane, self.app_log = lane, app_log
        self._home, self._runner = home, Runner(home, app_log)
        self._queue: FairQueue[tuple[Turn, End]] = FairQueue()
        self._running = asyncio.Lock()
        self._arrived = Signal()
        self._open: set[End] = set()
        self._uncommitted: deque[Uncommitted] = deque()
        self._last_index = reign.first_index
        self.expiry: float | None = 0  # when an entity next expires; at first, unknown
        self._sweep: End | None = None
        self._swept_from = 0.0  # the expiry for which it was started
        self.tasks.start(self._work())

    def close(self) -> None:
        self.tasks.cancel()
        for end in list(self._open):
            self._resolve(end, None)

    def submit(self, turn: Turn) -> End:
        end = self._new_end()
        self._queue.add(turn.job.party, (turn, end))
        self._arrived.fire()
        return end

    def commit(self, record: Record, *, remember: bool = False) -> End:
        """Log a record that the host has made. It writes nothing that app code can read."""
        end = self._new_end()
        self._log([(end, record, remember)])
        self._arrived.fire()  # or the writes would be held in memory until the next run
        return end

    def sweep(self, due_by: float) -> End | None:
        """If entities are due to expire, the run that deletes them. It goes before all others."""
        if self._sweep and not self._sweep.done():
            return self._sweep if self._swept_from <= due_by else None
        if self.expiry is None or self.expiry > due_by:
            return None
        self._sweep, self._swept_from = self._new_end(), self.expiry
        self._queue.put_first("~expiry", (own_turn("__expire"), self._sweep))
        self._arrived.fire()
        return self._sweep

    def paused(self) -> asyncio.Lock:
        """While it is held, no run is on the lane, and all that were have been logged."""
        return self._running

    def _new_end(self) -> End:
        if self.reign.over:
            raise Elsewhere(ran=True)
        self._open.add(end := asyncio.get_running_loop().create_future())
        return end

    async def _work(self) -> None:
        while True:
            await self._make_room()
            async with self._running:
                self.sweep(time.time())
                if taken := self._take():
                    await self._run(taken)
            if not (taken or self._queue):
                await self._idle()

    async def _idle(self) -> None:
        if self._sweep and not self._sweep.done():
            self._sweep.add_done_callback(lambda _: self._arrived.fire())
            await self._arrived.wait()
        else:
            await self._arrived.wait(None if self.expiry is None else self.expiry - time.time())

    async def _make_room(self) -> None:
        await self.reign.steady()
        self._forget_applied()
        while self._uncommitted and (
            self._last_index - self.reign.applied > MAX_UNCOMMITTED
            or sum(size for _, size, _ in self._uncommitted) > MAX_UNCOMMITTED_BYTES
        ):
            await self.reign.reach(self._uncommitted[0][0])
            self._forget_applied()

    def _forget_applied(self) -> None:
        while self._uncommitted and self._uncommitted[0][0] <= self.reign.applied:
            self._uncommitted.popleft()

    def _take(self) -> list[tuple[Turn, End]]:
        taken: list[tuple[Turn, End]] = []
        while self._queue and len(taken) < RUNS_AT_ONCE:
            turn, end = self._queue.take()
            if answer := turn.late("the call waited too long behind others"):
                self._resolve(end, answer)
            elif taken and (runs_alone(taken[0][0]) or runs_alone(turn)):
                self._queue.put_first(turn.job.party, (turn, end))
                break
            else:
                taken.append((turn, end))
        return taken

    async def _run(self, taken: list[tuple[Turn, End]]) -> None:
        turns, began = [turn for turn, _ in taken], time.time()
        work = partial(self._runner.run, turns, list(self._uncommitted), self.subscriptions)
        try:
            ran = await self.lane.use(work)
        except ShoalError as error:  # the bundle did not load
            ran = Ran([outcomes.failed(turn, error.failure, began) for turn in turns])
        # One at a time, so that no write to the disk holds up heartbeats.
        for writes in uploads.entries(ran.staged, self._home.settings.max_entry_bytes):
            await self.commit(Record(time.time(), b"null", writes, []))
        if self.reign.over:
            raise Elsewhere(ran=True)
        self.expiry = ran.next_expiry
        overdue = self.expiry is not None and self.expiry <= began
        if taken[0][1] is self._sweep and not ran.ends[0].writes and overdue:
            self.expiry = time.time() + RETRY_SWEEP_S  # it failed, and would fail again at once
        for left in reversed(taken[len(ran.ends) :]):
            self._queue.put_back(left[0].job.party, left)
        self._log([(end, e, t.remember) for (t, end), e in zip(taken, ran.ends, strict=False)])

    def _log(self, ended: list[tuple[End, Record | Outcome, bool]]) -> None:
        entries: list[bytes] = []
        writes: list[Write] = []
        answers: list[tuple[End, Answer]] = []
        paused: list[tuple[End, Outcome]] = []
        mailed = False
        # The log may have added entries of its own, such as a change of members.
        first = self.reign.last_index
        for end, record, remember in ended:
            if isinstance(record, Outcome):
                paused.append((end, record))
                continue
            if record.writes or record.events or record.mail or record.key or remember:
                entries.append(pack(record))
                writes += record.writes
                mailed |= bool(record.mail)
                self._last_index = first + len(entries)
            answers.append((end, record.answer(self._last_index)))
        if entries:
            self.reign.propose(entries)
            self._forget_applied()  # the host may commit many records with no run between them
            self._uncommitted.append((self._last_index, sum(map(len, entries)), writes))
        if answers:
            confirm = len(entries) < len(answers)
            self.tasks.start(self._give(answers, self._last_index, confirm=confirm, mailed=mailed))
        if paused:
            self.tasks.start(self._give(paused, self._last_index))

    async def _give(
        self,
        ends: list[tuple[End, Answer]] | list[tuple[End, Outcome]],
        index: int,
        *,
        confirm: bool = False,
        mailed: bool = False,
    ) -> None:
        """Nothing leaves before all that its run read has committed."""
        # An answer with no entry has nothing to show that this replica still led when it ran.
        if confirm:
            await self.reign.confirm()
        await self.reign.reach(index)
        for end, value in ends:
            self._resolve(end, value)
        if mailed:
            self.mailed.fire()

    def _resolve(self, end: End, value: Answer | Outcome | None) -> None:
        self._open.discard(end)
        if not end.done():
            end.set_result(value)
