"""Who receives an app's events. It is kept in the app's own state, so no event can miss one."""

import time
from collections import defaultdict

import msgspec

from shoal import values
from shoal.jobs import Answer
from shoal.mail import Subscription
from shoal.replica.writer import End, Writer
from shoal.runs import Outcome, Write
from shoal.store import Reader, Record

SPACE = "!subscribers"


class Subscribers:
    def __init__(self, writer: Writer, reader: Reader) -> None:
        self._writer = writer
        rows = reader.scan(SPACE, "", None, reader.count(SPACE), False)
        self._all = {key: msgspec.json.decode(value, type=Subscription) for key, value in rows}
        self._tell_writer()

    async def add(self, subscriptions: list[Subscription]) -> Answer | Outcome | None:
        added = {f"{each.id} {each.method}": each for each in subscriptions}
        self._all |= added
        self._tell_writer()
        await self._writer.rest()  # runs that began without them must commit before they do
        if self._writer.reign.over:
            return None
        return await self._commit([(SPACE, key, values.encode(new)) for key, new in added.items()])

    def remove(self, id: str) -> None:
        if removed := [key for key, each in self._all.items() if each.id == id]:
            self._all = {key: each for key, each in self._all.items() if each.id != id}
            self._tell_writer()
            self._commit([(SPACE, key, None) for key in removed])

    def _commit(self, writes: list[Write]) -> End:
        return self._writer.commit(Record(time.time(), b"null", writes, []))

    def _tell_writer(self) -> None:
        by_event = defaultdict(list)
        for each in self._all.values():
            by_event[each.event].append(each)
        self._writer.subscriptions = dict(by_event)
