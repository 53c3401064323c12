"""The leader's side of an upgrade: stage the new code and state, and switch to both in one entry.

The switch also ends the reign. So nothing that was made for the old code outlasts it, and each
unfinished call is sent again, as after any change of leader, to run once under the new code.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from typing import Any

import msgspec

from shoal import chunks, values
from shoal.directory.tables import Upgrade
from shoal.errors import ShoalError
from shoal.jobs import Answer, Elsewhere, Job
from shoal.replica import aftermath, code, outcomes, timers, uploads
from shoal.replica.aftermath import Aftermath
from shoal.replica.migration import Migration, Plan, refusal
from shoal.replica.neighbours import Neighbours
from shoal.replica.once import finish
from shoal.replica.turns import Home, Turn
from shoal.replica.writer import Writer
from shoal.runs import Write
from shoal.sandbox import Program
from shoal.store import Reader, Record
from shoal.store.generations import place
from shoal.waiting import Signal

# A staged entry is about this large, so that applying it holds up no heartbeat.
ENTRY_BYTES = 256 * 1024
ENTRY_WRITES = 2048
# An answer is given this long before its job's deadline, so that it arrives in time.
SPARE_S = 0.3


class Wanted(msgspec.Struct):
    bundle: str
    drop: list[str]


class Upgrades:
    """It lasts for one reign."""

    def __init__(
        self,
        home: Home,
        writer: Writer,
        reader: Reader,
        neighbours: Neighbours,
    ) -> None:
        self.holding = False  # whether new calls must wait
        self.awaiting: set[asyncio.Task[Any]] = set()  # the runs that may wait for other apps
        self._home, self._writer = home, writer
        self._directory = neighbours.directory
        self._alone, self._released, self._draining = asyncio.Lock(), Signal(), False
        self.aftermath = Aftermath(home, writer, reader, neighbours, self._alone)

    async def hold(self, job: Job) -> None:
        """Keep a job waiting until the upgrade has ended, one way or the other."""
        if job.source == "shoal" or (self._draining and job.source == "app" and job.kind != "mail"):
            return  # one of the runs that are ending may be waiting for it
        job.waits = True
        wait_s = job.deadline - time.time() - SPARE_S
        if not await self._released.until(lambda: not self.holding, wait_s):
            raise job.not_run("the app is being upgraded")
        if self._writer.reign.over:
            raise Elsewhere(ran=False)

    async def run(self, turn: Turn) -> Answer:
        turn.job.waits = True
        async with self._alone:
            try:
                return await self._upgrade(turn, msgspec.json.decode(turn.run.args, type=Wanted))
            except ShoalError as error:
                return await self._answer(turn, outcomes.failed(turn, error.failure, time.time()))
            finally:
                self.aftermath.tidy_soon()

    async def _upgrade(self, turn: Turn, wanted: Wanted) -> Answer:
        writer, settings = self._writer, self._home.settings
        old, running = await writer.lane.read(lambda at: (code.declared(at), code.digest(at)))
        if running == wanted.bundle:
            result = values.encode({"changed": False, "warnings": []})
            return await self._answer(turn, Record(time.time(), result, [], []))
        pieces = [data async for _, data in self._directory.bundle_chunks(wanted.bundle)]
        new = await asyncio.to_thread(
            lambda: Program.load(chunks.join(pieces), settings, views=False)
        )
        plan = Plan(old, new.abi, wanted.drop)

        generation = writer.reign.last_index + 1  # no other attempt can have left rows under it
        await self._commit([aftermath.untidy(generation)])
        await self._stage(generation, [code.chunk(*piece) for piece in enumerate(pieces)])
        async with self._stillness():
            await self._migrate(turn, generation, plan, new)
            self._check_time(turn)
            now = time.time()
            upgrade = Upgrade(running, wanted.bundle, now, turn.job.chain.caller, wanted.drop)
            untold = aftermath.untold(generation, upgrade, len(pieces), old, new.abi)
            result = values.encode({"changed": True, "warnings": plan.warnings})
            switch = Record(now, result, [untold, code.declare(new.abi)], [])
            switch.writes += timers.changes(old, new.abi, now)
            switch.switch = dict.fromkeys([code.SPACE, *sorted(plan.families)], generation)
            answer = await self._answer(turn, switch)
            writer.reign.end()
            return answer

    @contextlib.asynccontextmanager
    async def _stillness(self) -> AsyncIterator[None]:
        """Inside it no run commits, and all that have run are applied."""
        self.holding = self._draining = True
        try:
            if self.awaiting:  # the calls that are held meanwhile keep half of their time
                await asyncio.wait(self.awaiting, timeout=self._home.settings.request_seconds / 2)
            self._draining = False
            async with self._writer.paused():
                await self._writer.reign.reach(self._writer.reign.last_index)
                yield
        finally:
            self.holding = self._draining = False
            self._released.fire()

    async def _migrate(self, turn: Turn, generation: int, plan: Plan, new: Program) -> None:
        lane, log = self._writer.lane, self._writer.app_log
        limit = self._home.settings.max_entry_bytes
        pages = await lane.read(lambda state: Migration(plan, new, state, log, limit).pages())
        writes: list[Write] = []
        size = 0
        while (page := await lane.read(lambda _: next(pages, None))) is not None:
            self._check_time(turn)
            writes += page
            size += sum(len(space) + len(key) + len(value or b"") for space, key, value in page)
            if size > ENTRY_BYTES or len(writes) > ENTRY_WRITES:
                await self._stage(generation, writes)
                writes, size = [], 0
        await self._stage(generation, writes)

    async def _stage(self, generation: int, writes: list[Write]) -> None:
        staged = [(place(space, generation), key, value) for space, key, value in writes]
        for entry in uploads.entries(staged, self._home.settings.max_entry_bytes):
            await self._commit(entry)

    def _check_time(self, turn: Turn) -> None:
        if time.time() > turn.job.deadline - SPARE_S:
            limit = self._home.settings.upgrade_seconds
            raise refusal(f"it took more than {limit:g} s, which is SHOAL_UPGRADE_SECONDS")

    async def _commit(self, writes: list[Write]) -> None:
        await self._writer.reign.steady()
        await finish(self._writer.commit(Record(time.time(), b"null", writes, [])))

    async def _answer(self, turn: Turn, record: Record) -> Answer:
        record.ticket = turn.ticket
        return await finish(self._writer.commit(record, remember=turn.remember))
