"""Both ends of sending a snapshot, one chunk at a time. The files are the host's."""

from collections.abc import Collection
from math import inf

from shoal.consensus.log import Log, Snapshot
from shoal.consensus.messages import Chunk, ChunkReply
from shoal.consensus.peer import Peer, Transfer
from shoal.consensus.ready import Ready
from shoal.consensus.timing import Timing


class Sender:
    """Shares one file among the followers whose next entry has been cut from the log."""

    def __init__(self, log: Log, timing: Timing) -> None:
        self._log = log
        self._timing = timing
        self._asked_at_index: int | None = None
        self._snapshot: Snapshot | None = None
        self._serial = 0
        self._behind_since: dict[str, float] = {}  # by store

    def offer(self, snapshot: Snapshot) -> None:
        self._asked_at_index = None
        self._snapshot = snapshot
        self._serial += 1

    def keep_from(self, peers: Collection[Peer], now: float) -> int | None:
        needed = [] if self._asked_at_index is None else [self._asked_at_index]
        if self._snapshot and not any(peer.transfer for peer in peers):
            needed.append(self._snapshot.index)  # just offered
        for peer in peers:
            if peer.transfer and now - peer.transfer.advanced_at < self._timing.patience_s:
                if peer.next_index > self._log.base_index:
                    needed.append(peer.match)
                elif self._snapshot:
                    needed.append(self._snapshot.index)
        return max(min(needed), self._log.base_index) if needed else None

    def fill(self, ready: Ready, peers: Collection[Peer], now: float) -> None:
        timing, base_index = self._timing, self._log.base_index
        behind = [
            peer
            for peer in peers
            if peer.next_index <= base_index and now - peer.heard_at < timing.patience_s
        ]
        listening = [peer for peer in behind if now - peer.heard_at < timing.silence_s]
        self._behind_since = {p.member.id: self._behind_since.get(p.member.id, now) for p in behind}
        if self._snapshot is None:
            # One that died just before the cut would cost a copy, and hold the log for nothing.
            needed = any(p.heard_at >= self._behind_since[p.member.id] for p in listening)
            if needed and self._asked_at_index is None:
                self._asked_at_index = self._log.applied
                ready.wants_snapshot = True
        elif not behind or self._snapshot.index < base_index:
            self._snapshot = None
            ready.drop_snapshot = True
        else:
            for peer in listening:
                self._send(ready, peer, self._snapshot, now)

    def _send(self, ready: Ready, peer: Peer, snapshot: Snapshot, now: float) -> None:
        if peer.transfer is None or peer.transfer.serial != self._serial:
            peer.transfer = Transfer(self._serial, advanced_at=now)
        transfer = peer.transfer
        if now - transfer.sent_at >= self._timing.silence_s:
            transfer.sent_at = now
            length = min(self._timing.chunk_bytes, snapshot.size - transfer.offset)
            chunk = Chunk(*peer.header, snapshot, self._serial, transfer.offset, length)
            ready.send_chunks.append(chunk)

    def on_reply(self, peer: Peer, reply: ChunkReply, now: float) -> None:
        transfer = peer.transfer
        if transfer and (reply.serial, reply.offset) == (transfer.serial, transfer.offset):
            if reply.received > transfer.offset:
                transfer.advanced_at = now
            transfer.offset = reply.received
            transfer.sent_at = -inf


class Receiver:
    """Puts chunks in order for the host to write. A restart begins the file again."""

    def __init__(self) -> None:
        self.whole: Snapshot | None = None  # until the host is told to install it
        self._file = (0, 0)  # the leader's term and serial
        self._received = 0
        self._chunks: list[tuple[int, bytes]] = []

    def take(self, chunk: Chunk) -> int:
        """Keep the chunk if it comes next. Returns how many bytes of its file are here."""
        file = (chunk.term, chunk.serial)
        if file > self._file:
            self._file, self._received = file, 0
        if file != self._file:
            return 0
        if chunk.offset == self._received:
            self._chunks.append((chunk.offset, chunk.data))
            self._received += len(chunk.data)
            if self._received == chunk.snapshot.size:
                self.whole = chunk.snapshot
        return self._received

    def fill(self, ready: Ready) -> None:
        if self._chunks:
            ready.chunks, self._chunks = self._chunks, []
            ready.install, self.whole = self.whole, None
