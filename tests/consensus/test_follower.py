"""Rules that matter only in rare orders of events, shown with hand-made messages."""

from random import Random

from shoal.consensus import DATA, Chunk, Durable, Entry, Member, Raft, Snapshot, Timing
from shoal.consensus.messages import Append, VoteRequest

MEMBERS = [Member(f"{node}0", node, voter=True) for node in "abc"]


def follower(terms=(), vote=None):
    entries = [Entry(term, DATA, b"") for term in terms]
    return Raft("c", Durable("c0", 2, vote, 0, 0, MEMBERS, entries, 0), Timing(), Random(0), 0)


def header(sender, to_id="c0"):
    return sender, f"{sender}0", "c", to_id, 2


def test_a_store_votes_once_in_a_term_even_across_a_restart():
    raft = follower()
    for sender in "ab":
        raft.step(VoteRequest(*header(sender), False, 1, 0, 0))
    ready = raft.ready()
    assert (ready.vote, [vote.to for vote in ready.messages]) == ((2, "a0"), ["a"])
    restarted = follower(vote="a0")
    restarted.step(VoteRequest(*header("b"), False, 1, 0, 0))
    assert not restarted.ready()


def test_a_store_does_not_vote_in_the_name_of_the_one_it_replaced():
    raft = follower()
    raft.step(VoteRequest(*header("a", to_id="lost"), False, 1, 0, 0))
    assert not raft.ready()


def test_a_heartbeat_commits_only_as_far_as_it_shows_the_logs_to_agree():
    raft = follower(terms=[1, 1, 1])
    raft.step(Append(*header("a"), round=1, after_index=1, after_term=1, commit=3, entries=[]))
    assert raft.commit == 1


def test_a_late_append_does_not_shorten_the_log():
    raft = follower(terms=[2, 2, 2])
    raft.step(Append(*header("a"), 1, 0, 0, 0, entries=[Entry(2, DATA, b"")]))
    assert raft.last_index == 3


def test_a_late_snapshot_does_not_shorten_the_log():
    raft = follower(terms=[2, 2, 2])
    raft.step(Chunk(*header("a"), Snapshot(2, 2, MEMBERS, size=1), 1, 0, 1, b"x"))
    assert (raft.ready().install, raft.last_index) == (None, 3)
