"""Live views: each runs again when an entry touches what it read.

Gateways know what is being watched. A replica holds that only for a session, and a gateway that
loses its session opens another, here or elsewhere.
"""

import asyncio
import contextlib
import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

from shoal.chains import Chain
from shoal.errors import Failure, ShoalError
from shoal.jobs import Answer, Call, Job, pack
from shoal.replica.interests import Interests
from shoal.replica.log import Log
from shoal.replica.reads import Reads
from shoal.replica.turns import Home, Turn, admit
from shoal.replica.views import Views
from shoal.store import Reader
from shoal.updates import POLL_S, Amendment, News, Update, Watched
from shoal.waiting import Signal, Tasks

# Between two polls of a replica that doesn't lead, the gateway looks for one that does.
FOLLOWER_POLL_S = 0.2
FORGET_S = 10
# A session's views wait while it has so many running, and so much that it has yet to collect.
RUNS_AT_ONCE = 256
NEWS_BYTES = 4 * 1024 * 1024
# A view rests for as long as it ran, up to this. So a burst leaves time for the writes.
LONGEST_REST_S = 0.1
# These may pass with no write at all. On a busy machine even loading the app can take too long.
PASSING = {"UNAVAILABLE", "OVERLOADED", "TIMEOUT", "INTERNAL", "TRAP", "BAD_BUNDLE"}


class _Session:
    def __init__(self, stop: Callable[[BaseException], None]) -> None:
        self.watches: dict[int, _Watch] = {}
        self.behind: set[_Watch] = set()  # those that are running, or have to
        self.timed: set[_Watch] = set()
        self.tasks, self.slots = Tasks(stop), asyncio.Semaphore(RUNS_AT_ONCE)
        self.updates: dict[int, Update] = {}
        self.size = 0
        self.filled, self.emptied = Signal(), Signal()
        self.visited_at = time.monotonic()


@dataclass(slots=True, eq=False)
class _Watch:
    session: _Session
    number: int
    view: Watched
    floor: int = 0  # the gateway needs an update from this index or a later one, even an equal one
    task: asyncio.Task[None] = field(init=False)
    stale: asyncio.Event = field(default_factory=asyncio.Event)
    since: int = 0  # its last run saw the entries up to here
    sent_index: int = -1
    sent_digest: str = ""

    def outdate(self) -> None:
        self.session.behind.add(self)
        self.stale.set()

    def publish(self, answer: Answer) -> None:
        digest = hashlib.sha256(pack(answer.failure or answer.result)).hexdigest()[:32]
        if digest != self.sent_digest or self.sent_index < self.floor:
            self.sent_index, self.sent_digest = max(answer.index, self.since), digest
            update = Update(self.sent_index, digest, answer.result, answer.failure)
            self.session.updates[self.number] = update
            self.session.size += len(answer.result)
            self.session.filled.fire()


