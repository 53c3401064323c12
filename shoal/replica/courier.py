"""The leader's delivery of the messages that are ready in its outbox.

A message's position is its ticket's number, and the callee keeps the answer until a later ticket's
floor says that the row has been dropped. So it takes effect once, whoever leads on either side.
"""

import asyncio
import time
from collections import Counter

from msgspec import Raw
from msgspec.structs import replace

from shoal import values
from shoal.abi import Schema
from shoal.errors import Failure, ShoalError
from shoal.jobs import PENDING, Answer, Call, Delivery, Job, Ticket, pack, unpack_answers
from shoal.mail import ANY_SUBSCRIBER, APP_SENDER, Drop, Fail, Mail, Message, Post
from shoal.names import full_name, split_endpoint
from shoal.replica.neighbours import Neighbours, no_app
from shoal.replica.subscribers import Subscribers
from shoal.replica.turns import Home
from shoal.replica.writer import Writer
from shoal.store import Reader, Record
from shoal.store.outbox import Rows
from shoal.waiting import Signal

PAUSE_S = 0.2
MAX_RUNNING = 512  # messages to one app that are awaiting something
ENTRY_BYTES = 256 * 1024
HOPELESS = ("LOOP", "SAFETY")


class _Entry:
    """Gathers how messages ended, and logs that in entries of a bounded size."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._dropped: list[int] = []
        self._mail: list[Mail] = []
        self._size = 0

    def drop(self, position: int) -> None:
        self._dropped.append(position)

    def add(self, change: Mail, size: int) -> None:
        self._mail.append(change)
        self._size += size
        if self._size > ENTRY_BYTES:
            self.commit()

    def commit(self) -> None:
        if self._dropped or self._mail:
            mail = [Drop(self._dropped), *self._mail]
            self._writer.commit(Record(time.time(), b"null", [], [], mail=mail))
            self._dropped, self._mail, self._size = [], [], 0


class Courier:
    def __init__(
        self,
        home: Home,
        writer: Writer,
        reader: Reader,
        neighbours: Neighbours,
        subscribers: Subscribers,
    ) -> None:
        self._home, self._writer, self._outbox = home, writer, reader.outbox
        self._neighbours, self._subscribers = neighbours, subscribers
        self._sent_up_to: dict[str, int] = {}
        self._serving: set[str] = set()
        self._running: Counter[str] = Counter()
        self._landed = Signal()

    async def work(self) -> None:
        await self._writer.mailed.until(lambda: any(self._outbox.apps()))
        await self._may_send()
        # A deploy or a restore may yet be undone, and then nothing must have come of it.
        while not await self._is_live():
            await asyncio.sleep(PAUSE_S)
        while True:
            for app in set(self._outbox.apps()) - self._serving:
                self._serving.add(app)
                self._writer.tasks.start(self._serve(app))
            await self._writer.mailed.wait()

    async def _may_send(self) -> bool:
        return not self._home.sending or await self._home.sending.wait()

    async def _is_live(self) -> bool:
        deadline = time.monotonic() + self._home.settings.request_seconds
        try:
            own = await self._neighbours.live(self._home.name, deadline)
        except ShoalError:
            return False
        return own.deployment.id == self._home.id

    async def _serve(self, app: str) -> None:
        """One page at a time, so that messages are first tried in the order of their commits."""
        while await self._may_send() and (
            rows := self._outbox.ready(app, self._sent_up_to.get(app, 0))
        ):
            self._sent_up_to[app] = rows[-1][0]
            for row in await self._deliver(app, rows):
                self._running[app] += 1
                self._writer.tasks.start(self._see_through(app, [row]))
            await self._landed.until(lambda: self._running[app] < MAX_RUNNING)
        self._serving.discard(app)

    async def _see_through(self, app: str, rows: Rows) -> None:
        while await self._deliver(app, rows, patient=True):
            await asyncio.sleep(PAUSE_S)
        self._running[app] -= 1
        self._landed.fire()

    async def _deliver(self, app: str, rows: Rows, *, patient: bool = False) -> Rows:
        """Send messages, and log how they ended. Returns those that have yet to end."""
        while (answers := await self._send(app, rows, patient=patient)) is None:
            await asyncio.sleep(PAUSE_S)
        running = []
        entry = _Entry(self._writer)
        for (position, message), answer in zip(rows, answers, strict=True):
            if answer == PENDING:
                running.append((position, message))
            elif fail := self._again(position, message, answer.failure):
                entry.add(fail, len(pack(fail)))
            elif handler := message.on_failure if answer.failure else message.on_success:
                callback = await self._callback(handler, message, answer)
                entry.drop(position)
                entry.add(Post(callback), len(callback.args))
            else:
                entry.drop(position)
        entry.commit()
        return running

    async def _send(self, app: str, rows: Rows, *, patient: bool) -> list[Answer] | None:
        """The answers, or None if the callee can't be reached now."""
        deadline = time.monotonic() + self._home.settings.message_seconds
        try:
            subscribers = {message.subscriber for _, message in rows} - {None, ANY_SUBSCRIBER}
            callee = await self._neighbours.find(app, deadline)
            if callee and subscribers - {callee.deployment.id}:  # either may be the outdated one
                callee = await self._neighbours.find(app, deadline, afresh=True)
            if callee and callee.deployment.stage != "live":
                return None
            # Whoever asked for an event may have been deleted since, and its name taken again.
            id = callee.deployment.id if callee else None
            for gone in (departed := subscribers - {id}):
                self._subscribers.remove(str(gone))
            answers = {p: Answer(0) for p, message in rows if message.subscriber in departed}
            if calls := [self._call(*row) for row in rows if row[0] not in answers]:
                made = [Answer(0, failure=no_app(app).failure)] * len(calls)
                if callee:
                    for delivery in (call.delivery for call in calls if call.delivery):
                        delivery.chain = await self._neighbours.chain_to(
                            callee, delivery.chain, deadline
                        )
                    ticket = Ticket(APP_SENDER + self._home.id, 0, self._outbox.floor(app))
                    job = Job(
                        "mail", calls, source="app", patient=patient, ticket=ticket, resent=True
                    )
                    made = unpack_answers(await callee.group.send(job, deadline))
                answers |= zip([p for p, _ in rows if p not in answers], made, strict=True)
        except ShoalError:
            return None
        return [answers[position] for position, _ in rows]

    def _call(self, position: int, message: Message) -> Call:
        key, is_event = f"{self._home.id}:{message.origin}", message.subscriber is not None
        delivery = Delivery(
            position,
            key,
            message.chain,
            is_event,
            message.expires,
            message.time,
            bool(message.on_success),
        )
        return Call(message.method, message.args, delivery=delivery)

    def _again(self, position: int, message: Message, failure: Failure | None) -> Fail | None:
        """A retry or a parking. None if the message succeeded, or its failure has a handler."""
        if failure is None:
            return None
        waits = self._home.settings.retry_seconds if message.retry_s is None else message.retry_s
        hopeless = failure.code in HOPELESS or "appCode" in failure.details
        if not hopeless and message.attempts < len(waits):
            return Fail(position, failure, time.time() + waits[message.attempts])
        return None if message.on_failure else Fail(position, failure, None)

    async def _callback(self, handler: str, message: Message, answer: Answer) -> Message:
        """A handler gets those that it names: the task's arguments, `args`, `result` or `error`."""
        app, name = split_endpoint(handler, self._home.name)
        end = (
            {"error": answer.failure.as_json()}
            if answer.failure
            else {"result": Raw(answer.result)}
        )
        offered = {**values.decode(message.args), **end}
        if schema := await self._parameters(app, name):
            named = schema.get("properties", {})
            offered |= (
                {"args": Raw(message.args)} if "args" in named and "args" not in offered else {}
            )
            if schema.get("additionalProperties") is False:
                offered = {name: value for name, value in offered.items() if name in named}
        trail = (*message.chain.trail, f"{full_name(message.app)}.{message.method}")
        return Message(app, name, values.encode(offered), replace(message.chain, trail=trail))

    async def _parameters(self, app: str, name: str) -> Schema | None:
        while True:
            deadline = time.monotonic() + self._home.settings.request_seconds
            try:
                found = await self._neighbours.find(app, deadline)
                method = found and await found.method(name, deadline)
                return method.args if method else None
            except ShoalError:
                await asyncio.sleep(PAUSE_S)
