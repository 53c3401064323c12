"""Joins the consensus state machine to a store, a clock and the other replicas."""

import asyncio
import contextlib
import logging
import random
import time
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from shoal.consensus import Message, Raft, Ready, Snapshot, Timing
from shoal.jobs import pack
from shoal.network import Unreachable
from shoal.replica.clock import Clock
from shoal.replica.post import EAGER_S, Post, unpack_parcel
from shoal.replica.reign import Reign
from shoal.store import Store, snapshots
from shoal.waiting import Signal, Tasks

if TYPE_CHECKING:
    from shoal.settings import Settings

TICK_S = 0.1
# The next entry or heartbeat carries the commit index for free. It gets a message of its own, after
# this long, only while a view or a stream at some follower has lately waited for news.
ANNOUNCE_S = 0.001
# A long backlog is applied in slices, with heartbeats between them.
SLICE_S = 0.05
# What one tick cuts from the log at most, for the same reason.
CUT_ENTRIES = 8192
CUT_BYTES = 8 * 1024 * 1024
ENTRY_BYTES = 128  # what an entry takes in memory, beside its data
NO_ROOM_S = 10
# It is older than any log, so it is dropped unsent, and another is asked for.
NO_SNAPSHOT = Snapshot(index=-1, term=0, members=[], size=0)

logger = logging.getLogger(__name__)


