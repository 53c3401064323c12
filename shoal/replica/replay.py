"""A run that awaits: answer what it asks, record the answers, and run it again from the top."""

import asyncio
import logging
import secrets
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from itertools import count

from shoal import passwords, values
from shoal.chains import check_safe
from shoal.errors import ShoalError
from shoal.jobs import Call, Job, read_answer
from shoal.names import split_endpoint
from shoal.replica.neighbours import Neighbour, Neighbours
from shoal.replica.turns import Home, Turn, no_method
from shoal.runs import Ask, CallAsk, FetchAsk, LockAsk, MayReadAsk, Outcome, PasswordAsk, Step

# The first run of a request keeps this much of its time, to deal with a callee that is silent.
SPARE_S = 0.3
# Calls wait their turn sooner than run with less of the request's allowance than this.
FAIR_SHARE = 32
SAFE_VERBS = ("GET", "HEAD", "OPTIONS")

logger = logging.getLogger(__name__)


class Replay:
    def __init__(
        self,
        home: Home,
        neighbours: Neighbours,
        turn: Turn,
        confirm: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """`confirm` returns once it is sure that the run has read a leader's state."""
        self._home, self._neighbours, self._turn, self._confirm = home, neighbours, turn, confirm
        self._chain = turn.chain()
        spare_s = SPARE_S if turn.job.runs is None else 0
        self._deadline = time.monotonic() + turn.job.deadline - time.time() - spare_s
        self._runs = (turn.job.runs or home.settings.max_request_runs) - 1
        self._rounds = self._bytes = 0
        self._writes: defaultdict[str, Iterator[int]] = defaultdict(count)
        self._holder = ""
        turn.run.steps = []

    @contextmanager
    def running(self) -> Iterator["Replay"]:
        """Its locks are released when the block ends."""
        try:
            yield self
        finally:
            if self._holder:
                self._neighbours.unlock(self._holder)

    async def answer(self, outcome: Outcome) -> None:
        """Record a step for each thing that an attempt asked. A ShoalError ends the run."""
        self._check_limits(outcome.asks)
        self._turn.job.waits = True
        plans = [await self._plan(ask) for ask in outcome.asks]
        writes = any(wrote for _, _, wrote in plans)
        if writes and outcome.strayed:
            raise ShoalError(
                "CONFLICT",
                "the state changed while this run waited, and it then asked for another writing "
                "call than the one it had made: commit a hold first, and go on with ctx.task",
            )
        if writes and self._confirm:
            await self._confirm()
        # A key counts the writing calls to its callee, since only the callee can see a mismatch.
        ordinals = {
            ask.id: next(self._writes[callee.deployment.name])
            for ask, callee, wrote in plans
            if wrote and isinstance(callee, Neighbour)
        }
        calls = sum(isinstance(ask, CallAsk) for ask in outcome.asks)
        at_once = max(1, min(calls, self._runs // FAIR_SHARE))
        slots, share = asyncio.Semaphore(at_once), self._runs // at_once

        async def step(ask: Ask, callee: Neighbour | ShoalError | None, wrote: bool) -> Step:
            try:
                if isinstance(callee, ShoalError):
                    raise callee
                if isinstance(ask, CallAsk) and callee:
                    async with slots:
                        result = await self._call(ask, callee, ordinals.get(ask.id), share)
                else:
                    result = await self._other(ask)
            except ShoalError as error:
                return self._failed(ask, error, wrote=wrote)
            except Exception as error:  # it must not stop the replica, and each leader after it
                logger.error("an awaited call failed with %s", type(error).__name__)
                return self._failed(ask, ShoalError("INTERNAL", "the call broke"), wrote=wrote)
            if (size := self._bytes + len(result)) > self._home.settings.max_answers_bytes:
                raise ShoalError("TOO_LARGE", "the answers that this run awaited are too large")
            self._bytes = size
            return Step(ask.id, result, wrote=wrote)

        # All have ended before any error is raised, so that `committed` is whole.
        steps = await asyncio.gather(*(step(*plan) for plan in plans), return_exceptions=True)
        for made in steps:
            if isinstance(made, BaseException):
                raise made
            self._turn.run.steps.append(made)

    def _check_limits(self, asks: list[Ask]) -> None:
        settings = self._home.settings
        self._rounds += 1
        if self._rounds > settings.max_awaits:
            problem = (
                f"a run may await {settings.max_awaits} times in a row: use ctx.gather or tasks"
            )
            raise ShoalError("TOO_LARGE", problem)
        if len(self._turn.run.steps) + len(asks) > settings.max_asks:
            raise ShoalError("TOO_LARGE", f"a run may make {settings.max_asks:,} calls: use tasks")

    async def _plan(self, ask: Ask) -> tuple[Ask, Neighbour | ShoalError | None, bool]:
        """The ask, its callee or why it is refused, and whether it may write."""
        if not isinstance(ask, CallAsk | MayReadAsk):
            return ask, None, isinstance(ask, FetchAsk) and ask.method.upper() not in SAFE_VERBS
        app, name = split_endpoint(ask.endpoint, self._home.name)
        try:
            callee = await self._neighbours.live(app, self._deadline)
            method = await callee.method(name, self._deadline, to_read=self._chain.readonly)
            if not method:
                raise no_method(app, name)
            check_safe(self._chain, app, method)
        except ShoalError as error:
            return ask, error, False
        return ask, callee, not method.declared_view

    async def _call(self, ask: CallAsk, callee: Neighbour, ordinal: int | None, runs: int) -> bytes:
        if runs < 1:
            raise ShoalError("OVERLOADED", "this request has too many runs in flight")
        turn = self._turn
        call = Call(split_endpoint(ask.endpoint, self._home.name)[1], ask.args)
        chain = await self._neighbours.chain_to(callee, self._chain, self._deadline)
        job = Job("stale" if turn.job.kind == "stale" else "strong", [call], chain, "app")
        job.runs, job.min_index = runs, callee.deployment.first_index
        job.began = turn.run.now or job.began
        if ordinal is not None:
            call.key, call.digest = (
                f"{turn.run.key()}:{ordinal}",
                values.digest_call(call.method, call.args),
            )
            job.kind, job.resent, call.parents_try = "call", turn.job.repeated, turn.try_number
            turn.wrote_elsewhere = True
        answer = read_answer(await callee.group.send(job, self._deadline))
        if ordinal is not None:
            endpoint = f"{callee.deployment.name}.{call.method}"
            turn.committed.append({"endpoint": endpoint, "index": answer.index})
        return bytes(answer.result)

    async def _other(self, ask: Ask) -> bytes:
        if isinstance(ask, FetchAsk):
            return await self._neighbours.fetch(ask, self._deadline)
        if isinstance(ask, PasswordAsk):
            return values.encode(await passwords.answer(ask, self._deadline))
        if isinstance(ask, LockAsk):
            self._holder = self._holder or secrets.token_hex(8)
            await self._neighbours.lock(ask, self._holder, self._deadline)
        return b"null"

    def _failed(self, ask: Ask, error: ShoalError, *, wrote: bool) -> Step:
        if isinstance(ask, PasswordAsk):  # so that a busy host never looks like a wrong password
            raise error
        if error.code == "IDEMPOTENCY_MISMATCH":
            raise ShoalError(
                "CONFLICT", "an earlier attempt at this run made another writing call in this place"
            )
        below = error.details.get("committed", [])
        self._turn.committed += below
        # Each level that lets a failure through would name it again, until the cause was cut off.
        error.message = error.message.removeprefix("CallFailed: APP_ERROR: ")
        open_end = error.code in ("TIMEOUT", "INTERNAL", "FETCH_FAILED")
        return Step(ask.id, failure=error.failure, wrote=wrote and (open_end or bool(below)))
