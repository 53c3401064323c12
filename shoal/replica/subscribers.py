"""Who receives an app's events. It is kept in the app's own state, so no event can miss one."""

import time
from collections import defaultdict

import msgspec

from shoal import values
from shoal.mail import Subscription
from shoal.replica.writer import End, Writer
from shoal.runs import Write
from shoal.store import Reader, Record

SPACE = "!subscribers"


class Subscribers:
    def __init__(self, writer: Writer, reader: Reader) -> None:
        self._writer = writer
        rows = reader.scan(SPACE, "", None, reader.count(SPACE), False)
        self._all = {key: msgspec.json.decode(value, type=Subscription) for key, value in rows}
        self._tell_writer()

    def add(self, subscriptions: list[Subscription]) -> End:
        added = {f"{each.id} {each.method}": each for each in subscriptions}
        self._all |= added
        return self._commit([(SPACE, key, values.encode(each)) for key, each in added.items()])

    def remove(self, id: str) -> None:
        if removed := [key for key, each in self._all.items() if each.id == id]:
            self._all = {key: each for key, each in self._all.items() if each.id != id}
            self._commit([(SPACE, key, None) for key in removed])

    def _commit(self, writes: list[Write]) -> End:
        self._tell_writer()
        return self._writer.commit(Record(time.time(), b"null", writes, []))

    def _tell_writer(self) -> None:
        by_event = defaultdict(list)
        for each in self._all.values():
            by_event[each.event].append(each)
        self._writer.subscriptions = dict(by_event)