class SnapshotArrived(Exception):
    """The store is about to be replaced, so all that reads it must stop."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot


class Log:
    """The disk is written on the event loop. All that arrives meanwhile shares the next fsync."""

    def __init__(
        self,
        node: str,
        store: Store,
        settings: "Settings",
        ask: Callable[[str, str, Any], asyncio.Future[Any]],
        stop: Callable[[BaseException], None],
        progress: Signal,
    ) -> None:
        durable = store.load()
        self.clock = Clock()
        self.raft = Raft(node, durable, Timing(), random.Random(), self.clock.now())
        self.applied = durable.applied
        self.reign: Reign | None = None
        self.progress = progress
        self._store, self._settings, self._stop = store, settings, stop
        self._sizes = deque(
            len(e.data) for e in durable.entries[: self.applied - durable.base_index]
        )
        self._size = sum(self._sizes)  # of the applied entries that the log still holds
        self._closed = self._flush_due = self._announce_due = False
        self._eager_until = 0.0
        self._ask = ask
        self._post = Post(lambda to, parcel: ask(to, "deliver", parcel), self._receive, self.clock)
        self.tasks = Tasks(stop)
        self.tasks.start(self._keep_time())

    def close(self) -> None:
        self._closed = True
        self.tasks.cancel()
        self._end_reign()
        self.progress.fire()

    def deliver(self, parcel: bytes) -> bytes:
        """Take another replica's messages. What is for it in turn is returned, and not sent."""
        messages, quiet = unpack_parcel(parcel)
        self.clock.set_slow(True) if quiet else self.clock.stir()
        replies = self._receive(messages, held_for=messages[0].sender)
        return pack((replies, time.monotonic() < self._eager_until))

    def _receive(self, messages: list[Message], held_for: str | None = None) -> list[Message]:
        if self._closed:
            return []
        self.raft.tick(self.clock.now())
        for message in messages:
            self.raft.step(message)
        return self._flush(held_for)

    def want_news(self) -> None:
        """Each reply to the leader will say so, but the next may be a heartbeat away."""
        now, leader = time.monotonic(), self.raft.leader
        if now > self._eager_until and leader and leader != self.raft.node:
            self.tasks.start(self._ask_for_news(leader))
        self._eager_until = now + EAGER_S

    async def _ask_for_news(self, leader: str) -> None:
        with contextlib.suppress(Unreachable):
            await self._ask(leader, "hasten", self.raft.node)

    def hasten(self, node: str) -> None:
        self._post.hasten(node)
        self._flush()

    def nominate(self, term: int) -> None:
        self.raft.tick(self.clock.now())
        self.raft.nominate(term)
        self.flush_soon()

    def flush_soon(self) -> None:
        if not self._flush_due:
            self.clock.stir()
            self._flush_due = True
            asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self, held_for: str | None = None) -> list[Message]:
        self._flush_due = False
        held: list[Message] = []
        until = time.monotonic() + SLICE_S
        try:
            while not self._closed and (ready := self.raft.ready()):
                if ready.early:
                    self._post.send_appends(ready.early, self.raft.members)
                self._keep(ready)
                self.raft.persisted()
                held += [message for message in ready.messages if message.to == held_for]
                self._post.send([message for message in ready.messages if message.to != held_for])
                self._serve_snapshot(ready)
                if time.monotonic() > until:
                    self.flush_soon()
                    break
        except Exception as error:
            # What is in memory may now be ahead of the disk, so nothing more may come of it.
            self.close()
            self._stop(error)
        if not self._closed:
            self._notice()
        return held

    def _keep(self, ready: Ready) -> None:
        for offset, data in ready.chunks:
            snapshots.write(self._store.folder, offset, data)
        self._store.write(ready)
        if ready.install:
            raise SnapshotArrived(ready.install)
        if ready.committed:
            self.applied = ready.first_committed + len(ready.committed) - 1
            sizes = [len(entry.data) for entry in ready.committed]
            self._sizes += sizes
            self._size += sum(sizes)

    def _notice(self) -> None:
        leads = self.raft.role == "leader"
        if self.reign and not (leads and self.reign.term == self.raft.term):
            self._end_reign()
        if leads and not self.reign:
            self.reign = Reign(self)
        settled = self.raft.commit == self.raft.last_index  # or an entry on its way will do it
        if settled and not self._announce_due and self.raft.unannounced and self._post.anyone_eager:
            self._announce_due = True
            self.tasks.start(self._announce())
        self.progress.fire()

    def _end_reign(self) -> None:
        if self.reign:
            self.reign.over = True
            self.reign = None

    async def _keep_time(self) -> None:
        while True:
            self.raft.tick(self.clock.now())
            if self.raft.role != "follower":
                self.clock.lead(at_rest=self.raft.at_rest)
            self._flush()
            self._compact()
            await self.clock.sleep(TICK_S)

    async def _announce(self) -> None:
        commit = self.raft.commit
        await asyncio.sleep(ANNOUNCE_S)
        self._announce_due = False
        if commit == self.raft.last_index:
            self.raft.announce()
        self._flush()

    def _compact(self) -> None:
        entries, size = self._settings.log_entries, self._settings.log_bytes
        if self._closed or (len(self._sizes) <= entries * 1.1 and self._size <= size * 1.1):
            return
        index = base = self.raft.base_index
        last, least = base + CUT_ENTRIES, self._size - CUT_BYTES
        held = self._size + ENTRY_BYTES * len(self._sizes)
        if self.raft.keep_from is not None and held <= self._settings.max_log_bytes:
            last = min(last, self.raft.keep_from)
        while (
            index < last
            and self._size > least
            and (len(self._sizes) > entries or self._size > size)
        ):
            self._size -= self._sizes.popleft()
            index += 1
        if index > base:
            self._store.cut(index, *self.raft.compact(index))

    def _serve_snapshot(self, ready: Ready) -> None:
        for chunk in ready.send_chunks:
            chunk.data = snapshots.read(self._store.folder, chunk.offset, chunk.length)
        self._post.send(ready.send_chunks)
        if ready.drop_snapshot:
            snapshots.drop(self._store.folder)
        if ready.wants_snapshot:
            self.tasks.start(self._make_snapshot())

    async def _make_snapshot(self) -> None:
        snapshot = NO_SNAPSHOT
        match await asyncio.to_thread(snapshots.make, self._store):
            case None:
                logger.warning("%s: the disk has no room for a snapshot", self._store.folder)
                await asyncio.sleep(NO_ROOM_S)
            case index, size if index >= self.raft.base_index:
                snapshot = Snapshot(index, *self.raft.position(index), size)
        self.raft.offer(snapshot)
        self._flush()
