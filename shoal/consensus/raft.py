"""One replica's part in a group: its term and vote, elections, and following a leader."""

from collections.abc import Collection, Sequence
from math import inf
from random import Random

from shoal.consensus import snapshots
from shoal.consensus.election import Ballot
from shoal.consensus.leader import Leader, Rounds
from shoal.consensus.log import DATA, Durable, Entry, Log, Member, Snapshot
from shoal.consensus.messages import (
    Accepted,
    Append,
    Chunk,
    ChunkReply,
    Handover,
    Header,
    Message,
    Outdated,
    Rejected,
    Stranger,
    Vote,
    VoteRequest,
)
from shoal.consensus.nomination import Report, Role
from shoal.consensus.peer import Peer
from shoal.consensus.ready import Ready
from shoal.consensus.timing import Timing


class Raft:
    """After any calls, the host carries out `ready()` until that has nothing left to do."""

    def __init__(
        self, node: str, durable: Durable, timing: Timing, rng: Random, now: float
    ) -> None:
        self.id = durable.id
        self.node = node
        self.term = durable.term
        self.leader: str | None = None  # None once it has been silent for `silence_s`
        self._vote = durable.vote
        self._stored_vote = (durable.term, durable.vote)
        self._log = Log(durable)
        self._timing = timing
        self._rng = rng
        self._now = now
        self._wanted: list[str] = []
        self._outbox: list[Message] = []
        self._storing = 0  # how many entries the host is writing
        self._rounds = Rounds()
        self._sender = snapshots.Sender(self._log, timing)
        self._receiver = snapshots.Receiver()
        self._leading: Leader | None = None
        self._ballot: Ballot | None = None
        # Until then a leader, or a candidate with this store's vote, is presumed to be at work.
        self._loyal_until = -inf
        self._stand_at = self._election_deadline()
        self.tick(now)

    # What the host may read.

    @property
    def role(self) -> Role:
        if self._leading:
            return "leader"
        if self._ballot:
            return "candidate"
        return "follower" if any(m.id == self.id for m in self._voters) else "learner"

    @property
    def commit(self) -> int:
        return self._log.commit

    @property
    def last_index(self) -> int:
        return self._log.last_index

    @property
    def base_index(self) -> int:
        return self._log.base_index

    @property
    def members(self) -> list[Member]:
        return self._log.members

    @property
    def confirmed(self) -> int:
        """The highest round in which a majority still followed this leader."""
        return self._rounds.confirmed

    @property
    def unannounced(self) -> bool:
        """Whether `announce()` has anything to tell."""
        return self._leading is not None and any(map(self._leading.lacks_commit, self._peers))

    @property
    def transferring(self) -> bool:
        """Whether a handover waits for the log to come to rest. The host holds new work back."""
        return self._leading is not None and self._leading.successor is not None

    @property
    def at_rest(self) -> bool:
        """Whether this leads, and has nothing to send but heartbeats."""
        return self._leading is not None and self._leading.is_at_rest(self._wanted, self._now)

    @property
    def keep_from(self) -> int | None:
        """Compacting past this index would make a snapshot's receiver start again."""
        return self._sender.keep_from(self._peers, self._now)

    def report(self) -> Report:
        log = self._log
        place = (log.last_index, log.last_term, log.commit)
        members = (log.members, log.members_index <= log.commit)
        return Report(self.node, self.id, self.term, self.role, self.leader, *place, *members)

    def position(self, index: int) -> tuple[int, list[Member]]:
        """The term and the members at an applied index."""
        return self._log.position(index)

    # What the host may ask for.

    def propose(self, data: Sequence[bytes]) -> int:
        """Append entries, as the leader. Returns the index of the last."""
        self._require_lead()
        self._log.append([Entry(self.term, DATA, item) for item in data])
        return self._log.last_index

    def read(self) -> int:
        """The round that must be `confirmed`, and then `commit` applied, before a read."""
        self._require_lead()
        return self._rounds.read()

    def announce(self) -> None:
        """Send the commit index to followers that lack it, without waiting for an append."""
        if self._leading:
            self._leading.announcing = True

    def nominate(self, term: int) -> None:
        """Stand now, unless the term has moved on or this replica knows better."""
        if term == self.term and self._is_free() and self.role != "learner":
            # A pre-vote under way goes on, or frequent nominations would void its grants.
            if self._ballot and self._ballot.pre:
                self._ballot.asked_at = -inf
            else:
                self._stand(pre=True)

    def want(self, nodes: Sequence[str]) -> None:
        """Name the nodes that should hold the group, for whenever this replica leads."""
        self._wanted = list(dict.fromkeys(nodes))

    def transfer(self, node: str) -> None:
        """Hand leadership to another voter, if that can be done within `election_s`."""
        if self._leading:
            self._leading.hand_over(node, self._now)

    def compact(self, index: int) -> tuple[int, list[Member]]:
        """Forget the entries up to an applied index. Returns its `position()`."""
        return self._log.compact(index)

    def offer(self, snapshot: Snapshot) -> None:
        """Describe the file that `Ready.wants_snapshot` asked for."""
        self._sender.offer(snapshot)

    def tick(self, now: float) -> None:
        self._now = now
        if self._leading:
            if self._leading.has_quorum(now):
                self._leading.converge(self._wanted or [m.node for m in self.members], now)
            else:
                self._step_down()
        elif self._is_free():
            self.leader = None
            if self.role != "learner" and (now >= self._stand_at or len(self._voters) == 1):
                self._stand(pre=True)

    def step(self, message: Message) -> None:
        if message.to_id != self.id:
            # This store has made none of the promises of the one that the sender means.
            if isinstance(message, Append):
                self._outbox.append(Stranger(*self._answer(message, message.term), message.to_id))
            return
        if message.term < self.term:
            if isinstance(message, Append | VoteRequest):
                self._outbox.append(Outdated(*self._answer(message, self.term)))
            return
        if message.term > self.term:
            self.term, self._vote = message.term, None
            self._step_down()

        match message:
            case Append():
                self._on_append(message)
            case Accepted() | Rejected() if self._leading:
                if peer := self._leading.hear(message, self._now):
                    self._leading.on_reply(peer, message, self._now)
            case Chunk():
                self._on_chunk(message)
            case ChunkReply() if self._leading:
                if peer := self._leading.hear(message, self._now):
                    self._sender.on_reply(peer, message, self._now)
            case Stranger() if self._leading:
                self._leading.on_stranger(message)
            case VoteRequest():
                self._on_vote_request(message)
            case Vote() if self._ballot and self._ballot.number == message.ballot:
                self._count_vote(self._ballot, message.sender_id)
            case Handover() if self.role != "learner":
                self._stand(pre=False)

    def ready(self) -> Ready:
        """Drain what there is to do."""
        ready, log = Ready(), self._log
        self._receiver.fill(ready)
        if ready.install or self._stored_vote != (self.term, self._vote):
            ready.vote = self._stored_vote = (self.term, self._vote)
        if ready.install:
            return ready  # replies wait, as they may vouch for entries that follow the snapshot

        if self._leading:
            self._lead(self._leading, ready)
        elif self._ballot:
            self._canvass(self._ballot)
        self._sender.fill(ready, self._peers, self._now)
        ready.messages, self._outbox = self._outbox, []

        ready.first_index, ready.first_committed = log.stored + 1, log.applied + 1
        ready.entries = log.between(ready.first_index, log.last_index)
        last = min(log.commit, log.applied + self._timing.max_apply_entries)
        ready.committed = log.batch(ready.first_committed, last, self._timing.max_apply_bytes)
        log.applied += len(ready.committed)
        self._storing = len(ready.entries)
        return ready

    def persisted(self) -> None:
        """The last Ready has been carried out."""
        self._log.stored += self._storing
        self._storing = 0
        if self._leading:
            self._leading.count()

    # Leading.

    @property
    def _peers(self) -> Collection[Peer]:
        return self._leading.peers.values() if self._leading else ()

    def _require_lead(self) -> None:
        if not self._leading:
            raise RuntimeError(f"the replica on {self.node} is not the leader")

    def _lead(self, leader: Leader, ready: Ready) -> None:
        if leader.successor and leader.may_leave_to(leader.successor, self._now):
            # Stepping down first leaves no healthy leader for a late Handover to disturb.
            self._outbox.append(Handover(*leader.successor.header))
            self._step_down()
        elif ready.vote:
            # A sole voter leads before its term is stored, and a crash would let it reuse that.
            self._outbox += leader.appends(self._now)
        else:
            ready.early = leader.appends(self._now)

    def _step_down(self) -> None:
        if self._leading:
            self._stand_at = self._election_deadline()
        self.leader = self._leading = self._ballot = None

    # Following.

    def _answer(self, message: Message, term: int) -> Header:
        return self.node, self.id, message.sender, message.sender_id, term

    def _follow(self, leader: str | None) -> None:
        self.leader, self._ballot = leader, None
        self._loyal_until = self._now + self._timing.silence_s
        self._stand_at = self._election_deadline()

    def _on_append(self, append: Append) -> None:
        self._follow(append.sender)
        log, header = self._log, self._answer(append, self.term)
        if log.holds(append.after_index, append.after_term):
            log.merge(append.after_index, append.entries)
            agreed = append.after_index + len(append.entries)
            log.commit = max(log.commit, min(append.commit, agreed))
            self._outbox.append(Accepted(*header, append.round, agreed))
        elif log.blank:
            self._outbox.append(Rejected(*header, append.round, -1, 0))
        else:
            index = log.last_before(append.after_index, append.after_term)
            self._outbox.append(Rejected(*header, append.round, index, log.term_at(index)))

    def _on_chunk(self, chunk: Chunk) -> None:
        self._follow(chunk.sender)
        if self._receiver.whole:
            return  # the host has one file, and has yet to install it
        header, snapshot = self._answer(chunk, self.term), chunk.snapshot
        # Installing what the log already holds would drop later entries that it vouched for.
        if not self._log.holds(snapshot.index, snapshot.term):
            received = self._receiver.take(chunk)
            if not self._receiver.whole:
                self._outbox.append(ChunkReply(*header, chunk.serial, chunk.offset, received))
                return
            self._log.restore(snapshot)
        self._outbox.append(Accepted(*header, 0, snapshot.index))

    # Elections.

    @property
    def _voters(self) -> list[Member]:
        return [member for member in self._log.members if member.voter]

    def _election_deadline(self) -> float:
        return self._now + self._timing.election_s * self._rng.uniform(1, 1.4)

    def _is_free(self) -> bool:
        return not self._leading and self._now >= self._loyal_until

    def _stand(self, *, pre: bool) -> None:
        if not pre:
            self.term, self._vote = self.term + 1, self.id
            self._follow(None)
        self._stand_at = self._election_deadline()
        self._ballot = Ballot(self._rng.getrandbits(48), pre, self._voters)
        self._count_vote(self._ballot, self.id)

    def _canvass(self, ballot: Ballot) -> None:
        # Asking again costs little, and reaches a voter whose leader has gone silent since.
        if self._now - ballot.asked_at >= self._timing.heartbeat_s:
            ballot.asked_at = self._now
            request = (ballot.pre, ballot.number, self._log.last_index, self._log.last_term)
            for voter in ballot.undecided:
                header = (self.node, self.id, voter.node, voter.id, self.term)
                self._outbox.append(VoteRequest(*header, *request))

    def _count_vote(self, ballot: Ballot, voter_id: str) -> None:
        ballot.granted.add(voter_id)
        if ballot.won and ballot.pre:
            self._stand(pre=False)
        elif ballot.won:
            self.leader, self._ballot, self._loyal_until = self.node, None, -inf
            self._leading = Leader(
                self.node, self.id, self.term, self._log, self._rounds, self._timing, self._now
            )

    def _on_vote_request(self, request: VoteRequest) -> None:
        # A learner votes if it is asked by id: it may not have heard of its promotion yet.
        if self._log.blank or not self._is_up_to_date(request):
            return
        if request.pre:
            if not self._is_free():
                return
            if request.sender < self.node:
                self._ballot = None  # of two that stand at once one yields, or they split the vote
        elif self._vote in (None, request.sender_id):
            self._vote = request.sender_id
            self._follow(self.leader)
        else:
            return
        self._outbox.append(Vote(*self._answer(request, self.term), request.ballot))

    def _is_up_to_date(self, request: VoteRequest) -> bool:
        ours = (self._log.last_term, self._log.last_index)
        return (request.last_term, request.last_index) >= ours
