"""One term of leadership: replicating entries, committing them and confirming reads."""

from collections.abc import Collection
from math import inf

from msgspec import msgpack

from shoal.consensus.log import MEMBERS, NOOP, Entry, Log
from shoal.consensus.membership import next_members
from shoal.consensus.messages import Accepted, Append, Envelope, Message, Rejected, Stranger
from shoal.consensus.peer import Peer
from shoal.consensus.timing import Timing


class Rounds:
    """Each batch of appends is a round. Replies echo it, and so prove when they were asked."""

    def __init__(self) -> None:
        self.sent = 0
        self.wanted = 0  # the round that the latest read waits for
        self.confirmed = 0

    def read(self) -> int:
        # A round that has left proves nothing about now, even if its replies are yet to come.
        self.wanted = self.sent + 1
        return self.wanted


class Leader:
    def __init__(
        self,
        node: str,
        store_id: str,
        term: int,
        log: Log,
        rounds: Rounds,
        timing: Timing,
        now: float,
    ) -> None:
        self._node = node
        self._id = store_id
        self._term = term
        self._log = log
        self._rounds = rounds
        self._timing = timing
        self.peers: dict[str, Peer] = {}
        self._voters: list[Peer] = []
        self._meet_members(now)
        log.append([Entry(term, NOOP, b"")])
        self._first_index = log.last_index

        self._found: dict[str, str] = {}  # by node, the ids of stores that are not members
        self._to_probe: list[str] = []
        self._surveyed_at = -inf
        self._recent_commit = 0  # at most a heartbeat old; a member that has it keeps up
        self.announcing = False
        self.successor: Peer | None = None
        self._handover_ends_at = 0.0

    def _meet_members(self, now: float) -> None:
        known, self.peers = self.peers, {}
        for member in self._log.members:
            if member.id != self._id:
                peer = known.get(member.node)
                if peer is None or peer.member.id != member.id:
                    header = (self._node, self._id, member.node, member.id, self._term)
                    peer = Peer(member, header, self._log.last_index + 1, heard_at=now)
                peer.member = member
                self.peers[member.node] = peer
        self._voters = [peer for peer in self.peers.values() if peer.member.voter]

    # Quorums. The leader is always a voter itself.

    def has_quorum(self, now: float) -> bool:
        heard = sum(now - peer.heard_at < self._timing.election_s for peer in self._voters)
        return 1 + heard > (1 + len(self._voters)) // 2

    def count(self) -> None:
        """Commit what a majority has stored, and confirm the round that a majority answered."""
        log, rounds = self._log, self._rounds
        stored = _reached_by_majority([log.stored, *[peer.match for peer in self._voters]])
        if stored > log.commit and self._may_commit(stored):
            log.commit = stored
        if rounds.wanted > rounds.confirmed and self._knows_commit():
            answered = [rounds.sent, *[peer.answered_round for peer in self._voters]]
            rounds.confirmed = max(rounds.confirmed, _reached_by_majority(answered))

    def _may_commit(self, index: int) -> bool:
        # An entry of an earlier term can be on a majority and still be overwritten.
        return index >= self._first_index

    def _knows_commit(self) -> bool:
        # Until then, earlier leaders may have committed more than this one knows.
        return self._log.commit >= self._first_index

    # Replies, all of this term.

    def hear(self, message: Envelope, now: float) -> Peer | None:
        """The member that sent a message, if it is one."""
        peer = self.peers.get(message.sender)
        if peer is None or peer.member.id != message.sender_id:
            return None
        peer.heard_at = now
        return peer

    def on_reply(self, peer: Peer, reply: Accepted | Rejected, now: float) -> None:
        peer.answered_round = max(peer.answered_round, reply.round)
        if isinstance(reply, Accepted):
            peer.accept(reply.index, now)
            if peer.match >= self._log.commit:
                peer.transfer = None
        elif reply.round > peer.rewound_round:
            peer.rewind(self._log.last_before(reply.index, reply.index_term), self._rounds.sent)
        self.count()

    def on_stranger(self, message: Stranger) -> None:
        # A late reply from a store that has been replaced since must not oust its replacement.
        peer = self.peers.get(message.sender)
        if message.expected_id == (peer.member.id if peer else ""):
            self._found[message.sender] = message.sender_id

    # Sending.

    def lacks_commit(self, peer: Peer) -> bool:
        log = self._log
        return peer.next_index > log.base_index and peer.sent_commit < min(
            log.commit, peer.next_index - 1
        )

    def is_at_rest(self, wanted: Collection[str], now: float) -> bool:
        placed = not wanted or {*wanted} == {self._node, *self.peers}
        return placed and all(
            peer.member.voter
            and peer.match == peer.sent_commit == self._log.last_index
            and now - peer.heard_at < self._timing.silence_s
            for peer in self.peers.values()
        )

    def appends(self, now: float) -> list[Message]:
        """The next round: entries where there is room, and empty appends where one is due."""
        log, timing, rounds = self._log, self._timing, self._rounds
        rounds.sent += 1
        appends: list[Message] = []
        for peer in self.peers.values():
            while (
                log.base_index < peer.next_index <= log.last_index
                and len(peer.in_flight) < timing.window
            ):
                entries = log.batch(peer.next_index, log.last_index, timing.max_append_bytes)
                appends.append(self._append(peer, entries, now))
                peer.in_flight.append(peer.next_index - 1)
            if self._is_due(peer, now):
                appends.append(self._append(peer, [], now))
        for node in self._to_probe:
            # Addressed to no store, so that whichever is there names itself.
            appends.append(Append(self._node, self._id, node, "", self._term, 0, 0, 0, 0, []))
        self._to_probe = []
        self.announcing = False
        if not self._voters:
            self.count()
        return appends

    def _is_due(self, peer: Peer, now: float) -> bool:
        if now - peer.sent_at >= self._timing.heartbeat_s:
            return True
        if self.announcing and self.lacks_commit(peer):
            return True
        # Reads that arrive while a round is out wait for its reply, and share the next.
        return peer.member.voter and peer.sent_round == peer.answered_round < self._rounds.wanted

    def _append(self, peer: Peer, entries: list[Entry], now: float) -> Append:
        # Even a heartbeat follows all that was sent, so its rejection reveals a lost append.
        log = self._log
        after = max(peer.next_index - 1, log.base_index)
        peer.next_index += len(entries)
        peer.sent_at = now
        peer.sent_round = self._rounds.sent
        peer.sent_commit = min(log.commit, after + len(entries))
        return Append(*peer.header, peer.sent_round, after, log.term_at(after), log.commit, entries)

    # Membership and handover.

    def converge(self, wanted: Collection[str], now: float) -> None:
        """Take one step towards having the group on the wanted nodes."""
        log = self._log
        if now - self._surveyed_at >= self._timing.heartbeat_s:
            self._surveyed_at = now
            self._recent_commit = log.commit
            self._to_probe = [n for n in wanted if n not in self.peers and n != self._node]
        if self.successor and now >= self._handover_ends_at:
            self.successor = None
        elif not self.successor and self._may_change_members():
            self._change_members(wanted, now)

    def _may_change_members(self) -> bool:
        # A change that an earlier leader left uncommitted counts as one in progress.
        return self._knows_commit() and self._log.members_index <= self._log.commit

    def _change_members(self, wanted: Collection[str], now: float) -> None:
        log = self._log
        current = [
            node
            for node, peer in self.peers.items()
            if peer.match >= max(self._recent_commit, log.members_index)
            and now - peer.heard_at < self._timing.silence_s
            and node not in self._found
        ]
        members = next_members(
            log.members,
            wanted,
            leader=self._node,
            found=self._found,
            current=[self._node, *current],
        )
        if members:
            log.append([Entry(self._term, MEMBERS, msgpack.encode(members))])
            self._meet_members(now)
            self._found.clear()
        elif self._node not in wanted and 1 + len(self._voters) > len(wanted):
            heirs = [node for node in current if node in wanted]
            if heirs:
                self.hand_over(heirs[0], now)

    def hand_over(self, node: str, now: float) -> None:
        peer = self.peers.get(node)
        if peer and peer.member.voter:
            self.successor = peer
            self._handover_ends_at = now + self._timing.election_s

    def may_leave_to(self, peer: Peer, now: float) -> bool:
        """Whether the peer can win at once, and no call or read would be left without an answer."""
        return (
            peer.match == self._log.applied == self._log.last_index
            and self._rounds.confirmed >= self._rounds.wanted
            and now - peer.heard_at < self._timing.silence_s
        )


def _reached_by_majority(values: list[int]) -> int:
    return sorted(values)[(len(values) - 1) // 2]
