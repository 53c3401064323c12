"""What other processes can ask of a replica, and how it recovers from trouble with its store."""

import asyncio
import contextlib
import logging
import os
import shutil
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import to_builtins

from shoal import revocations
from shoal.backups import Header
from shoal.consensus import Member, Report
from shoal.directory.tables import Rest
from shoal.errors import Failure
from shoal.events import Page, ring_ends
from shoal.jobs import Elsewhere, Job, pack
from shoal.network import Network
from shoal.node import Node
from shoal.presence import Announcement, Presence
from shoal.receipts import Signer
from shoal.replica.applog import AppLog, Line
from shoal.replica.desk import Desk
from shoal.replica.log import Log, SnapshotArrived
from shoal.replica.measuring import Measurer
from shoal.replica.neighbours import Neighbours
from shoal.replica.post import NOTHING
from shoal.replica.service import Service
from shoal.replica.sleep import Use
from shoal.replica.turns import Home
from shoal.roster import REPORT_EVERY_S, Orders
from shoal.store import Store, is_damage, set_aside
from shoal.trust.forms import ReplicaClaim
from shoal.trust.keys import NodeKeys
from shoal.updates import unpack_amendment
from shoal.waiting import Signal, Tasks, in_thread

if TYPE_CHECKING:
    from shoal.settings import Settings

POLL_S = 2
RETRY_S = 1

logger = logging.getLogger(__name__)


class _Reopen(Exception):
    """The store was changed behind the log's back."""


