"""The way to a group of replicas: it batches jobs, finds the leader, and resends safely."""

import asyncio
import secrets
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from typing import TYPE_CHECKING, Any

from shoal.errors import ShoalError
from shoal.fair import FairQueue
from shoal.jobs import Job, Reply, Ticket, pack, timeout, unpack_replies
from shoal.network import Network, Unreachable
from shoal.quota import Quota, Share
from shoal.waiting import Tasks

if TYPE_CHECKING:
    from shoal.settings import Settings

EXCHANGE_WEIGHT = 4 * 1024 * 1024  # bytes, or about a thousand small calls
LEAST_PACE = 16
WATCH_S = 0.05
# After this long without a reply, the replica may have been paused or cut off.
STALL_S = 0.4
PAUSE_S = 0.02


@dataclass(slots=True)
class _Errand:
    number: int
    job: Job
    share: Share
    deadline: float
    done: asyncio.Future[bytes]


@dataclass(slots=True)
class _Session:
    """A spell of talking to one replica. What it has not answered by the end is sent again."""

    node: str
    term: int = 0
    id: bytes = field(default_factory=lambda: secrets.token_bytes(8))  # Ray would pickle a str
    began_at: float = field(default_factory=time.monotonic)
    heard_at: float = field(default_factory=time.monotonic)
    sent: dict[int, tuple[float, _Errand]] = field(default_factory=dict)
    flying: int = 0
    polling: bool = False


