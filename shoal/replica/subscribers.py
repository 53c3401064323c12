"""Who receives an app's events. It is kept in the app's own state, so no event can miss one."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Mapping

import msgspec

from shoal import values
from shoal.directory.client import Directory
from shoal.errors import ShoalError
from shoal.jobs import Answer
from shoal.mail import Subscribing, Subscription
from shoal.replica.writer import End, Writer
from shoal.runs import Outcome, Write
from shoal.store import Reader, Record
from shoal.waiting import Signal

SPACE = "!subscribers"
VERSIONS = "!subscribed"  # by subscriber: the version of it whose receivers those are
FORGET_S = 60  # and at once when an app subscribes, which may be in place of one that was deleted


class Subscribers:
    def __init__(self, writer: Writer, reader: Reader) -> None:
        self._writer, self._replaced = writer, Signal()
        rows = reader.scan(SPACE, "", None, reader.count(SPACE), False)
        self._all = {key: msgspec.json.decode(value, type=Subscription) for key, value in rows}
        rows = reader.scan(VERSIONS, "", None, reader.count(VERSIONS), False)
        self._versions = {id: int(version) for id, version in rows}
        self._tell_writer()

    async def replace(self, given: Subscribing) -> Answer | Outcome | None:
        """Set all that some apps hear, unless a later version of theirs has done so."""
        versions = {id: n for id, n in given.versions.items() if n >= self._versions.get(id, 0)}
        writes = self._change(versions, [each for each in given.all if each.id in versions])
        # Runs that began without them must commit before they do.
        async with self._writer.paused():
            end = self._commit(writes)
        self._replaced.fire()
        return await end

    async def forget_deleted(self, directory: Directory) -> None:
        """Or each event would be copied for them, and count towards its run's limit."""
        while True:
            await self._replaced.wait(FORGET_S)
            if ids := sorted({*self._versions, *(each.id for each in self._all.values())}):
                with contextlib.suppress(ShoalError):
                    for id in await directory.run("strong", "deleted", ids=ids):
                        self.remove(id)

    def remove(self, id: str) -> None:
        if id in self._versions or any(each.id == id for each in self._all.values()):
            self._commit(self._change({id: None}, []))

    def _change(self, versions: Mapping[str, int | None], now: list[Subscription]) -> list[Write]:
        gone = [key for key, each in self._all.items() if each.id in versions]
        added = {f"{each.id} {each.method}": each for each in now}
        self._all = {key: each for key, each in self._all.items() if key not in gone} | added
        self._versions = {id: n for id, n in {**self._versions, **versions}.items() if n}
        self._tell_writer()
        return [
            *((SPACE, key, None) for key in gone if key not in added),
            *((SPACE, key, values.encode(each)) for key, each in added.items()),
            *((VERSIONS, id, values.encode(n) if n else None) for id, n in versions.items()),
        ]

    def _commit(self, writes: list[Write]) -> End:
        return self._writer.commit(Record(time.time(), b"null", writes, []))

    def _tell_writer(self) -> None:
        by_event = defaultdict(list)
        for each in self._all.values():
            by_event[each.event].append(each)
        self._writer.subscriptions = dict(by_event)
