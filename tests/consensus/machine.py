"""A host for one replica, whose disk is in memory and whose state is a digest of its entries."""

from dataclasses import dataclass
from hashlib import blake2b

from msgspec import msgpack, structs

from shoal.consensus import Durable, Message, Raft, Snapshot

CRASH_POINTS = ("before the vote", "before the transaction", "before the replies")
FIRST_STATE = bytes(16)

_decode = msgpack.Decoder(Message).decode


def digest(state, entry):
    return blake2b(state + msgpack.encode(entry), digest_size=16).digest()


class Disk:
    def __init__(self, store_id, members):
        self.durable = Durable(store_id, 0, None, 0, 0, members, [], 0)
        self.state = FIRST_STATE
        self.sync()

    def sync(self):
        self._synced = (self.durable.applied, self.state)

    def lose_power(self):
        self.durable.applied, self.state = self._synced

    def cut(self, index, term, members, entries):
        d = self.durable
        d.base_index, d.base_term, d.base_members, d.entries = index, term, members, entries
        self.sync()

    @property
    def end(self):
        """The last term and index, which elections compare."""
        index = self.durable.base_index + len(self.durable.entries)
        return self.term_at(index), index

    def term_at(self, index):
        d = self.durable
        return d.base_term if index == d.base_index else d.entries[index - d.base_index - 1].term

    def holds(self, index, term):
        return index < self.durable.base_index or (
            index <= self.end[1] and self.term_at(index) == term
        )


@dataclass
class Packet:
    message: Message  # for routing; the receiver gets what `data` decodes to
    data: bytes
    stamp: int


@dataclass
class Read:
    round: int
    term: int
    stamp: int
    floor: int  # what was committed anywhere when it arrived
    needs: int | None = None  # once confirmed, the index to apply first
    served: int | None = None  # the index that it read


@dataclass
class Call:
    term: int
    answered: bool = False


class Machine:
    """Every call into the replica is followed by the checker's look at it."""

    def __init__(self, node, disk, timing, rng, checker, send):
        self.node = node
        self._timing, self._rng, self._checker, self._send = timing, rng, checker, send
        self.raft = None
        self.crash_point = None
        self.replace_disk(disk)

    def replace_disk(self, disk):
        self.crash()
        self.disk = self._checker.disks[disk.durable.id] = disk

    def start(self, now):
        self.disk.lose_power()
        durable = structs.replace(self.disk.durable, entries=list(self.disk.durable.entries))
        self.raft = Raft(self.node, durable, self._timing, self._rng, now)
        self._calls, self._reads = {}, []
        self._incoming = self._outgoing = b""

    def crash(self):
        self.raft = self.crash_point = self.making = None

    @property
    def leads(self):
        return self.raft is not None and self.raft.role == "leader"

    def tick(self, now):
        self.raft.tick(now)
        self._look()

    def receive(self, packet):
        self.raft.step(_decode(packet.data))
        self._checker.received(self.raft, packet)
        self._look()

    def call(self, *data):
        call = self._calls[self.raft.propose(data)] = Call(self.raft.term)
        return call

    def read(self):
        checker = self._checker
        read = Read(self.raft.read(), self.raft.term, checker.stamp(), checker.commit)
        self._reads.append(read)
        self._look()
        return read

    def compact(self, index):
        durable = self.disk.durable
        entries = durable.entries[index - durable.base_index :]
        self.disk.cut(index, *self.raft.compact(index), entries)

    def finish_snapshot(self):
        (snapshot, self._outgoing), self.making = self.making, None
        self.raft.offer(snapshot)

    def drain(self):
        while ready := self.raft.ready():
            self._checker.look_at(self.raft)
            if not self._carry_out(ready):
                self.crash()
                return
            self.raft.persisted()
            self._look()
        self._look()

    def _carry_out(self, ready):
        """Returns whether the process lived to the end."""
        disk, dying = self.disk, ready.vote or ready.entries or ready.install
        self._post(ready.early)
        if dying and self.crash_point == "before the vote":
            return False
        if ready.vote:
            disk.durable.term, disk.durable.vote = ready.vote
            disk.sync()
            self._checker.voted(disk.durable)
        if dying and self.crash_point == "before the transaction":
            return False
        self._receive_snapshot(ready)
        self._transact(ready)
        if dying and self.crash_point == "before the replies":
            return False
        self._post(ready.messages)
        self._send_snapshot(ready)
        return True

    def _transact(self, ready):
        disk, durable = self.disk, self.disk.durable
        if ready.entries:
            durable.entries[ready.first_index - durable.base_index - 1 :] = ready.entries
            self._checker.stored(disk, ready.first_index, ready.entries)
        for index, entry in enumerate(ready.committed, ready.first_committed):
            self._checker.applying(disk, index, entry)
            durable.applied, disk.state = index, digest(disk.state, entry)
            call = self._calls.pop(index, None)
            if call and call.term == entry.term:
                call.answered = True
                self._checker.counts["calls"] += 1
        if ready.entries:
            disk.sync()

    def _receive_snapshot(self, ready):
        for offset, data in ready.chunks:
            self._incoming = self._incoming[:offset] + data
        if snapshot := ready.install:
            _, state = msgpack.decode(self._incoming)
            self._checker.installing(self.disk, ready, state)
            self.disk.durable.applied, self.disk.state = snapshot.index, state
            self.disk.cut(snapshot.index, snapshot.term, snapshot.members, [])

    def _send_snapshot(self, ready):
        if ready.wants_snapshot:
            assert self.making is None, "a snapshot was asked for twice"
            index = self.disk.durable.applied
            # The padding makes two files of one index differ, as copies of a database do.
            file = msgpack.encode((bytes(self._rng.randrange(20)), self.disk.state))
            self.making = Snapshot(index, *self.raft.position(index), len(file)), file
        for chunk in ready.send_chunks:
            chunk.data = self._outgoing[chunk.offset : chunk.offset + chunk.length]
        self._post(ready.send_chunks)
        if ready.drop_snapshot:
            self._outgoing = None

    def _post(self, messages):
        for message in messages:
            self._checker.sending(self.disk, message)
            self._send(Packet(message, msgpack.encode(message), self._checker.stamp()))

    def _look(self):
        raft, checker = self.raft, self._checker
        checker.look_at(raft)
        if self._reads:
            self._reads = [read for read in self._reads if self.leads and read.term == raft.term]
            for read in self._reads:
                if read.needs is None and raft.confirmed >= read.round:
                    checker.confirmed(raft, read)
                    read.needs = raft.commit
                if read.needs is not None and self.disk.durable.applied >= read.needs:
                    read.served = self.disk.durable.applied
                    checker.served(read)
            self._reads = [read for read in self._reads if read.served is None]
