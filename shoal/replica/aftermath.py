"""What is left to do after an upgrade. The app's state notes it, so any leader finishes it."""

import asyncio
import contextlib
import time

import msgspec

from shoal import values, wiring
from shoal.abi import Abi
from shoal.directory.tables import Deployment, Upgrade
from shoal.errors import ShoalError
from shoal.names import heard_event
from shoal.replica import code
from shoal.replica.neighbours import Neighbours
from shoal.replica.once import finish
from shoal.replica.turns import Home
from shoal.replica.writer import Writer
from shoal.runs import Write
from shoal.store import Reader, Record
from shoal.waiting import Signal

UNTOLD = "!untold"  # switches that the directory or a publisher has yet to hear of
UNTIDY = "!untidy"  # attempts that may have left rows which aren't live
PAUSE_S = 0.2


class Untold(msgspec.Struct):
    upgrade: Upgrade
    chunks: int
    events: list[str]  # those whose receivers it changed


def untold(generation: int, upgrade: Upgrade, chunks: int, old: Abi, new: Abi) -> Write:
    before, after = ({(m.name, m.on) for m in abi.methods if m.on} for abi in (old, new))
    events = sorted(on for _, on in before ^ after)
    return UNTOLD, f"{generation:020}", values.encode(Untold(upgrade, chunks, events))


def untidy(generation: int) -> Write:
    return UNTIDY, f"{generation:020}", b"null"


class Aftermath:
    def __init__(
        self,
        home: Home,
        writer: Writer,
        reader: Reader,
        neighbours: Neighbours,
        alone: asyncio.Lock,
    ) -> None:
        """An upgrade holds `alone` for as long as it stages rows."""
        self._home, self._writer, self._reader = home, writer, reader
        self._neighbours, self._alone = neighbours, alone
        self._attempted = Signal()
        self._told = writer.tasks.start(self._tell())
        writer.tasks.start(self._tidy())

    @property
    def pending(self) -> bool:
        return bool(self._reader.count(UNTOLD) or self._reader.count(UNTIDY))

    def tidy_soon(self) -> None:
        self._attempted.fire()

    async def told(self, deadline: float) -> bool:
        """Whether the directory and all publishers have heard of every switch before this reign."""
        await asyncio.wait([self._told], timeout=deadline - time.time())
        await self._writer.reign.confirm()
        return self._told.done()

    async def _tell(self) -> None:
        if not (notes := self._notes(UNTOLD)):
            return None
        switches = [msgspec.json.decode(note, type=Untold) for _, note in notes]
        switches[-1].upgrade.index = self._reader.generations.version
        events = {on for switch in switches for on in switch.events}
        while True:
            with contextlib.suppress(ShoalError):
                await self._resubscribe(await self._tell_directory(switches[-1]), events)
                return await self._strike(UNTOLD, notes)
            await asyncio.sleep(PAUSE_S)

    async def _tell_directory(self, switch: Untold) -> list[Deployment]:
        abi = code.declared(self._reader)
        await self._neighbours.directory.run(
            "call",
            "upgraded",
            id=self._home.id,
            upgrade=switch.upgrade,
            size=switch.chunks,
            receivers=wiring.receivers(abi),
            narrower=[event.name for event in abi.events],
            has_open_routes=abi.has_open_routes,
        )
        return await self._neighbours.directory.wired(self._home.id)

    async def _resubscribe(self, apps: list[Deployment], events: set[str]) -> None:
        home = self._home
        own = [app for app in apps if app.id == home.id]
        for name in [app.name for app in apps]:
            if any(heard_event(on, home.name, name) for on in events):
                deadline = time.monotonic() + home.settings.request_seconds
                if publisher := await self._neighbours.find(name, deadline, afresh=True):
                    args = wiring.subscribing(apps, name, own)
                    await publisher.group.run("call", "__subscribe", args)

    async def _tidy(self) -> None:
        while True:
            await self._attempted.until(lambda: self._reader.count(UNTIDY))
            async with self._alone:
                notes = self._notes(UNTIDY)
            after: str | None = ""
            while after is not None:
                async with self._alone:
                    after = await self._discard_some(after)
                await asyncio.sleep(0)
            await self._strike(UNTIDY, notes)

    async def _discard_some(self, after: str) -> str | None:
        """Returns the place after which to go on, or None at the end."""
        live, places = self._reader.generations, [at for at, _, _ in self._reader.places(after)]
        if dead := [at for at in places if live.space(at) is None]:
            await self._commit(Record(time.time(), b"null", [], [], discard=dead))
            return after
        return places[-1] if places else None

    def _notes(self, space: str) -> list[tuple[str, bytes]]:
        return self._reader.scan(space, "", None, self._reader.count(space), False)

    async def _strike(self, space: str, notes: list[tuple[str, bytes]]) -> None:
        writes: list[Write] = [(space, key, None) for key, _ in notes]
        await self._commit(Record(time.time(), b"null", writes, []))

    async def _commit(self, record: Record) -> None:
        await self._writer.reign.steady()
        await finish(self._writer.commit(record, remember=True))
