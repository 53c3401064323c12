"""The writer's work on its lane: runs on top of the outcomes that have yet to commit."""

import time
from dataclasses import dataclass, field

from shoal.errors import Failure
from shoal.mail import Post, Publish
from shoal.replica import outcomes
from shoal.replica.applog import AppLog
from shoal.replica.steps import STEPS
from shoal.replica.turns import Home, Turn
from shoal.runs import Outcome, Write
from shoal.sandbox import Program
from shoal.sdk.layer import Layer
from shoal.store import Reader, Record

OUTBOX_FULL = Failure(
    "OVERLOADED",
    "the app's outbox is full: see whether its messages are parked, or wait for a callee",
)

Uncommitted = tuple[int, int, list[Write]]  # the last index, size and writes of some entries


@dataclass(slots=True)
class Ran:
    """The ends of the first turns: each a record, or the outcome of an attempt that awaits."""

    ends: list[Record | Outcome] = field(default_factory=list)
    staged: list[Write] = field(default_factory=list)  # to be logged before the records
    next_expiry: float | None = None


def runs_alone(turn: Turn) -> bool:
    return turn.recording is not None or turn.run.method in STEPS


class Runner:
    def __init__(self, home: Home, app_log: AppLog) -> None:
        self._home, self._app_log = home, app_log
        self._warm = False  # whether the guest's cache is true of the state

    def run(
        self,
        turns: list[Turn],
        uncommitted: list[Uncommitted],
        heard: outcomes.Subscriptions,
        program: Program,
        applied: Reader,
    ) -> Ran:
        state: Layer[bytes] = Layer(applied)
        for index, _, writes in uncommitted:
            if index > applied.index:
                for write in writes:
                    state.put(*write)
        ran, now = Ran(), time.time()
        for turn, outcome in zip(turns, self._outcomes(turns, program, state), strict=False):
            self._app_log.add(turn.run.method, outcome.log)
            if outcome.asks:
                ran.ends.append(outcome)
                continue
            record = outcomes.record(self._home, turn, outcome, state, heard, now)
            if record.mail and self._overfills(turn, record, applied):
                record = outcomes.failed(turn, OUTBOX_FULL, now)
            ran.ends.append(record)
            if record.failure and outcome.writes:
                self._warm = False  # the later runs, and the guest's cache, saw those writes
                break
            ran.staged += outcome.staged
            for write in record.writes:
                state.put(*write)
        ran.next_expiry = program.next_expiry(state)
        return ran

    def _outcomes(self, turns: list[Turn], program: Program, state: Layer[bytes]) -> list[Outcome]:
        if step := STEPS.get(turns[0].run.method):  # it writes nothing that the guest caches
            return [step(turns[0].run, state, self._home.settings)]
        recording = turns[0].recording
        warm, self._warm = self._warm and not recording, not recording
        seen = recording.over(state) if recording else state
        return program.run([turn.run for turn in turns], seen, warm=warm, latest=state)

    def _overfills(self, turn: Turn, record: Record, applied: Reader) -> bool:
        """Messages get twice the room of other calls, since they may be what empties the outbox."""
        limit = self._home.settings.max_outbox * (2 if turn.job.kind == "mail" else 1)
        posts = any(isinstance(change, Post | Publish) for change in record.mail)
        return posts and turn.job.source != "shoal" and len(applied.outbox) >= limit
