from shoal.consensus.messages import Append
from tests.consensus.group import Group


def history_of_members(group, until):
    seen = [group.members()]
    for _ in range(200):
        group.run(0.05)
        if group.members() != seen[-1]:
            seen.append(group.members())
        if seen[-1] == until:
            break
    return seen


def test_with_one_holder_of_a_write_wiped_and_the_other_paused_nobody_is_elected():
    group = Group()
    group.isolate("c")
    call = group["a"].call(b"x")
    group.settle()
    assert call.answered
    group.wipe("b")
    group.paused = {"a"}
    group.heal()
    for _ in range(50):
        for machine in group.awake:
            machine.raft.nominate(machine.raft.term)
        group.run(0.1)
        assert group.leaders == []
    group.paused = set()
    group.run_until(lambda: group.members().get("b3") and group.agree("abc"))
    assert group["c"].disk.durable.entries[1].data == b"x"


def test_a_wiped_store_rejoins_as_a_learner_under_its_new_id():
    group = Group()
    group.wipe("c")
    assert group["c"].raft.role == "learner"
    healed = {"a0": True, "b0": True, "c3": True}
    assert history_of_members(group, healed)[1:] == [{**healed, "c3": False}, healed]
    group.run_until(lambda: group.agree("abc"))
    assert group["c"].raft.role == "follower"


def test_a_late_reply_from_a_lost_store_does_not_oust_its_replacement():
    group = Group()
    group.wipe("c")
    group["a"].call(b"x")
    group.exchange()
    late = [packet for packet in group.in_flight if packet.message.sender == "c"]
    group.wipe("c")
    group.run_until(lambda: group.members().get("c4"))
    changes = group.checker.counts["member changes"]
    assert late
    group.in_flight += late
    group.run(1)
    assert group.checker.counts["member changes"] == changes


def test_a_replica_moves_learner_first_and_one_change_at_a_time():
    group = Group(spare="d")
    group["a"].raft.want(["a", "b", "d"])
    stay = {"a0": True, "b0": True}
    assert history_of_members(group, {**stay, "d0": True}) == [
        {**stay, "c0": True},
        {**stay, "c0": True, "d0": False},
        {**stay, "c0": True, "d0": True},
        {**stay, "d0": True},
    ]
    group.run(5)
    assert (group.leaders, group["a"].raft.term) == (["a"], 1)


def test_no_change_begins_while_another_is_uncommitted():
    group = Group(spare="de")
    group.loses = lambda m: isinstance(m, Append) and m.entries and m.to in "bc"
    group["a"].raft.want(list("abcde"))
    group.run(3)
    assert [member.node for member in group["a"].raft.members] == list("abcd")


def test_a_voter_stays_until_its_replacement_has_caught_up():
    group = Group(spare="d")
    group.loses = lambda m: m.to == "d" and not isinstance(m, Append)
    group["a"].raft.want(["a", "b", "d"])
    group.run(5)
    assert group.members() == {"a0": True, "b0": True, "c0": True, "d0": False}


def test_a_leader_that_is_not_wanted_hands_over_and_is_removed():
    group = Group(spare="d")
    for machine in group.awake:
        machine.raft.want(["b", "c", "d"])
    group.run_until(lambda: group.members() == {"b0": True, "c0": True, "d0": True})
    assert group.leaders in (["b"], ["c"], ["d"])
