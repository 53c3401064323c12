import pytest

from shoal.consensus import Raft
from shoal.consensus.leader import Leader, Rounds
from tests.consensus.checker import Violation
from tests.consensus.simulator import Simulation, main


def read_in_the_last_round(rounds):
    rounds.wanted = rounds.sent
    return rounds.wanted


PLANTED_BUGS = {
    "a vote without the log check": (
        (Raft, "_is_up_to_date", lambda *_: True),
        "a leader lacks a committed entry",
    ),
    "a commit counted from an old term": (
        (Leader, "_may_commit", lambda *_: True),
        "a committed entry could still be overwritten",
    ),
    "a read confirmed by an earlier round": (
        (Rounds, "read", read_in_the_last_round),
        "a read was confirmed by a round that began before it",
    ),
    "a read before the leader's first commit": (
        (Leader, "_knows_commit", lambda _: True),
        "a read was confirmed before the leader's term had a commit",
    ),
    "a follower that is never sent a snapshot": (
        (Raft, "offer", lambda *_: None),
        "the group did not recover",
    ),
    "two changes of members at once": (
        (Leader, "_may_change_members", lambda _: True),
        "a change of members began before the last committed",
    ),
    "a lost disk that is never replaced": (
        (Leader, "on_stranger", lambda *_: None),
        "the group did not recover",
    ),
    "a leader that never hands over": (
        (Leader, "may_leave_to", lambda *_: False),
        "the group did not recover",
    ),
}
# A short cut for a bug that few runs meet. If the simulator changes, the search finds another seed.
KNOWN_SEEDS = {"a commit counted from an old term": [188]}


def test_the_invariants_hold_and_the_group_recovers_through_every_kind_of_fault(capsys):
    main(["--seeds", "0:100"])
    summary = capsys.readouterr().out
    for activity in ("calls", "reads", "elections", "snapshots", "handovers", "lost disks"):
        assert activity in summary
    for change in ("voters added", "voters removed", "stores replaced"):
        assert change in summary


def test_a_seed_replays_the_same_trace(capsys):
    traces = []
    for seed in ("7", "7", "8"):
        main(["--seed", seed])
        traces.append(capsys.readouterr().out)
    assert traces[0] == traces[1] != traces[2]


@pytest.mark.parametrize("bug", PLANTED_BUGS)
def test_a_planted_bug_is_caught(bug, monkeypatch):
    patch, broken_rule = PLANTED_BUGS[bug]
    monkeypatch.setattr(*patch)
    with pytest.raises(Violation, match=broken_rule):
        for seed in [*KNOWN_SEEDS.get(bug, ()), *range(2_000)]:
            Simulation(seed).run()
