from msgspec.structs import replace

from shoal.consensus import nominee
from tests.consensus.group import Group


def test_a_nominee_wins_as_soon_as_the_leader_has_been_silent():
    group = Group()
    assert group.nominee() is None
    group["a"].crash()
    group.run(0.65)
    assert group.leaders == []
    chosen = group.nominee(b=3, c=1)
    group[chosen.node].raft.nominate(chosen.term)
    group.settle()
    assert group.leaders == ["c"]


def test_followers_that_lose_the_leader_elect_another_while_all_hear_the_coordinator():
    group = Group()
    group.isolate("a")
    group.run(0.65)
    assert group["a"].raft.report().leader == "a"
    chosen = group.nominee()
    group[chosen.node].raft.nominate(chosen.term)
    group.settle()
    call = group[chosen.node].call(b"x")
    group.settle()
    assert call.answered


def test_a_group_needs_no_coordinator_and_a_leader_without_a_quorum_steps_down():
    group = Group()
    group.isolate("a")
    group.run(1.5)
    assert group.leaders in (["b"], ["c"])


def test_the_best_log_is_nominated_whatever_its_load():
    group = Group()
    group.isolate("b")
    group["a"].call(b"x")
    group.settle()
    group["a"].crash()
    group.run(0.65)
    assert group.nominee(c=100).node == "c"


def test_a_dead_leaders_last_report_does_not_get_it_nominated():
    group = Group()
    group.isolate("a")
    group["a"].call(b"x")
    group.run(0.65)
    assert group.nominee(b=5, c=9).node == "b"


def test_reports_from_an_earlier_term_prove_no_leader():
    reports = [machine.raft.report() for machine in Group().awake]
    reports[2] = replace(reports[2], term=2, leader=None)
    assert nominee(reports, {}) is not None
    assert nominee([], {}) is None


def test_a_nomination_for_an_earlier_term_is_ignored():
    group = Group()
    group["a"].crash()
    group.run(0.65)
    group["b"].raft.nominate(0)
    assert group["b"].raft.role == "follower"


def test_a_follower_that_was_cut_off_does_not_disturb_the_leader():
    group = Group()
    group.loses = lambda message: (message.sender, message.to) == ("a", "c")
    group.run(5)
    assert group["c"].raft.role == "candidate"
    group.heal()
    group.run(0.2)
    assert (group.leaders, group["c"].raft.term, group["c"].raft.leader) == (["a"], 1, "a")


def test_a_candidate_that_wakes_to_old_grants_does_not_disturb_the_leader():
    group = Group()
    group.isolate("a")
    group.run(0.65)
    group["c"].raft.nominate(1)
    group.exchange()
    group.paused = {"c"}
    group.heal()
    group.run(5)
    group.paused = set()
    group.run(1)
    assert (group.leaders, group["c"].raft.term) == (["a"], 1)


def test_a_handover_takes_no_time_and_fails_no_call_or_read():
    group = Group()
    call, read = group["a"].call(b"x"), group["a"].read()
    group["a"].raft.transfer("c")
    assert group["a"].raft.transferring
    group.settle()
    assert group.leaders == ["c"]
    assert call.answered
    assert read.served


def test_a_handover_to_a_paused_node_is_given_up_and_its_waking_disturbs_nothing():
    group = Group()
    group.paused = {"c"}
    group["a"].call(b"x")
    group["a"].raft.transfer("c")
    group.run(1.1)
    assert not group["a"].raft.transferring
    group.paused = set()
    group.run(2)
    assert (group.leaders, group["a"].raft.term) == (["a"], 1)
