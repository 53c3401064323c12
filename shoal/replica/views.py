"""Chooses the lane for a view, and keeps the search indexes."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from shoal.abi import Abi, Method
from shoal.errors import ShoalError
from shoal.jobs import Answer, Elsewhere
from shoal.replica import outcomes
from shoal.replica.applog import AppLog
from shoal.replica.lane import Lane
from shoal.replica.log import Log
from shoal.replica.neighbours import Neighbours
from shoal.replica.replay import Replay
from shoal.replica.turns import Home, Turn, admit
from shoal.replica.viewer import Viewer
from shoal.runs import Hit, Outcome, Query
from shoal.sandbox import Program
from shoal.store import Reader, Store
from shoal.waiting import Tasks

if TYPE_CHECKING:
    from shoal.search import Indexes, IndexStatus

CHECK_S = 0.1
QUIET_S = 2


class Views:
    """Views that search have a lane of their own, so that a rebuild holds up no others."""

    def __init__(
        self,
        home: Home,
        store: Store,
        log: Log,
        neighbours: Neighbours,
        new_lane: Callable[[], Lane],
        app_log: AppLog,
        stop: Callable[[BaseException], None],
    ) -> None:
        self._home, self._store, self._neighbours = home, store, neighbours
        self._folder, self._lineage = store.folder / "search", store.id
        self._plain = Viewer(new_lane(), _defer, app_log, stop)
        self._searching = Viewer(new_lane(), self._search, app_log, stop)
        self._searchers: set[str] = set()  # the methods that have been seen to search
        self._abi, self._abi_version = Abi(), -1
        self._methods: dict[str, Method] = {}
        self._indexes: Indexes | None = None
        self._indexed: Abi | None = None  # what they were opened for
        self._tasks = Tasks(stop)
        self._tasks.start(self._keep_up(log, home.settings.touched_ring))

    async def close(self) -> None:
        self._tasks.cancel()
        await self._plain.close()
        await self._searching.close()
        if self._indexes:
            self._indexes.close()

    @property
    def version(self) -> int:
        return self._store.generations.version

    async def abi(self) -> Abi:
        """That of the applied state."""
        while self._abi_version != self.version:
            abi, version = await self._plain.lane.use(
                lambda program, state: (program.abi, state.generations.version)
            )
            if version > self._abi_version:
                self._abi, self._abi_version = abi, version
                self._methods = {method.name: method for method in abi.methods}
                self._searchers.clear()
        return self._abi

    async def methods(self, version: int | None = None) -> dict[str, Method]:
        """None of them, for a job that was made from another version's ABI."""
        if self._abi_version != self.version:
            await self.abi()
        return self._methods if version in (None, self._abi_version) else {}

    async def usage(self) -> tuple[int, int]:
        return await self._plain.lane.read(Reader.usage)

    async def run(self, turn: Turn, confirm: Callable[[], Awaitable[None]] | None = None) -> Answer:
        """A strong view runs while its quorum round is out, and then waits to `confirm` that."""
        if turn.overdue:
            return Answer(0)
        index, outcome = await self._attempt(turn)
        if confirm:
            await confirm()
        if outcome.asks:
            with Replay(self._home, self._neighbours, turn).running() as replay:
                while outcome.asks and not self._outdated(turn):
                    await replay.answer(outcome)
                    index, outcome = await self._attempt(turn)
        if self._outdated(turn):
            return await self._start_over(turn)
        if turn.looped and outcome.result == b"true":
            raise turn.looped
        if full := turn.job.make_room(
            len(outcome.result), self._home.settings.max_batch_answer_bytes
        ):
            raise full.error()
        # A view commits nothing, so its tasks go to their callees' outboxes before it answers.
        for task in outcome.tasks:
            post = outcomes.post(self._home.name, task, turn.chain(), time.time())
            await self._neighbours.hand_over(
                post, time.monotonic() + turn.job.deadline - time.time()
            )
        return Answer(index, outcome.result, [], outcome.failure)

    def _outdated(self, turn: Turn) -> bool:
        """Whether the code has changed since the turn was admitted."""
        return turn.job.source != "shoal" and (
            self._abi_version != self.version
            or self._methods.get(turn.run.method) is not turn.method
        )

    async def _start_over(self, turn: Turn) -> Answer:
        job = turn.job
        position = next(n for n, call in enumerate(job.calls) if call is turn.call)
        again = admit(self._home, job, position, await self.methods(job.version))
        if isinstance(again, Answer):
            return again
        if not again.is_view:
            raise Elsewhere(ran=True)
        again.reads = turn.reads
        return await self.run(again)

    async def _attempt(self, turn: Turn) -> tuple[int, Outcome]:
        if turn.run.method not in self._searchers:
            index, outcome = await self._plain.submit(turn)
            if not outcome.failure or outcome.failure.code != "DEFERRED":
                return index, outcome
            self._searchers.add(turn.run.method)
        return await self._searching.submit(turn)

    def search_status(self) -> "dict[str, IndexStatus]":
        return self._indexes.status() if self._indexes else {}

    def _search(self, program: Program, state: Reader, query: Query) -> list[Hit]:
        return self._open(program).search(query, state)

    def _open(self, program: Program) -> "Indexes":
        if not self._indexes or self._indexed is not program.abi:
            from shoal.search import Indexes, Spec  # most replicas never need tantivy

            specs = {
                c.name: Spec(list(c.search), list(c.index), c.language)
                for c in program.abi.collections
                if c.search
            }
            if self._indexes:
                self._indexes.close()
            self._indexes, self._indexed = Indexes(self._folder, specs, self._lineage), program.abi
        return self._indexes

    async def _keep_up(self, log: Log, ring: int) -> None:
        """Move existing indexes along before the touched ring leaves them behind."""
        done = 0
        while True:
            await log.progress.until(lambda: log.applied > done)  # noqa: B023
            await log.progress.until(lambda: log.applied > done + ring // 2, QUIET_S)  # noqa: B023
            done = log.applied
            if self._folder.exists():
                with contextlib.suppress(ShoalError):  # the next search will meet it, and say so
                    await self._searching.lane.use(
                        lambda app, state: self._open(app).keep_up(state)
                    )
            await asyncio.sleep(CHECK_S)


def _defer(program: Program, state: Reader, query: Query) -> list[Hit]:
    raise ShoalError("DEFERRED", "this lane does not search")
