"""All that a replica does only while it leads. It lasts for one reign."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from math import inf

import msgspec

from shoal import blobs, values
from shoal.abi import Abi, Method
from shoal.errors import Failure, ShoalError
from shoal.jobs import Answer, Elsewhere, timeout
from shoal.mail import Drop, Mail, Post, Replay, Subscribing
from shoal.replica import code, outcomes, replay, timers, uploads
from shoal.replica.challenges import CONFIRM_REQUIRED, Challenges
from shoal.replica.courier import Courier
from shoal.replica.locks import Locks
from shoal.replica.neighbours import Neighbours
from shoal.replica.once import Begun, Once, finish
from shoal.replica.recording import Recording
from shoal.replica.runner import OUTBOX_FULL
from shoal.replica.sleep import Sleep
from shoal.replica.steps import STEPS
from shoal.replica.subscribers import Subscribers
from shoal.replica.turns import Home, Turn
from shoal.replica.upgrades import Upgrades
from shoal.replica.writer import End, Writer, own_turn
from shoal.runs import Outcome
from shoal.store import Reader, Record
from shoal.store.records import unpack_record

# A deploy's first row. Until the deploy ends, a group that has lost all its stores is founded anew.
BEGUN = "!begun"
STORE_LOST = Failure("UNAVAILABLE", "the app's store was lost while it was being filled")


class Leader:
    def __init__(
        self,
        home: Home,
        writer: Writer,
        reader: Reader,
        neighbours: Neighbours,
        methods: Callable[[], Awaitable[dict[str, Method]]],
    ) -> None:
        self.writer, self.locks = writer, Locks()
        self.once = Once(reader, self._start)
        self._home, self._reader, self._neighbours = home, reader, neighbours
        self._challenges = Challenges(reader)
        self._subscribers = Subscribers(writer, reader)
        writer.tasks.start(Courier(home, writer, reader, neighbours, self._subscribers).work())
        writer.tasks.start(self._subscribers.forget_deleted(neighbours.directory))
        self._timers = timers.Timers(home, writer, reader, methods)
        self.upgrades = Upgrades(home, writer, reader, neighbours)
        self.sleep = Sleep(writer, reader, self._next_due, neighbours.stay_awake)
        writer.tasks.start(self._timers.work())
        writer.tasks.start(uploads.collect(reader, self._sweep_blobs, home.settings))

    async def prepare_view(self) -> Callable[[], Awaitable[None]]:
        """A view that runs after this sees every answered write, and nothing expired.

        That is certain only once the result has been awaited, so nothing may leave before.
        """
        arrived, reign = time.time(), self.writer.reign
        while sweep := self.writer.sweep(arrived):
            await asyncio.shield(sweep)
        return partial(reign.outlast, await reign.ask())

    async def look_at_clock(self) -> float:
        """Start whatever is due, after the clock was moved. Returns when something next is."""
        self.writer.mailed.fire()
        confirm = await self.prepare_view()
        await confirm()
        if (blobs.next_due(self._reader) or inf) <= time.time():
            await self._sweep_blobs()
        return self._next_due()

    def _next_due(self) -> float:
        """When the app will next do something unasked."""
        if self.upgrades.aftermath.pending:
            return 0
        times = (self._timers.next_due(), self.writer.expiry, blobs.next_due(self._reader))
        return min((at for at in times if at is not None), default=inf)

    async def _sweep_blobs(self) -> bool:
        return not (await finish(self.writer.submit(own_turn(uploads.SWEEP)))).failure

    def _start(self, turn: Turn) -> Begun:
        if turn.refusal:
            return self._commit(turn, outcomes.failed(turn, turn.refusal, time.time()))
        if turn.run.method.startswith("__") and turn.run.method != "__init":
            return self._reserved(turn)
        if turn.overdue:
            return self._commit(turn, Record(time.time(), b"null", [], []))
        if turn.method.confirm:
            if not (spends := self._challenges.spend(turn.call.challenge)):
                return self._commit(turn, outcomes.failed(turn, CONFIRM_REQUIRED, time.time()))
            turn.spends = spends
        if not turn.method.awaits:
            return self.writer.submit(turn)
        turn.recording = Recording() if turn.method.kind == "effect" else None
        run = self.writer.tasks.start(self._replay(turn, self.writer.submit(turn)))
        self.upgrades.awaiting.add(run)
        run.add_done_callback(self.upgrades.awaiting.discard)
        return run

    async def _replay(self, turn: Turn, first: End) -> Answer | None:
        confirm = self.writer.reign.confirm
        try:
            try:
                with replay.Replay(self._home, self._neighbours, turn, confirm).running() as run:
                    end = await first
                    while isinstance(end, Outcome):
                        await run.answer(end)
                        end = await self.writer.submit(turn)
                        if isinstance(end, Answer) and not end.index:  # it did not run
                            raise timeout("the run's time was up before its calls had answered")
                    return end
            except ShoalError as error:
                record = outcomes.failed(turn, error.failure, time.time())
                # A client that retries after TIMEOUT must be able to get further.
                turn.remember &= error.code != "TIMEOUT" or turn.job.kind == "mail"
                return await finish(self._commit(turn, record))
        except (Elsewhere, asyncio.CancelledError):
            return None  # the reign is over

    def _commit(self, turn: Turn, record: Record) -> End:
        record.ticket = turn.ticket
        return self.writer.commit(record, remember=turn.remember)

    def _reserved(self, turn: Turn) -> Begun:
        """The calls that shoal makes on an app, and that run no app code."""
        method, args, now = turn.run.method, turn.run.args, time.time()
        mail: list[Mail]
        if method in STEPS:
            return self.writer.submit(turn)
        if method == "__subscribe":
            given = msgspec.json.decode(args, type=Subscribing)
            return self.writer.tasks.start(self._subscribers.replace(given))
        if method == "__upgrade":
            return self.writer.tasks.start(self.upgrades.run(turn))
        if method == "__begin":
            return self._commit(turn, Record(now, b"null", [(BEGUN, "", b"true")], []))
        if method == "__start":
            if not self._reader.count(BEGUN):
                return self._commit(turn, outcomes.failed(turn, STORE_LOST, now))
            self.writer.expiry = 0  # entities may have come from a backup
            record = timers.start(self._reader)
            record.writes.append(code.declare(msgspec.json.decode(args, type=Abi)))
            return self._commit(turn, record)
        if method == "__restore":
            turn.remember = True
            return self._commit(turn, unpack_record(args))
        if method == "__stage":
            return self._commit(turn, Record(now, b"null", [code.stage(args)], []))
        if method == "__post":
            if len(self._reader.outbox) >= self._home.settings.max_outbox:
                return Answer(0, failure=OUTBOX_FULL)
            mail = list(msgspec.convert(values.decode(args)["all"], list[Post]))
        elif self._reader.outbox.is_parked(position := values.decode(args)["position"]):
            mail = [Replay(position) if method == "__replay" else Drop([position])]
        else:
            missing = ShoalError("NOT_FOUND", "there is no such parked message")
            return self._commit(turn, outcomes.failed(turn, missing.failure, now))
        return self._commit(turn, Record(now, b"null", [], [], mail=mail))