class Replica:
    def __init__(
        self, group: str, app: str, node: Node, settings: "Settings", network: Network
    ) -> None:
        self._group, self._app, self._node = group, app, node
        self._settings, self._network = settings, network
        self._folder = node.group_folder(group)
        identity = node.identity()
        self._home = Home(group, app, identity.app_secret(group), settings)
        self._orders = Orders(directory=sorted({*identity.first_nodes, node.name}))
        self._neighbours = Neighbours(self._home, network, self._orders.directory, node.name)
        self._keys, self._measurer = NodeKeys(identity), Measurer(settings)
        self._signer = Signer(app, node.name, self._keys.receipts)
        self._app_log, self._presence = AppLog(self._folder), Presence(settings)
        self._desk = Desk(self._answer, settings)
        self._store: Store | None = None
        self._service: Service | None = None
        self._stop: Callable[[BaseException], None] = lambda _: None
        self._problem: str | None = None
        self._use = Use()
        self._changed = Signal()
        self._life = Tasks().start(self._live())

    # For gateways

    async def exchange(self, session: bytes, jobs: bytes) -> bytes:
        return await self._desk.exchange(session, jobs)

    async def leads(self, after_term: int) -> int | None:
        """This replica's term, as soon as it leads in one later than `after_term`."""
        await self.stir()
        service = await self._when(lambda s: s.leads and s.log.raft.term > after_term)
        return service.log.raft.term if service else None

    async def passes(self, index: int) -> None:
        """Return when an entry after `index` has been applied, or after a while."""
        if self._service:
            self._service.log.want_news()
        await self._when(lambda service: service.log.applied > index)

    async def events(self, after: int) -> bytes | None:
        """The next page of events, which is empty if none came. None if another should be asked."""
        if self._service:
            self._service.log.want_news()
        if service := await self._when(lambda s: s.reader.newest_event() > after):
            with service.reader.frozen() as state:
                return pack(state.events(after))
        in_touch = self._service and self._service.log.raft.report().leader
        return pack(Page([], gap=False)) if in_touch else None

    async def revocations(self, after: int) -> bytes | None:
        """Those that have been applied here. It is no job, so it keeps no app awake."""
        if not self._service:
            return None
        with self._service.reader.frozen() as state:
            return pack(revocations.page(state, after))

    async def amend_watches(self, session: str, amendment: bytes) -> bool:
        service = self._service
        return service.live.amend(session, unpack_amendment(amendment)) if service else False

    async def updates(self, session: str) -> bytes | None:
        return await self._service.live.news(session) if self._service else None

    async def announce(self, announcement: Announcement) -> bool:
        with self._use:
            return self._presence.add(announcement)

    async def present(self, since: tuple[str, int] | None) -> tuple[Any, list[Announcement]]:
        return await self._presence.since(since, POLL_S)

    async def app_log(self) -> list[Line]:
        return list(self._app_log.lines)

    async def begin_backup(self, app: Header, index: int) -> str | Failure | None:
        """A backup's id, or why there is none. None unless this replica gets as far as `index`."""
        if self._service:
            self._service.log.want_news()
        service = await self._when(lambda s: s.log.applied >= index)
        return service.spools.begin(app) if service else None

    async def read_backup(self, id: str, offset: int) -> bytes | None:
        with self._use:
            return await self._service.spools.read(id, offset) if self._service else None

    async def end_backup(self, id: str) -> None:
        if self._service:
            await self._service.spools.end(id)

    async def attest(self, nonce: str, first_index: int) -> dict[str, Any] | None:
        """None unless this replica has got as far as the app's start, and so holds a bundle."""
        if not (service := await self._when(lambda s: s.log.applied >= first_index)):
            return None
        voters = sorted(service.log.raft.report().voters)
        with self._use:
            held = await self._measurer.measure(self._folder)
        claim = ReplicaClaim(
            node=self._node.name,
            kind="software",
            nonce=nonce,
            app=self._app,
            receipt_key=self._keys.receipts.public,
            runtime=held.runtime,
            bundle=held.bundle,
            voters=voters,
        )
        return self._keys.attest(claim)

    async def digest(self, index: int) -> dict[str, Any] | None:
        """Of the state at `index` or later, or failing that, of what it has."""
        with self._use:
            if self._service:
                self._service.log.want_news()
            await self._when(lambda service: service.log.applied >= index)
            return await self._service.digester.digest() if self._service else None

    async def status(self) -> dict[str, Any]:
        status: dict[str, Any] = {"role": "down", "pid": os.getpid(), "problem": self._problem}
        if service := self._service:
            raft = service.log.raft
            status |= {
                "role": raft.role,
                "term": raft.term,
                "commitIndex": raft.commit,
                "appliedIndex": service.log.applied,
                "outbox": len(service.reader.outbox),
                "parked": service.reader.outbox.count_parked(),
                "ring": ring_ends(service.reader.oldest_event(), service.reader.newest_event()),
                "logStart": raft.base_index + 1,
                "search": to_builtins(service.views.search_status()),
            }
        return status

    # For the other replicas

    async def deliver(self, messages: bytes) -> bytes:
        return self._service.log.deliver(messages) if self._service else NOTHING

    async def hasten(self, node: str) -> None:
        """Something at that follower waits for news."""
        if self._service:
            self._service.log.hasten(node)

    # For the coordinator

    async def report(self, seen: Report | None, orders: Orders | None = None) -> Report | None:
        """How the group looks from here, as soon as that is news to one who has `seen`."""
        if orders and orders.index >= self._orders.index:
            self._orders = orders
            self._neighbours.directory.group.place(orders.directory)
            if self._service:
                self._service.log.raft.want(orders.wanted)
        service = await self._when(
            lambda s: not seen or s.log.raft.report().differs(seen), REPORT_EVERY_S
        )
        service = service or self._service
        return service.log.raft.report() if service else None

    async def hand_over(self, node: str) -> None:
        if self._service and not self._service.log.raft.transferring:
            self._service.log.raft.transfer(node)
            self._service.log.flush_soon()

    async def idle_s(self) -> float:
        # A backup, or a check of the store, would end with this replica.
        busy = self._service and self._store and (self._service.spools or self._store.long_reads)
        return 0.0 if busy else self._use.idle_s

    async def doze(self, until: float) -> Rest | None:
        """Get ready to sleep, unless there is something to do before `until`."""
        with contextlib.suppress(Elsewhere):
            if self._service and not self._use.busy:
                return await self._service.doze(until)
        return None

    async def nominate(self, term: int) -> None:
        if self._service:
            self._service.log.nominate(term)

    async def stir(self) -> None:
        """Somebody misses the leader, which a quiet group would be slow to do."""
        if self._service:
            self._service.log.clock.stir()

    async def found(self, members: list[Member]) -> None:
        """Become a first member. A list names stores by id, so it can found no second group."""
        store = self._store
        if store and any(member.id == store.id for member in members) and store.found(members):
            self._stop(_Reopen())

    async def close(self) -> None:
        self._neighbours.close()
        self._life.cancel()
        await asyncio.wait([self._life])
        self._app_log.save()

    async def erase(self, index: int) -> bool:
        """False if the directory has placed the group here again, after its entry `index`."""
        if self._orders.index > index and self._node.name in self._orders.wanted:
            return False
        await self.close()
        for folder in self._folder.parent.glob(f"{self._folder.name}*"):
            await asyncio.to_thread(shutil.rmtree, folder)
        return True

    async def _answer(self, job: Job) -> bytes:
        if self._service is None:
            raise Elsewhere(ran=False)
        try:
            with self._use:
                return await self._service.answer(job)
        except Exception as error:
            if is_damage(error):
                self._stop(error)
                raise Elsewhere(ran=True) from error
            raise

    async def _when(
        self, condition: Callable[[Service], bool], wait_s: float = POLL_S
    ) -> Service | None:
        met = await self._changed.until(lambda: self._service and condition(self._service), wait_s)
        return self._service if met else None

    async def _live(self) -> None:
        while True:
            try:
                with contextlib.ExitStack() as opened:
                    await self._serve(await in_thread(self._open, opened))
            except _Reopen:
                pass
            except Exception as error:
                await self._recover(error)

    def _open(self, opened: contextlib.ExitStack) -> Store:
        return opened.enter_context(contextlib.closing(Store(self._folder, self._settings)))

    async def _serve(self, store: Store) -> None:
        stopped: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()

        def stop(reason: BaseException) -> None:
            if not stopped.done():
                self._store = self._service = None
                log.close()
                stopped.set_result(reason)

        ask = partial(self._network.ask, self._group)
        log = Log(self._node.name, store, self._settings, ask, stop, self._changed)
        log.raft.want(self._orders.wanted)
        service = Service(
            self._home, store, log, self._neighbours, self._signer, self._app_log, stop
        )
        self._store, self._service, self._stop = store, service, stop
        self._changed.fire()
        try:
            reason = await stopped
        finally:
            self._store = self._service = None
            self._desk.close()
            await service.close()
        if not isinstance(reason, SnapshotArrived):
            raise reason
        await in_thread(store.install, reason.snapshot)

    async def _recover(self, error: Exception) -> None:
        where = f"{self._app} on {self._node.name}"
        if is_damage(error):
            kept = set_aside(self._folder)
            self._problem = f"its store was damaged ({error}), and was moved to {kept.name}"
            logger.error("%s: %s. It starts again, empty, as a learner.", where, self._problem)
            return
        problem = f"it had to reopen its store: {type(error).__name__}: {error}"
        if problem != self._problem:
            logger.error("%s: %s", where, problem, exc_info=error)
        self._problem = problem
        await asyncio.sleep(RETRY_S)
