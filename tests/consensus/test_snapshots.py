from shoal.consensus import Chunk, Timing
from tests.consensus.group import Group


def group_with_c_behind_the_log():
    group = Group(chunk_bytes=2)
    group.isolate("c")
    write_and_compact(group)
    group.heal()
    return group


def write_and_compact(group):
    leader = group["a"]
    leader.call(b"x")
    group.exchange()
    group.exchange()
    keep_from = leader.raft.keep_from
    leader.compact(leader.disk.durable.applied if keep_from is None else keep_from)


def offsets(group):
    return [message.offset for message in group.sent if isinstance(message, Chunk)]


def test_compaction_does_not_starve_a_follower_that_receives_a_snapshot():
    group = group_with_c_behind_the_log()
    for _ in range(40):
        group.tick()
        write_and_compact(group)
    assert group.checker.counts["snapshots"] == 1
    assert offsets(group).count(0) == 1
    assert group["a"].raft.keep_from is None
    group.run_until(lambda: group.agree("abc"))


def test_a_receiver_that_dies_stops_holding_the_log():
    group = group_with_c_behind_the_log()
    group.run_until(lambda: len(offsets(group)) == 3)
    group["c"].crash()
    assert group["a"].raft.keep_from == 2
    group.run(Timing().patience_s + 1)
    assert group["a"].raft.keep_from is None


def test_a_receiver_that_restarts_gets_the_file_from_its_start():
    group = group_with_c_behind_the_log()
    group.run_until(lambda: len(offsets(group)) == 3)
    group["c"].start(group.now)
    group.run_until(lambda: group.agree("abc"))
    assert offsets(group)[:5] == [0, 2, 4, 0, 2]


def test_no_snapshot_is_made_for_a_follower_that_does_not_answer():
    group = Group()
    group["c"].crash()
    group.run(1)
    for _ in range(5):
        write_and_compact(group)
        assert group["a"].making is None


def test_no_snapshot_is_made_for_a_follower_that_died_just_before_the_cut():
    group = Group()
    group["c"].crash()
    for _ in range(5):
        group.tick()
        write_and_compact(group)
    group.tick()
    group.settle()
    assert group["a"].raft.keep_from is None
    assert not offsets(group)