class Live:
    def __init__(
        self,
        home: Home,
        log: Log,
        reader: Reader,
        views: Views,
        stop: Callable[[BaseException], None],
    ) -> None:
        self._home, self._log, self._reader, self._views = home, log, reader, views
        self._stop, self._tasks = stop, Tasks(stop)
        self._sessions: dict[str, _Session] = {}
        self._interests: Interests[_Watch] = Interests()  # of the views that are up to date
        self._matched = 0  # the entries up to here have met all interests

    def close(self) -> None:
        for name in list(self._sessions):
            self._forget(name)

    def amend(self, name: str, amendment: Amendment) -> bool:
        """False if there is no such session."""
        if amendment.opens:
            self._open(name)
        if not (session := self._sessions.get(name)):
            return False
        for number in amendment.dropped:
            if watch := session.watches.pop(number, None):
                watch.task.cancel()
                session.behind.discard(watch)  # a task that never began tidies nothing
        for number, (view, floor) in amendment.wanted.items():
            if not (watch := session.watches.get(number)):
                watch = session.watches[number] = _Watch(session, number, view)
                watch.task = session.tasks.start(self._keep(watch))
            if floor > watch.sent_index:
                watch.floor = floor
                watch.outdate()
        return True

    async def news(self, name: str) -> bytes | None:
        """A session's updates, as soon as it has any. None if there is no such session."""
        if not (session := self._sessions.get(name)):
            return None
        session.visited_at = time.monotonic()
        if not session.updates:
            await session.filled.wait(POLL_S if self._log.reign else FOLLOWER_POLL_S)
        updates, session.updates, session.size = session.updates, {}, 0
        session.emptied.fire()
        settled = 0 if session.behind else self._matched
        return pack(News(updates, settled, bool(self._log.reign), bool(session.timed)))

    def _open(self, name: str) -> None:
        if not self._sessions:  # an app that nobody watches pays nothing
            self._matched = self._log.applied
            self._tasks.start(self._match())
            self._tasks.start(self._forget_abandoned())
        self._sessions.setdefault(name, _Session(self._stop))

    def _forget(self, name: str) -> None:
        session = self._sessions.pop(name)
        session.tasks.cancel()
        session.filled.fire()
        if not self._sessions:
            self._tasks.cancel()

    async def _forget_abandoned(self) -> None:
        while True:
            await asyncio.sleep(POLL_S)
            for name, session in list(self._sessions.items()):
                if time.monotonic() - session.visited_at > FORGET_S:
                    self._forget(name)

    async def _keep(self, watch: _Watch) -> None:
        log, session = self._log, watch.session
        try:
            while True:
                await log.progress.until(lambda: log.applied >= watch.floor)
                async with session.slots:
                    await session.emptied.until(lambda: session.size < NEWS_BYTES)
                    began = time.monotonic()
                    await self._refresh(watch)
                took_s = time.monotonic() - began
                await asyncio.sleep(min(took_s, LONGEST_REST_S))
                wait_s = self._home.settings.watch_refresh_seconds + took_s
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(wait_s if watch in session.timed else None):
                        await watch.stale.wait()
        finally:
            self._interests.discard(watch)
            session.behind.discard(watch)
            session.timed.discard(watch)

    async def _refresh(self, watch: _Watch) -> None:
        session, reads = watch.session, Reads()
        self._interests.discard(watch)
        watch.stale.clear()
        watch.since = self._log.applied
        watch.publish(answer := await self._run(watch.view, reads))
        if reads.partial or (answer.failure and answer.failure.code in PASSING):
            session.timed.add(watch)
        else:
            session.timed.discard(watch)

        # The entries that were matched while it ran have yet to meet what it read.
        if self._matched - watch.since > self._home.settings.touched_ring // 2:
            watch.outdate()
        elif not watch.stale.is_set():
            session.behind.discard(watch)
            self._interests.add(watch, reads)
            if self._matched > watch.since:
                self._matched = watch.since
                self._log.progress.fire()

    async def _run(self, view: Watched, reads: Reads) -> Answer:
        settings = self._home.settings
        chain = Chain(view.caller, view.role, organization=view.organization)
        # The kind says only how the view reads other apps.
        job = Job("strong" if self._log.reign else "stale", [Call(view.method, view.args)], chain)
        job.deadline = time.time() + settings.request_seconds
        try:
            turn = admit(self._home, job, 0, await self._views.methods())
            if not isinstance(turn, Turn):
                return turn
            turn.reads = reads
            answer = await self._views.run(turn)
        except ShoalError as error:
            reads.partial = True  # the fault lay outside the run, so no write need mend it
            return Answer(0, failure=error.failure)
        if len(answer.result) > (limit := settings.max_watched_bytes):
            problem = f"the result of a watched view may take {limit:,} bytes: watch a part of it"
            return Answer(answer.index, failure=Failure("TOO_LARGE", problem))
        return answer

    async def _match(self) -> None:
        while True:
            await self._log.progress.until(lambda: self._log.applied > self._matched)
            with self._reader.frozen() as state:
                records, self._matched = state.records(self._matched), state.index
                if records is None:
                    self._outdate(list(self._interests), state.index)
                count = cache(state.count)
                for index, record in records or ():
                    if record.switch:  # an upgrade
                        self._outdate(list(self._interests), index)
                    for space, key, _ in record.writes:
                        self._outdate(self._interests.of_write(space, key, count), index)

    def _outdate(self, watches: list[_Watch], index: int) -> None:
        for watch in watches:
            if watch.since < index:
                self._interests.discard(watch)
                watch.outdate()
