"""The leader's clock: it makes delays and retries ready, and posts scheduled runs."""

import contextlib
import time
from collections.abc import Awaitable, Callable
from math import inf

from shoal import values
from shoal.abi import Abi, Method
from shoal.chains import CADENCE, Chain
from shoal.errors import ShoalError
from shoal.mail import Mail, Message, Post, Release
from shoal.replica.once import finish
from shoal.replica.turns import Home
from shoal.replica.writer import Writer
from shoal.runs import Write
from shoal.schedules import SET_BACK_S, next_due
from shoal.store import Reader, Record

# When the app began, under "", and when each scheduled method last came due.
SPACE = "!schedules"
# The clock may be set meanwhile, so no wait is longer than this.
LONGEST_WAIT_S = 30


def start(state: Reader) -> Record:
    """The record that starts an app's schedules, and fixes their grid unless a backup has."""
    now = time.time()
    began = state.get(SPACE, "") or values.encode(now)
    return Record(now, b"null", [(SPACE, "", began)], [], mail=[Release([])])


def changes(old: Abi, new: Abi, now: float) -> list[Write]:
    """A schedule that an upgrade adds or changes starts now, and has missed no earlier time."""
    before, after = (
        {m.name: (m.every, m.cron, m.zone) for m in abi.methods if m.every or m.cron}
        for abi in (old, new)
    )
    return [
        (SPACE, name, values.encode(now) if name in after else None)
        for name in before | after
        if before.get(name) != after.get(name)
    ]


class Timers:
    def __init__(
        self,
        home: Home,
        writer: Writer,
        reader: Reader,
        methods: Callable[[], Awaitable[dict[str, Method]]],
    ) -> None:
        self._home, self._writer, self._reader, self._methods = home, writer, reader, methods
        self._scheduled: dict[str, tuple[Method, float]] | None = None  # with when each is due

    def next_due(self) -> float:
        if self._scheduled is None:  # not known yet
            return 0
        dues = [due for _, due in self._scheduled.values()]
        return min([self._reader.outbox.next_due() or inf, *dues])

    async def work(self) -> None:
        now = time.time()
        while True:
            if time.time() < now - SET_BACK_S:
                self._scheduled = None
            if self._scheduled is None and self._reader.get(SPACE, ""):
                with contextlib.suppress(ShoalError):  # the bundle did not load, but may next time
                    timed = [m for m in (await self._methods()).values() if m.every or m.cron]
                    self._scheduled = {m.name: (m, self._next_due(m)) for m in timed}
            now = time.time()
            writes, mail, due = self._schedules(now)
            if first := self._reader.outbox.next_due():
                due = min(due, first)
                if first <= now:
                    mail.append(Release(self._reader.outbox.due(now)))
            if mail:
                await finish(self._writer.commit(Record(now, b"null", writes, [], mail=mail)))
            else:
                await self._writer.mailed.wait(min(due - now, LONGEST_WAIT_S))

    def _schedules(self, now: float) -> tuple[list[Write], list[Mail], float]:
        """The runs to post now, one however many times were missed, and when to look again."""
        writes: list[Write] = []
        mail: list[Mail] = []
        again = inf
        for name, (method, due) in (scheduled := self._scheduled or {}).items():
            if due > now:
                again = min(again, due)
            elif not self._reader.outbox.is_waiting(
                f"~{name}"
            ):  # runs of one schedule never overlap
                message = Message(self._home.name, name, b"{}", Chain(trail=CADENCE))
                mail.append(Post(message, name=f"~{name}"))
                writes.append((SPACE, name, values.encode(now)))
                scheduled[name] = (method, self._next_due(method, now))
        return writes, mail, again

    def _next_due(self, method: Method, last: float | None = None) -> float:
        def after(moment: float) -> float:
            return next_due(method, float(began), moment) or inf

        began, now = self._reader.get(SPACE, "") or b"0", time.time()
        last = last or float(self._reader.get(SPACE, method.name) or began)
        # It last ran by a clock that was wrong. To wait would skip more than the run made early.
        if last > now + SET_BACK_S and after(after(now)) <= last:
            return after(now)
        return after(last)
