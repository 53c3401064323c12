import pytest

from shoal.consensus.messages import Append, Rejected
from tests.consensus.group import Group


def appends_to(group, node):
    return [m for m in group.sent if isinstance(m, Append) and m.to == node]


def test_a_call_is_answered_only_once_a_majority_has_it():
    group = Group()
    group.paused = {"b", "c"}
    call = group["a"].call(b"x")
    group.settle()
    assert not call.answered
    group.paused = {"c"}
    group.settle()
    assert call.answered


def test_an_answered_call_outlives_a_power_cut():
    group = Group()
    call = group["a"].call(b"x")
    group.settle()
    assert call.answered
    for machine in group.machines.values():
        machine.start(group.now)
    assert group["a"].disk.durable.applied < 2
    group.run_until(lambda: group.checker.commit == 3 and group.agree("abc"))
    assert group["c"].disk.durable.entries[1].data == b"x"


def test_a_sole_voter_leads_at_once_and_commits_only_what_is_persisted():
    group = Group("a")
    group["a"].start(group.now)
    assert group.leaders == ["a"]
    group.settle()
    raft = group["a"].raft
    index = raft.propose([b"x"])
    assert raft.ready().entries
    assert raft.commit < index
    raft.persisted()
    assert [entry.data for entry in raft.ready().committed] == [b"x"]


def test_a_follower_refuses_calls_and_reads():
    follower = Group()["b"].raft
    with pytest.raises(RuntimeError, match="not the leader"):
        follower.propose([b"x"])
    with pytest.raises(RuntimeError, match="not the leader"):
        follower.read()


def test_appends_pipeline_up_to_the_window_and_the_rest_go_together():
    group = Group(window=2)
    group.sent.clear()
    for _ in range(7):
        group["a"].call(b"x")
        group["a"].drain()
    assert [len(m.entries) for m in appends_to(group, "b")] == [1, 1]
    group.settle()
    assert [len(m.entries) for m in appends_to(group, "b")] == [1, 1, 5]


def test_steady_calls_need_no_heartbeat_or_announcement():
    group = Group()
    group.sent.clear()
    for _ in range(20):
        group["a"].call(b"x")
        group.run(0.05)
    assert [len(m.entries) for m in appends_to(group, "b")] == [1] * 20


def test_the_last_commit_reaches_followers_when_it_is_announced():
    group = Group()
    leader = group["a"].raft
    group["a"].call(b"x")
    group.settle()
    assert leader.unannounced
    assert group["b"].raft.commit < leader.commit
    leader.announce()
    group.settle()
    assert not leader.unannounced
    assert group.agree("abc")


def test_a_long_divergent_log_is_mended_after_one_rejection():
    group = Group()
    group.isolate("a")
    lost = group["a"].call(*[b"lost"] * 500)
    group.run(3)
    group[group.leaders[0]].call(*[b"kept"] * 300)
    group.settle()
    (other,) = {"b", "c"} - {*group.leaders}
    group[group.leaders[0]].raft.transfer(other)
    group.settle()
    group.sent.clear()
    group.heal()
    group.run_until(lambda: group.agree("abc"))
    assert sum(isinstance(message, Rejected) for message in group.sent) == 1
    assert not lost.answered


@pytest.mark.parametrize(("size", "most"), [(1, 2_000), (1 << 16, 63)])
def test_a_backlog_is_applied_in_bounded_steps(size, most):
    group = Group("a")
    raft = group["a"].raft
    raft.propose([bytes(size)] * (2 * most + 1))
    steps = []
    while ready := raft.ready():
        steps.append(len(ready.committed))
        raft.persisted()
    assert steps == [0, most, most, 1]


def test_entries_that_are_not_applied_cannot_be_compacted():
    raft = Group()["a"].raft
    with pytest.raises(ValueError, match="outside the applied log"):
        raft.compact(raft.propose([b"x"]))
