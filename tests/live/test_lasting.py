"""A watch goes on while leaders, replicas and the app itself come and go."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import APPS, LightCluster, error_of, eventually, ok, zipped
from tests.live.watching import watch

SETTINGS = {"SHOAL_TOUCHED_RING": "4", "SHOAL_MAX_EVENT_STREAMS": "3"}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    with LightCluster(tmp_path_factory.mktemp("small") / "data", env=SETTINGS) as cluster:
        yield cluster


def test_it_outlives_the_leader_and_a_gap_in_the_touched_ring(small):
    with small.deploy("shelf.py") as app, watch(app, "get", {"key": "a"}) as watcher:
        assert watcher.next() is None
        status = app.settled()
        small.box.kill_replica(status["id"], status["leader"])
        app.call("put", key="a", value=1)
        assert watcher.next() == 1
        calls = [{"method": "put", "args": {"key": key, "value": 2}} for key in "abcdefghijklmnop"]
        ok(app.post("/batch", {"calls": calls}))
        assert watcher.next() == 2


def test_it_leaves_a_leader_that_is_cut_off_and_goes_back_on_none(small):
    with small.deploy("shelf.py") as app:
        leader = app.settled()["leader"]
        other = next(node for node in small.box.nodes if node != leader)
        with watch(app, "get", {"key": "a"}, node=other) as watcher:
            assert watcher.next() is None
            ok(app.viewed("get", {"key": "a"}, node=leader))  # so that its gate knows the key
            small.box.cut_off.add(leader)
            try:
                eventually(
                    lambda: app.intent("put", {"key": "a", "value": 1}, node=other).is_success
                )
                assert watcher.next() == 1
                resume = {"headers": {"last-event-id": watcher.id}, "node": leader}
                with ThreadPoolExecutor() as thread:  # each first waits for a majority
                    resuming = thread.submit(app.get, "/watch?method=size", **resume)
                    with watch(app, "get", {"key": "a"}, node=leader) as stale:
                        assert stale.next() is None
                        assert error_of(resuming.result()) == (503, "UNAVAILABLE")
                        small.box.cut_off.clear()
                        assert stale.next() == 1
            finally:
                small.box.cut_off.clear()


def test_an_upgrade_runs_every_view_again(small):
    source = (APPS / "shelf.py").read_text().replace("return len(books)", "return 'new'")
    with small.deploy("shelf.py", replicas=1) as app, watch(app, "size") as watcher:
        assert watcher.next() == 0
        ok(app.post("/upgrade", ok(small.post("/bundles", content=zipped(source)))))
        assert watcher.next() == "new"


def test_watches_count_toward_the_stream_cap(small):
    with small.deploy("shelf.py", replicas=1) as app:
        eventually(lambda: not len(small.box.gateways["node0"].station.streams))
        with watch(app, "size"), watch(app, "size"), app.stream():
            assert error_of(app.get("/watch?method=size")) == (429, "TOO_MANY_STREAMS")


def test_an_app_sleeps_under_a_watch_unless_the_view_reads_the_clock(tmp_path):
    with LightCluster(tmp_path / "data", env={"SHOAL_IDLE_SECONDS": "1.5"}) as cluster:
        quiet, ticking = cluster.deploy("shelf.py"), cluster.deploy("shelf.py")
        quiet_id, ticking_id = quiet.status()["id"], ticking.status()["id"]

        def is_awake(id):
            return any(group == id for group, _ in list(cluster.box.replicas))

        with (
            watch(ticking, "clock", {"own": True}) as clock,
            watch(quiet, "get", {"key": "a"}) as watcher,
        ):
            assert watcher.next() is None
            eventually(lambda: not is_awake(quiet_id))
            asleep_at = time.time()
            while clock.next() < asleep_at + 1:
                assert is_awake(ticking_id) and not is_awake(quiet_id)
            ok(quiet.intent("put", {"key": "a", "value": 1}, node=1))
            assert watcher.next() == 1
