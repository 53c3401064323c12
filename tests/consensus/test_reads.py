from shoal.consensus.messages import Append
from tests.consensus.group import Group


def test_reads_share_a_round_and_it_rides_on_entries():
    group = Group()
    group.sent.clear()
    reads = [group["a"].read() for _ in range(50)]
    group["a"].call(b"x")
    group.settle()
    assert all(read.served for read in reads)
    assert [len(m.entries) for m in group.sent if isinstance(m, Append)] == [1, 1]


def test_a_sole_voter_confirms_its_own_reads():
    group = Group("a")
    read = group["a"].read()
    group["a"].drain()
    assert read.served


def test_a_new_leader_does_not_read_before_it_knows_what_is_committed():
    group = Group()
    group.isolate("c")
    call = group["a"].call(b"x")
    group.settle()
    assert call.answered
    group["a"].crash()
    # Heartbeats and their rounds get through, but no entry does.
    group.loses = lambda message: isinstance(message, Append) and message.entries
    group.run_until(lambda: group.leaders == ["b"])
    assert group["b"].raft.commit == 1
    read = group["b"].read()
    group.run(0.5)
    assert read.served is None
    group.heal()
    group.run_until(lambda: read.served)
    assert read.served >= 2


def test_replies_from_before_a_pause_confirm_no_read_after_it():
    group = Group()
    group["a"].read()
    group.exchange()
    group.paused = {"a"}
    group.run_until(lambda: group.leaders)
    call = group[group.leaders[0]].call(b"elsewhere")
    group.settle()
    assert call.answered
    group.paused = set()
    read = group["a"].read()
    group.run(1)
    assert read.served is None


def test_an_append_from_before_a_restart_confirms_no_read_after_it():
    group = Group("ab")
    group.run(20)
    group["a"].read()
    group["a"].drain()
    (old,) = group.in_flight
    group.in_flight.clear()
    group["a"].start(group.now)
    group.run(0.7)
    group["a"].raft.nominate(1)
    group.settle()
    read = group["a"].read()
    assert read.round < old.message.round
    group.loses = lambda message: message.sender == "a"
    group.in_flight.append(old)
    group.settle()
    assert group.leaders == ["a"]
    assert read.served is None
