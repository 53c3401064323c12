"""The invariants, checked from outside the replicas, with every disk and message in view."""

from collections import Counter
from itertools import count

from msgspec import msgpack

from shoal.consensus import MEMBERS, Member
from shoal.consensus.messages import Accepted, Append, Vote, VoteRequest
from tests.consensus.machine import FIRST_STATE, digest


class Violation(AssertionError):
    pass


def require(condition, broken_rule):
    if not condition:
        raise Violation(broken_rule)


def _voters(members):
    return {member.id for member in members if member.voter}


def is_majority(store_ids, members):
    voters = _voters(members)
    return 2 * sum(voter in store_ids for voter in voters) > len(voters)


def _members_in(entry):
    return msgpack.decode(entry.data, type=list[Member])


class Checker:
    def __init__(self, founders):
        self.disks = {}  # by store id; a lost disk stays, since what it promised was true
        self.counts = Counter()
        self.stamp = count(1).__next__  # orders messages and reads, with no clock
        self.commit = 0
        self.members = founders  # as of `commit`
        self.states = [FIRST_STATE]  # by committed index
        self._history = [None]  # by committed index: the entry, and the term that committed it
        self._members_at = [founders]
        self._written = {}  # by index and term: the entry, and the term before it
        self._leaders = {}  # by term
        self._votes = {}  # by term and voter
        self._followed = {}  # by term and follower: the stamp of the newest append that it took

    @property
    def reigns(self):
        return {(store_id, term) for term, store_id in self._leaders.items()}

    def possible_members(self):
        """The committed member list, and those that a log holds beyond the commit."""
        yield self.members
        for disk in self.disks.values():
            for index, entry in enumerate(disk.durable.entries, disk.durable.base_index + 1):
                if entry.kind == MEMBERS and index > self.commit:
                    yield _members_in(entry)

    def look_at(self, raft):
        if raft.role == "leader":
            # A sole voter's term is not real until it is stored.
            if self.disks[raft.id].durable.term == raft.term:
                self._check_leader(raft)
            moved = _voters(raft.members) ^ _voters(self.members)
            if raft.commit == self.commit and raft.term == max(self._leaders, default=0):
                require(len(moved) <= 1, "a change of members began before the last committed")
            if raft.commit > self.commit:
                self._check_commit(raft)
        require(raft.commit <= self.commit, "a replica holds an uncommitted entry for committed")

    def _check_leader(self, raft):
        if raft.term not in self._leaders:
            self._leaders[raft.term] = raft.id
            self.counts["elections"] += 1
            bound = [
                store_id
                for store_id, disk in self.disks.items()
                if disk.durable.term > raft.term
                or (disk.durable.term, disk.durable.vote) == (raft.term, raft.id)
            ]
            require(is_majority(bound, raft.members), "a leader lacks a majority's stored votes")
            for index in range(self.commit, 0, -1):
                entry, term = self._history[index]
                if term < raft.term:
                    holds = self.disks[raft.id].holds(index, entry.term)
                    require(holds, "a leader lacks a committed entry")
                    break
        require(self._leaders[raft.term] == raft.id, "two leaders share a term")

    def _check_commit(self, raft):
        own = self.disks[raft.id]
        term = own.term_at(raft.commit)
        holders = [i for i, disk in self.disks.items() if disk.holds(raft.commit, term)]
        require(is_majority(holders, raft.members), "a committed entry is not on a majority")
        for store_id, rival in self.disks.items():
            if store_id not in holders:
                backers = [i for i, disk in self.disks.items() if disk.end <= rival.end]
                could_win = is_majority(backers, raft.members)
                require(not could_win, "a committed entry could still be overwritten")
        for index in range(self.commit + 1, raft.commit + 1):
            entry = own.durable.entries[index - own.durable.base_index - 1]
            if entry.kind == MEMBERS:
                self._change_members(_members_in(entry))
            self._history.append((entry, raft.term))
            self._members_at.append(self.members)
            self.states.append(digest(self.states[-1], entry))
        self.commit = raft.commit

    def _change_members(self, members):
        before, after = _voters(self.members), _voters(members)
        require(len(before ^ after) <= 1, "one change moved two voters")
        for store_id in after - before:
            learned = any(member.id == store_id for member in self.members)
            filled = self.disks[store_id].durable.base_members
            require(learned and filled, "a store became a voter without catching up as a learner")
        ids = {member.node: member.id for member in self.members}
        self.counts["stores replaced"] += sum(ids.get(m.node, m.id) != m.id for m in members)
        self.counts["voters added"] += len(after - before)
        self.counts["voters removed"] += len(before - after)
        self.counts["member changes"] += 1
        self.members = members

    def voted(self, durable):
        if durable.vote:
            first = self._votes.setdefault((durable.term, durable.id), durable.vote)
            require(first == durable.vote, "a store voted twice in a term")

    def stored(self, disk, first_index, entries):
        for index, entry in enumerate(entries, first_index):
            link = (entry, disk.term_at(index - 1))
            known = self._written.setdefault((index, entry.term), link)
            require(known == link, "two logs share an index and term, but not what leads to it")

    def applying(self, disk, index, entry):
        require(index == disk.durable.applied + 1, "entries were applied out of order")
        require(index <= self.commit, "an uncommitted entry was applied")
        require(entry == self._history[index][0], "replicas applied different entries")
        require(disk.holds(index, entry.term), "an entry was applied without being stored")
        require(disk.state == self.states[index - 1], "replicas hold different states")

    def installing(self, disk, ready, state):
        index = ready.install.index
        require(not ready.entries and not ready.committed, "entries came with a snapshot")
        require(index >= disk.durable.applied, "a snapshot took the state back")
        needless = disk.durable.base_members and disk.holds(index + 1, ready.install.term)
        require(not needless, "a snapshot dropped entries that follow it")
        require(state == self.states[index], "a snapshot holds another state than its index")
        require(ready.install.members == self._members_at[index], "a snapshot has wrong members")
        self.counts["snapshots"] += 1

    def sending(self, disk, message):
        self.counts["messages"] += 1
        if isinstance(message, Vote | VoteRequest):
            require(disk.durable.base_members, "an empty store took part in an election")
        if isinstance(message, Accepted) and message.term == disk.durable.term:
            require(message.index <= disk.end[1], "entries were accepted before they were stored")
        if isinstance(message, Vote | VoteRequest | Append):
            require(disk.durable.term >= message.term, "a term got out before it was stored")

    def received(self, raft, packet):
        message = packet.message
        if isinstance(message, Append) and (message.to_id, message.term) == (raft.id, raft.term):
            key = (raft.term, raft.id)
            self._followed[key] = max(self._followed.get(key, 0), packet.stamp)

    def confirmed(self, raft, read):
        asked = [
            m.id for m in raft.members if self._followed.get((raft.term, m.id), 0) > read.stamp
        ]
        fresh = is_majority([raft.id, *asked], raft.members)
        require(fresh, "a read was confirmed by a round that began before it")
        own_term = self.disks[raft.id].term_at(raft.commit) == raft.term
        require(own_term, "a read was confirmed before the leader's term had a commit")

    def served(self, read):
        require(read.served >= read.floor, "a read missed a committed entry")
        self.counts["reads"] += 1
