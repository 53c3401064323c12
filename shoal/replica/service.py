"""A replica while its store is open: from a job to its answer."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from shoal import blobs, revocations, values, vault
from shoal.directory.tables import Rest
from shoal.errors import ShoalError
from shoal.jobs import Answer, Elsewhere, Job, pack
from shoal.receipts import Signer
from shoal.replica import browsing, code, inbox, parked
from shoal.replica.applog import AppLog
from shoal.replica.digests import Digester
from shoal.replica.lane import Lane
from shoal.replica.leader import Leader
from shoal.replica.live import Live
from shoal.replica.log import Log
from shoal.replica.neighbours import Neighbours
from shoal.replica.once import Begun, finish
from shoal.replica.scrub import scrub
from shoal.replica.spools import Spools
from shoal.replica.turns import Home, Turn, admit
from shoal.replica.views import Views
from shoal.replica.writer import Writer
from shoal.store import Reader, Store
from shoal.waiting import Tasks


class Service:
    def __init__(
        self,
        home: Home,
        store: Store,
        log: Log,
        neighbours: Neighbours,
        signer: Signer,
        app_log: AppLog,
        stop: Callable[[BaseException], None],
    ) -> None:
        def lane(*, views: bool) -> Lane:
            return Lane(store.folder, home.settings, partial(code.load, home, views=views))

        self.log = log
        self.reader = Reader(store.folder, home.settings)
        self.views = Views(home, store, log, neighbours, partial(lane, views=True), app_log, stop)
        self.live = Live(home, log, self.reader, self.views, stop)
        self.digester = Digester(home, store.folder)
        self.spools = Spools(store, home.settings, stop)
        self._home, self._signer = home, signer
        self._lane = lane(views=False)
        self._leading: Leader | None = None
        self._tasks = Tasks(stop)
        self._tasks.start(self._lead(neighbours, app_log, stop))
        self._tasks.start(scrub(store))

    async def close(self) -> None:
        self.log.close()
        self._tasks.cancel()
        self.live.close()
        await self._lane.close()
        await self.views.close()
        await self.digester.close()
        await self.spools.close()
        self.reader.close()

    @property
    def leads(self) -> bool:
        return self._leading is not None and not self._leading.writer.reign.over

    async def answer(self, job: Job) -> bytes:
        if job.kind == "stale":
            await self._catch_up(job)
        elif self.log.raft.transferring or self._leader().sleep.dozing:
            await self._hold()
        if job.writes and (upgrades := self._leader().upgrades).holding:
            await upgrades.hold(job)
        methods = {} if job.source == "shoal" else await self.views.methods(job.version)
        version = self.views.version
        turns = [admit(self._home, job, position, methods) for position in range(len(job.calls))]
        if job.kind != "stale" and any(isinstance(turn, Answer) for turn in turns):
            await self._leader().writer.reign.confirm()  # a later leader may have other methods
        if job.kind == "mail":
            return pack(
                await inbox.take(job, turns, self._begin, self._home.settings.max_entry_bytes)
            )
        if job.kind != "batch":
            (turn,) = turns
            if isinstance(turn, Turn) and turn.is_view:  # alone, it needs no task of its own
                return self._signer.one(job, await finish(self._view(turn)))
            return self._signer.one(job, await finish(self._begin(turns)[0]))
        answers: list[Answer] = []
        for stretch in _stretches(turns) if job.ordered else [turns]:
            if version != self.views.version:  # its turns were made for the old code
                raise Elsewhere(ran=True)
            ended = [await finish(begun) for begun in self._begin(stretch, bool(answers))]
            answers += ended
            # A retry may yet commit such a call, which would then come after those that follow it.
            if any(each.failure and each.failure.code == "TIMEOUT" for each in ended):
                held = job.not_run("an earlier call of its batch has an unknown outcome").failure
                answers += [Answer(0, failure=held)] * (len(turns) - len(answers))
                break
        return self._signer.batch(job, answers)

    async def look_at_clock(self) -> float:
        return await self._leader().look_at_clock()

    async def doze(self, until: float) -> Rest | None:
        return await self._leader().sleep.doze(until)

    async def _hold(self) -> None:
        """A handover needs the log at rest, and a dozing app must first be marked as awake."""
        await self.log.progress.until(lambda: not self.log.raft.transferring or not self.leads)
        await self._leader().sleep.wake()

    def _begin(self, turns: list[Turn | Answer], under_way: bool = False) -> list[Begun]:
        """Start some calls of one job together."""
        calls = [turn for turn in turns if isinstance(turn, Turn) and not turn.is_view]
        begun = iter(self._leader(ran=under_way).once.begin(calls) if calls else ())
        return [
            turn
            if isinstance(turn, Answer)
            else (asyncio.ensure_future(self._view(turn)) if turn.is_view else next(begun))
            for turn in turns
        ]

    def _leader(self, *, ran: bool = False) -> Leader:
        if self._leading is None or self._leading.writer.reign.over:
            raise Elsewhere(ran=ran)
        return self._leading

    async def _catch_up(self, job: Job) -> None:
        log, index, wait_s = self.log, job.min_index, self._home.settings.catch_up_seconds
        if log.raft.role == "learner":  # it may be empty, and far from caught up
            raise Elsewhere(ran=False)
        if log.applied >= index:
            return
        job.waits = True
        log.want_news()
        if not await log.progress.until(lambda: log.applied >= index, wait_s):
            raise ShoalError(
                "NOT_CAUGHT_UP",
                f"this replica is at index {log.applied}, and did not reach {index} "
                f"within {wait_s:g} s: try again, or ask for a strong view",
            )

    async def _view(self, turn: Turn) -> Answer | None:
        try:
            reserved, confirm = turn.run.method.startswith("__"), None
            if turn.job.kind != "stale":
                confirm = await self._leader().prepare_view()
                if reserved or self.log.applied < turn.job.min_index:
                    await confirm()
                    await self._catch_up(turn.job)
            if not reserved:
                return await self.views.run(turn, confirm)
            return Answer(self.log.applied, values.encode(await self._reserved(turn)))
        except ShoalError as error:
            return Answer(self.log.applied, failure=error.failure)
        except Elsewhere:
            return None

    async def _reserved(self, turn: Turn) -> Any:
        """The views that shoal runs on an app, and that run no app code."""
        args = values.decode(turn.run.args)
        match turn.run.method:
            case "__abi":
                return await self.views.abi()
            case "__code":
                abi = await self.views.abi()
                newer = self.views.version > args["known"]
                return {"version": self.views.version, "abi": abi} if newer else None
            case "__told":
                turn.job.waits = True
                return await self._leader().upgrades.aftermath.told(turn.job.deadline)
            case "__newest_event":
                return self.reader.newest_event()
            case "__parked":
                return [
                    parked.describe(self._home, *row) for row in self.reader.outbox.parked(**args)
                ]
            case "__lock":
                turn.job.waits = True
                return await self._leader().locks.acquire(**args, deadline=turn.job.deadline)
            case "__unlock":
                return self._leader().locks.release(**args)
            case "__revocations":
                return revocations.page(self.reader, **args)
            case "__collections":
                return browsing.collections(self.reader, await self.views.abi(), **args)
            case "__entities":
                return browsing.page(self.reader, await self.views.abi(), **args)
            case "__secrets":
                return vault.names(self.reader)
            case "__blob":
                return blobs.find(self.reader, **args)
            case "__chunk":
                return blobs.chunk(self.reader, **args)
        keys, size = await self.views.usage()
        return {"keys": keys, "bytes": size, "blobs": self.reader.count(blobs.BLOBS)}

    async def _lead(
        self, neighbours: Neighbours, app_log: AppLog, stop: Callable[[BaseException], None]
    ) -> None:
        """Give each reign a leader, once all entries of earlier terms are applied."""
        log = self.log
        while True:
            await log.progress.until(lambda: log.reign and log.applied >= log.reign.first_index)
            assert log.reign
            writer = Writer(self._home, log.reign, self._lane, app_log, stop)
            self._leading = Leader(self._home, writer, self.reader, neighbours, self.views.methods)
            log.progress.fire()
            try:
                await log.progress.until(lambda: not self.leads)
            finally:
                self._leading = None
                writer.close()


def _stretches(turns: list[Turn | Answer]) -> list[list[Turn | Answer]]:
    """Calls that can be queued together and still take effect in order."""
    stretches: list[list[Turn | Answer]] = [[]]
    last = None
    for turn in turns:
        if isinstance(turn, Turn):
            if last and (last.is_view != turn.is_view or (last.method.awaits and not last.is_view)):
                stretches.append([])
            last = turn
        stretches[-1].append(turn)
    return stretches
