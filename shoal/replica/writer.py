"""The leader's calls: run them in order, log their outcomes, and answer once those commit."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from math import inf

from shoal.chains import CADENCE, Chain
from shoal.errors import Failure, ShoalError
from shoal.jobs import Answer, Call, Elsewhere, Job, pack
from shoal.mail import Post, Publish
from shoal.replica import outcomes, uploads
from shoal.replica.applog import AppLog
from shoal.replica.lane import Lane
from shoal.replica.log import Reign
from shoal.replica.turns import OWN_CALL, Home, Turn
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

OUTBOX_FULL = Failure(
    "OVERLOADED",
    "the app's outbox is full: see whether its messages are parked, or wait for a callee",
)

# An attempt ends with an answer, or with what it awaits, or with None if the reign ended first.
End = asyncio.Future[Answer | Outcome | None]
_Uncommitted = tuple[int, int, list[Write]]  # the last index, size and writes of some entries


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
        self._home, self._lane, self._app_log = home, lane, app_log
        self._queue: deque[tuple[Turn, End]] = deque()
        self._arrived = Signal()
        self._open: set[End] = set()
        self._uncommitted: deque[_Uncommitted] = deque()
        self._last_index = reign.first_index
        self._warm = False
        self._expiry: float | None = 0  # when an entity next expires; at first, unknown
        self._sweep: End | None = None
        self.tasks.start(self._work())

    def close(self) -> None:
        self.tasks.cancel()
        for end in list(self._open):
            self._resolve(end, None)

    def submit(self, turn: Turn) -> End:
        end = self._new_end()
        self._queue.append((turn, end))
        self._arrived.fire()
        return end

    def commit(self, record: Record, *, remember: bool = False) -> End:
        """Log a record that the host has made. It writes nothing that app code can read."""
        end = self._new_end()
        self._log([(end, record, remember)])
        return end

    def sweep(self) -> End | None:
        """If entities are due to expire, the run that deletes them. It goes before all others."""
        if self._expiry is not None and self._expiry <= time.time():
            self._expiry = None
            self._sweep = self.submit(own_turn("__expire"))
            self._queue.rotate()
        return self._sweep if self._sweep and not self._sweep.done() else None

    def _new_end(self) -> End:
        if self.reign.over:
            raise Elsewhere(ran=True)
        self._open.add(end := asyncio.get_running_loop().create_future())
        return end

    async def _work(self) -> None:
        while True:
            await self._make_room()
            self.sweep()
            if taken := self._take():
                ends, staged = await self._run(taken)
                # One at a time, so that no write to the disk holds up heartbeats.
                for writes in uploads.entries(staged, self._home.settings.max_entry_bytes):
                    await self.commit(Record(time.time(), b"null", writes, []))
                if self.reign.over:
                    return
                self._queue.extendleft(reversed(taken[len(ends) :]))
                self._log([(end, e, t.remember) for (t, end), e in zip(taken, ends, strict=False)])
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

    def _take(self) -> list[tuple[Turn, End]]:
        """The next turns. One with a recording, or a step of an upload, runs alone."""
        taken: list[tuple[Turn, End]] = []
        while self._queue and len(taken) < RUNS_AT_ONCE:
            if taken and (_alone(taken[0][0]) or _alone(self._queue[0][0])):
                break
            turn, end = self._queue.popleft()
            if answer := turn.late("the call waited too long behind others"):
                self._resolve(end, answer)
            else:
                taken.append((turn, end))
        return taken

    async def _run(
        self, taken: list[tuple[Turn, End]]
    ) -> tuple[list[Record | Outcome], list[Write]]:
        turns, began = [turn for turn, _ in taken], time.time()
        try:
            work = partial(self._run_on_top, turns, list(self._uncommitted), self.subscriptions)
            ends, staged, self._expiry = await self._lane.use(work)
        except ShoalError as error:  # the bundle did not load
            return [outcomes.failed(turn, error.failure, time.time()) for turn in turns], []
        if taken[0][1] is self._sweep and not ends[0].writes and (self._expiry or inf) <= began:
            self._expiry = time.time() + RETRY_SWEEP_S  # it failed, and would fail again at once
        return ends, staged

    def _run_on_top(
        self,
        turns: list[Turn],
        uncommitted: list[_Uncommitted],
        heard: outcomes.Subscriptions,
        program: Program,
        applied: Reader,
    ) -> tuple[list[Record | Outcome], list[Write], float | None]:
        """On the lane: the first turns' records or asks, what they staged, and the next expiry."""
        state: Layer[bytes] = Layer(applied)
        for index, _, writes in uncommitted:
            if index > applied.index:
                for write in writes:
                    state.put(*write)
        if turns[0].run.method in uploads.STEPS:  # it writes nothing that the guest caches
            ran = [uploads.step(turns[0].run, state, self._home.settings)]
        else:
            recording = turns[0].recording
            warm, self._warm = self._warm and not recording, not recording
            seen = recording.over(state) if recording else state
            ran = program.run([t.run for t in turns], seen, warm=warm, latest=state)
        ends: list[Record | Outcome] = []
        staged: list[Write] = []
        now, limit = time.time(), self._home.settings.max_outbox
        for turn, outcome in zip(turns, ran, strict=False):
            self._app_log.add(turn.run.method, outcome.log)
            if outcome.asks:
                ends.append(outcome)
                continue
            record = outcomes.record(self._home.name, turn, outcome, state, heard, now)
            posts = any(isinstance(change, Post | Publish) for change in record.mail)
            # A full outbox stops clients, but not the messages that would empty it.
            if posts and turn.job.source in ("client", "route") and len(applied.outbox) >= limit:
                record = outcomes.failed(turn, OUTBOX_FULL, now)
            ends.append(record)
            if record.failure and outcome.writes:
                self._warm = False  # the later runs, and the guest's cache, saw those writes
                break
            staged += outcome.staged
            for write in record.writes:
                state.put(*write)
        return ends, staged, program.next_expiry(state)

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


def _alone(turn: Turn) -> bool:
    return turn.recording is not None or turn.run.method in uploads.STEPS