class Link:
    """Sends jobs to the group's leader. A `stale` link takes any replica, by choice the first."""

    def __init__(
        self,
        network: Network,
        group: str,
        on_stall: Callable[[], None],
        settings: "Settings",
        *,
        stale: bool,
        window: int,
    ) -> None:
        """An actor call costs the same whatever it holds, so jobs gather once `window` are out."""
        self._window = window
        self._network, self._group, self._on_stall = network, group, on_stall
        self._nodes: list[str] = []
        self._answered_at = 0.0  # or when jobs began to wait
        self.quota, self._stale = Quota(settings), stale
        self._sender = secrets.token_urlsafe(9)
        self._next_number = 0
        self._open: OrderedDict[int, _Errand] = OrderedDict()
        self._queue: FairQueue[_Errand] = FairQueue()
        self._session: _Session | None = None
        self._clocks: dict[str, float] = {}  # at least how far each is ahead of our monotonic one
        self._turn = 0  # which node a stale link tries next
        self._pace: float = inf  # the most jobs in the next exchange
        self._pump_due = False
        self._seeking: asyncio.Task[None] | None = None
        self._watching: asyncio.Task[None] | None = None
        self._closed: ShoalError | None = None
        self._tasks = Tasks()

    def send(self, job: Job, deadline: float) -> asyncio.Future[bytes]:
        """The job's answer as JSON, or its error. No run starts after `deadline` (monotonic)."""
        if self._closed:
            raise self._closed.failure.error()
        share = self.quota.take(job)
        loop = asyncio.get_running_loop()
        errand = _Errand(self._next_number, job, share, deadline, loop.create_future())
        if not self._open:
            self._answered_at = time.monotonic()
        self._open[errand.number] = errand
        if job.writes and job.ticket is None:
            job.ticket = Ticket(self._sender, errand.number, floor=next(iter(self._open)))
        self._next_number += len(job.calls)
        self._queue.add(job.party, errand)
        if not self._pump_due:
            self._pump_due = True
            loop.call_soon(self._pump)
        if self._watching is None or self._watching.done():
            self._watching = self._tasks.start(self._watch())
        return errand.done

    def place(self, nodes: list[str]) -> None:
        self._nodes = nodes
        if self._session and self._session.node not in nodes:
            self._leave([])
        if self._seeking:
            self._seeking.cancel()  # it begins again, with these nodes
            self._seeking = None

    def close(self, error: ShoalError) -> None:
        self._closed, self._session = error, None
        self._tasks.cancel()
        self._queue = FairQueue()
        for errand in list(self._open.values()):
            self._finish(errand, error.failure.error())

    def _pump(self) -> None:
        self._pump_due = False
        if (session := self._session) is None:
            if self._queue and self._nodes:
                self._seek(after_term=0)
            return
        while self._queue and session.flying < self._window:
            if jobs := self._take(session):
                session.flying += 1
                self._exchange(session, jobs)
        if session.sent and not session.flying and not session.polling:
            session.polling = True
            self._exchange(session, {})

    def _take(self, session: _Session) -> dict[int, Job]:
        jobs: dict[int, Job] = {}
        size, now = 0, time.monotonic()
        if not session.sent:
            session.heard_at = now
        clock = self._clocks.get(session.node) or time.time() - now
        while self._queue and size < EXCHANGE_WEIGHT and len(jobs) < self._pace:
            errand = self._queue.take()
            if errand.number in self._open:
                errand.job.deadline = errand.deadline + clock
                jobs[errand.number] = errand.job
                session.sent[errand.number] = (now, errand)
                size += errand.share[1]
        return jobs

    def _exchange(self, session: _Session, jobs: dict[int, Job]) -> None:
        def on_reply(future: asyncio.Future[Any]) -> None:
            if future.cancelled():
                return
            error = future.exception()
            if session is not self._session:
                return
            if jobs:
                session.flying -= 1
            else:
                session.polling = False
            if error is None:
                self._on_replies(session, future.result())
            elif isinstance(error, Unreachable) and not error.sent:
                self._leave([Reply(number) for number in jobs])
            else:
                self._leave([])
            self._pump()

        self._network.ask(
            self._group, session.node, "exchange", session.id, pack(jobs)
        ).add_done_callback(on_reply)

    def _on_replies(self, session: _Session, payload: bytes) -> None:
        answer = unpack_replies(payload)
        session.heard_at = time.monotonic()
        self._clocks[session.node] = answer.clock - session.heard_at
        # Half of the callers at a time, so that the replica works on one half while this process
        # answers the other. Left alone, they bunch up, and the two take turns at being idle.
        self._pace = max(LEAST_PACE, (len(self._open) + 1) // 2) if self._queue else inf
        returned = []
        for reply in answer.replies:
            if reply.id not in session.sent:
                continue
            errand = session.sent[reply.id][1]
            if reply.failure:
                self._finish(errand, reply.failure.error())
            elif reply.body:
                self._finish(errand, reply.body)
            else:
                returned.append(reply)
        if returned:
            self._leave(returned)
        else:
            self._answered_at = session.heard_at

    def _leave(self, returned: list[Reply]) -> None:
        """End the session. Its jobs may have run, but for those that were returned as not run."""
        session, self._session = self._session, None
        if session:
            not_run = {reply.id for reply in returned if not reply.ran}
            for number, (_, errand) in reversed(session.sent.items()):
                errand.job.resent |= number not in not_run
                self._queue.put_back(errand.job.party, errand)
            self._turn += 1

    def _finish(self, errand: _Errand, end: bytes | ShoalError) -> None:
        del self._open[errand.number]
        self.quota.give_back(errand.share)
        if self._session:
            self._session.sent.pop(errand.number, None)
        if errand.done.done():
            return
        if isinstance(end, bytes):
            errand.done.set_result(end)
        else:
            errand.done.set_exception(end)

    def _seek(self, after_term: int) -> None:
        if self._seeking is None or self._seeking.done():
            work = self._try_next() if self._stale else self._find_leader(after_term)
            self._seeking = self._tasks.start(work)

    async def _try_next(self) -> None:
        if self._turn:
            await asyncio.sleep(PAUSE_S)
        self._session = _Session(self._nodes[self._turn % len(self._nodes)])
        self._pump()

    async def _find_leader(self, after_term: int) -> None:
        """Ask every replica to say when it leads, and go to the first that does."""

        async def ask(node: str) -> None:
            while self._open:
                # If the session fails meanwhile, its leader is as good as a later one.
                floor = after_term if self._session else 0
                try:
                    term = await self._network.ask(self._group, node, "leads", floor)
                except Unreachable:
                    await asyncio.sleep(2 * PAUSE_S)
                    continue
                if term:
                    self._leave([])
                    self._session = _Session(node, term)
                    return

        asking = [self._tasks.start(ask(node)) for node in self._nodes]
        try:
            await asyncio.wait(asking, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in asking:
                task.cancel()
        asyncio.get_running_loop().call_soon(self._pump)

    async def _watch(self) -> None:
        while self._open:
            await asyncio.sleep(WATCH_S)
            now = time.monotonic()
            for errand in [e for e in self._open.values() if e.deadline <= now]:
                self._finish(errand, self._too_late(errand))
            if session := self._session:
                self._check(session, now)
            if self._open and now - self._answered_at > (2 * STALL_S if session else WATCH_S):
                self._on_stall()
            self._pump()

    def _check(self, session: _Session, now: float) -> None:
        if not self._stale:
            if any(now - sent_at > STALL_S for sent_at, _ in session.sent.values()):
                self._seek(session.term)
        elif session.sent and now - session.heard_at > 2 * STALL_S:
            self._leave([])
        elif not session.sent and session.node != self._nodes[0] and now - session.began_at > 10:
            self._session, self._turn = None, 0

    def _too_late(self, errand: _Errand) -> ShoalError:
        if self._session and errand.number in self._session.sent:
            reason = "the app's replica did not answer in time"
            return timeout(reason) if errand.job.writes else ShoalError("UNAVAILABLE", reason)
        if node := errand.job.node:
            return errand.job.not_run(f"the replica on {node} is down, or is still joining")
        if self._stale:
            return errand.job.not_run("none of the app's replicas could be reached")
        return errand.job.not_run("the app has no leader that a majority of its replicas follows")
