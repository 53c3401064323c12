"""Many readers on one node, and slow ones."""

import psutil
import pytest

from tests.harness import error_of, ok
from tests.reading.crowd import Crowd, listen

MIB = 1024 * 1024


@pytest.fixture
def app(cluster):
    with cluster.deploy("library.py", replicas=1) as deployed:
        yield deployed


def test_a_node_serves_4096_streams_and_another_only_when_one_has_left(cluster, app):
    with Crowd(app, node=1) as crowd:
        readers = crowd.join("/events?from=0", 3584)
        watchers = crowd.join("/presence/stream", 512)

        def assert_full():
            for path in ("/events", "/presence/stream"):
                refused = app.get(path, node=1)
                assert error_of(refused) == (429, "TOO_MANY_STREAMS")
                assert int(refused.headers["retry-after"]) > 0

        assert_full()
        with app.stream(node=2) as elsewhere:
            assert "id" in next(elsewhere)
        watchers.pop().socket.close()
        readers += crowd.join("/events?from=0", 1)
        readers.pop(0).socket.close()
        watchers += crowd.join("/presence/stream", 1)
        assert_full()

        ok(app.intent("announce", {"first": 7}, node=1))
        ok(app.post("/presence", {"state": "here"}, node=1))
        listen(readers, lambda reader: reader.frames)
        listen(watchers, lambda watcher: len(watcher.frames) >= 2)
        assert all([event["data"][0] for event in reader.data()] == [7] for reader in readers)
        arrival = {"changed": [{"account": cluster.account, "state": "here"}], "left": []}
        assert all(watcher.data()[:2] == [{"present": []}, arrival] for watcher in watchers)


def test_stalled_readers_delay_nobody_hold_little_and_are_told_of_the_gap(cluster, app):
    total, step = 30_000, 500  # 30 MB: the ring, and far more than a socket's buffers
    gateway = psutil.Process(ok(cluster.get("/ops/node", key=cluster.ops_key))["pid"])
    with Crowd(app) as crowd:
        lively, *stalled = crowd.join("/events?from=0", 33)
        before = gateway.memory_info().rss
        for first in range(0, total, step):
            app.call("announce", first=first, count=step, padding=1000)
            listen([lively], lambda reader: len(reader.frames) == first + step)  # noqa: B023
        assert [event["data"][0] for event in lively.data()] == list(range(total))
        # To keep what they have not read would take about 900 MiB.
        assert gateway.memory_info().rss - before < 100 * MIB

        woken = stalled[0]
        listen([woken], lambda r: r.frames and b"[%d," % (total - 1) in r.frames[-1][1])
    (gap,) = [n for n, (_, frame) in enumerate(woken.frames) if frame.startswith(b"event: gap\n")]
    data = woken.data()
    assert [event["data"][0] for event in data[:gap]] == list(range(gap))
    assert data[gap] == {"oldest": "{index}:{seq}".format(**data[gap + 1])}
    assert [event["data"][0] for event in data[gap + 1 :]] == list(range(total - 10_000, total))
