"""One app's watched views on one gateway. A replica runs them, and one long poll brings the news.

All that must last is here, so the replica may be lost, or fall asleep, at any moment.
"""

import asyncio
import contextlib
import itertools
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec import Raw

from shoal import values
from shoal.app_group import AppGroup
from shoal.errors import Failure, ShoalError
from shoal.jobs import pack
from shoal.network import Unreachable
from shoal.serve.streams import data_line
from shoal.updates import POLL_S, Amendment, Update, Watched, unpack_news
from shoal.waiting import Signal, Tasks

ANSWER_S = POLL_S + 1.5
PAUSE_S = 0.1


@dataclass(slots=True, eq=False)
class Watch:
    """A view, and its latest state. A reader that is slow skips the states in between."""

    number: int
    view: Watched
    floor: int = 0  # no reader may be shown anything older
    readers: int = 0
    index: int = -1
    digest: str = ""
    failure: Failure | None = None
    frame: bytes = b""
    changed: Signal = field(default_factory=Signal)

    @property
    def id_line(self) -> bytes:
        return b"id: %d:%b\n" % (self.index, self.digest.encode())

    def take(self, update: Update) -> None:
        if update.index < self.index:
            return
        self.index, self.digest, self.failure = update.index, update.digest, update.failure
        self.floor = max(self.floor, update.index)
        if update.failure:
            json = values.encode({"index": update.index, "error": update.failure.as_json()})
            self.frame = self.id_line + b"event: failure\n" + data_line(json)
        else:
            json = values.encode({"index": update.index, "result": Raw(update.result)})
            self.frame = self.id_line + data_line(json)
        self.changed.fire()


class Live:
    def __init__(self, group: AppGroup) -> None:
        self._group = group
        self._by_view: dict[Watched, Watch] = {}
        self._by_number: dict[int, Watch] = {}
        self._numbers = itertools.count()
        self._unsaid: set[int] = set()  # the watches that the session has yet to hear about
        self._amended = Signal()
        self._settled = 0  # an index at which all watches were known to be true
        self._timed = False
        self._following: asyncio.Task[None] | None = None
        self._keeping_awake: asyncio.Task[None] | None = None
        self._tasks = Tasks()

    @contextlib.contextmanager
    def watching(self, view: Watched, floor: int) -> Iterator[Watch]:
        """A view's watch, which will reach the index `floor`. Some replica must have got there."""
        if not (watch := self._by_view.get(view)):
            watch = Watch(next(self._numbers), view)
            self._by_view[view] = self._by_number[watch.number] = watch
        watch.readers += 1
        if watch.index < floor:
            watch.floor = max(watch.floor, floor)
            self._say(watch)
        if not self._following or self._following.done():
            self._following = self._tasks.start(self._follow())
        try:
            yield watch
        finally:
            watch.readers -= 1
            if not watch.readers:
                del self._by_view[view], self._by_number[watch.number]
                self._say(watch)

    def _say(self, watch: Watch) -> None:
        self._unsaid.add(watch.number)
        self._amended.fire()

    async def _follow(self) -> None:
        while self._by_number:
            self._unsaid.clear()  # the next session will be told all
            try:
                if self._group.app.asleep:
                    await self._let_sleep()
                elif node := await self._best_node():
                    await self._hold_session(node)
                else:
                    await asyncio.sleep(PAUSE_S)
            except* (Unreachable, TimeoutError):
                await asyncio.sleep(PAUSE_S)

    async def _let_sleep(self) -> None:
        """A sleeping app is woken only if it has something to tell."""
        last_change = self._group.app.rest.index - 1  # its last entry says only that it dozes
        owed = any(watch.index < watch.floor for watch in self._by_number.values())
        if owed or self._timed or self._settled < last_change:
            self._group.rouse()
        await self._group.changed.wait(POLL_S)

    async def _best_node(self) -> str | None:
        """The leader's, since a follower hears of a commit late unless each write pays to tell it.

        Failing that, the one that has got furthest.
        """
        reports = await self._group.poll("report", None)
        ranks = {n: (r.term if r.role == "leader" else -1, r.commit) for n, r in reports.items()}
        return max(ranks, key=ranks.__getitem__, default=None)

    async def _hold_session(self, node: str) -> None:
        session, self._unsaid = secrets.token_hex(8), set(self._by_number)
        await self._amend(node, session, opens=True)
        async with asyncio.TaskGroup() as group:
            amending = group.create_task(self._keep_amending(node, session))
            while self._by_number:
                news = unpack_news(await self._ask(node, "updates", session))
                for number, update in news.updates.items():
                    if watch := self._by_number.get(number):
                        watch.take(update)
                self._settled, self._timed = max(self._settled, news.settled), news.timed
                if news.timed and (not self._keeping_awake or self._keeping_awake.done()):
                    self._keeping_awake = self._tasks.start(self._keep_awake())
                if not news.leads and await self._best_node() != node:
                    break
            amending.cancel()

    async def _keep_amending(self, node: str, session: str) -> None:
        while True:
            await self._amended.until(lambda: self._unsaid)
            await self._amend(node, session, opens=False)

    async def _amend(self, node: str, session: str, *, opens: bool) -> None:
        amendment = Amendment(opens, {}, [])
        while self._unsaid:
            if watch := self._by_number.get(number := self._unsaid.pop()):
                amendment.wanted[number] = (watch.view, watch.floor)
            else:
                amendment.dropped.append(number)
        await self._ask(node, "amend_watches", session, pack(amendment))

    async def _ask(self, node: str, method: str, *args: Any) -> Any:
        async with asyncio.timeout(ANSWER_S):
            if answer := await self._group.ask(node, method, *args):
                return answer
        raise Unreachable(sent=True)  # it has lost the session

    async def _keep_awake(self) -> None:
        with contextlib.suppress(ShoalError):
            await self._group.run("stale", "__newest_event")
        await asyncio.sleep(POLL_S / 2)
