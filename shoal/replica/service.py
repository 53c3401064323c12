"""A replica while its store is open: from a job to its answer."""

import asyncio
from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

from shoal import values
from shoal.errors import Failure, ShoalError
from shoal.jobs import Answer, Call, Elsewhere, Job
from shoal.receipts import Signer
from shoal.replica import code
from shoal.replica.applog import AppLog
from shoal.replica.lane import Lane
from shoal.replica.log import Log
from shoal.replica.once import Once
from shoal.replica.views import Views
from shoal.replica.writer import Writer
from shoal.store import Reader, Store
from shoal.waiting import Tasks

if TYPE_CHECKING:
    from shoal.settings import Settings


class Service:
    def __init__(
        self,
        group: str,
        store: Store,
        log: Log,
        signer: Signer,
        app_log: AppLog,
        settings: "Settings",
        stop: Callable[[BaseException], None],
    ) -> None:
        def lane(*, views: bool) -> Lane:
            return Lane(store.folder, settings, partial(code.load, group, settings, views=views))

        self.log = log
        self.reader = Reader(store.folder, settings)
        self.views = Views(store, log, settings, partial(lane, views=True), app_log, stop)
        self._signer, self._settings = signer, settings
        self._lane = lane(views=False)
        self._once: Once | None = None
        self._tasks = Tasks(stop)
        self._tasks.start(self._lead(app_log, stop))

    async def close(self) -> None:
        self.log.close()
        self._tasks.cancel()
        await self._lane.close()
        await self.views.close()
        self.reader.close()

    @property
    def leads(self) -> bool:
        return self._once is not None and not self._once.writer.reign.over

    async def answer(self, job: Job) -> bytes:
        if job.kind == "batch":
            return self._signer.batch(job, await self._batch(job))
        call = job.calls[0]
        if job.kind == "stale":
            await self._catch_up(job.min_index)
        else:
            self._leader()
        kind = await self._kind(job, call)
        if kind == "refused":
            answer = _refused(call)
        elif kind == "call":
            (answer,) = await self._leader().call(job, range(1))
        else:
            if job.kind != "stale":
                await self._confirm(job)
            answer = await self._view(job, call)
        return self._signer.one(job, answer)

    async def _batch(self, job: Job) -> list[Answer]:
        """Neighbours of one kind go together, and each such stretch waits for the one before."""
        leader = self._leader()
        answers: list[Answer] = []
        for kind, stretch in groupby([await self._kind(job, call) for call in job.calls]):
            positions = range(len(answers), len(answers) + len(list(stretch)))
            calls = job.calls[positions.start : positions.stop]
            if leader is not self._once:
                raise Elsewhere(ran=True)
            if kind == "refused":
                answers += map(_refused, calls)
            elif kind == "call":
                answers += await leader.call(job, positions)
            else:
                await self._confirm(job)
                answers += await asyncio.gather(*(self._view(job, call) for call in calls))
        return answers

    async def _kind(self, job: Job, call: Call) -> str:
        if job.internal:
            return "call" if job.writes else "view"
        method = await self.views.method(call.method)
        if call.refusal or method is None or not method.public:
            return "refused"
        return "call" if job.writes and not method.declared_view else "view"

    def _leader(self) -> Once:
        if self._once is None or self._once.writer.reign.over:
            raise Elsewhere(ran=False)
        return self._once

    async def _confirm(self, job: Job) -> None:
        writer = self._leader().writer
        while sweep := writer.sweep():
            await asyncio.shield(sweep)
        await writer.reign.confirm()
        await self._catch_up(job.min_index)

    async def _catch_up(self, index: int) -> None:
        log, wait_s = self.log, self._settings.catch_up_seconds
        if log.raft.role == "learner":  # it may be empty, and far from caught up
            raise Elsewhere(ran=False)
        if log.applied < index and not await log.progress.until(
            lambda: log.applied >= index, wait_s
        ):
            raise ShoalError(
                "NOT_CAUGHT_UP",
                f"this replica is at index {log.applied}, and did not reach {index} "
                f"within {wait_s:g} s: try again, or ask for a strong view",
            )

    async def _view(self, job: Job, call: Call) -> Answer:
        if call.method.startswith("__"):
            return Answer(self.log.applied, values.encode(await self._inspect(call.method)))
        return await self.views.run(job, call)

    async def _inspect(self, what: str) -> Any:
        """The reserved views, which describe the app without running it."""
        if what == "__abi":
            return await self.views.abi()
        if what == "__newest_event":
            return self.reader.newest_event()
        own = [sizes for sizes in self.reader.sizes() if not sizes[0].startswith(("!", "~"))]
        return {"keys": sum(s[1] for s in own), "bytes": sum(s[2] for s in own), "blobs": 0}

    async def _lead(self, app_log: AppLog, stop: Callable[[BaseException], None]) -> None:
        """Give each reign a writer, once all entries of earlier terms are applied."""
        log = self.log
        while True:
            await log.progress.until(lambda: log.reign and log.applied >= log.reign.first_index)
            assert log.reign
            writer = Writer(log.reign, self._lane, app_log, stop)
            self._once = Once(writer, self.reader)
            log.progress.fire()
            try:
                await log.progress.until(lambda: not self.leads)
            finally:
                self._once = None
                writer.close()


def _refused(call: Call) -> Answer:
    message = f"this app has no public method {call.method!r}: its ABI lists those that it has"
    return Answer(0, failure=call.refusal or Failure("METHOD_NOT_FOUND", message))
