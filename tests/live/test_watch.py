import socket

import pytest

from tests.harness import error_of, eventually, ok
from tests.live.watching import runs, watch
from tests.reading.crowd import Crowd, listen


def catch_up(app):
    """Return once the earlier writes have met every watch."""
    with watch(app, "get", {"key": "fence"}) as fence:
        app.call("put", key="fence", value=(value := (fence.next() or 0) + 1))
        assert fence.next() == value


def test_a_key_is_followed_from_absent_to_deleted_even_if_the_guest_has_cached_it(shelf):
    assert shelf.view("get", key="a") is None
    with watch(shelf, "get", {"key": "a"}) as watcher:
        assert watcher.next() is None
        for value in (1, 2, None):
            index = ok(shelf.intent("put", {"key": "a", "value": value}))["index"]
            assert (watcher.next(), watcher.index) == (value, index)


def test_a_view_runs_again_only_for_what_it_read(shelf):
    for key in ("p1", "p3"):
        shelf.call("put", key=key, value=0)
    shelf.call("shelve", key="emma", title="Emma", author="austen")
    with (
        watch(shelf, "get", {"key": "b"}) as key,
        watch(shelf, "first", {"prefix": "p"}) as span,
        watch(shelf, "size") as count,
        watch(shelf, "by", {"author": "eliot"}) as index,
    ):
        assert [key.next(), span.next(), index.next()] == [None, [0, 0], []]
        size = count.next()
        for other in ("bb", "o", "p4", "q"):
            shelf.call("put", key=other, value=7)
        shelf.call("shelve", key="emma", title="Emma, again", author="austen")
        catch_up(shelf)
        assert [runs(shelf, each) for each in ("get b", "first p", "size", "by eliot")] == [1] * 4

        shelf.call("put", key="p2", value=5)
        shelf.call("shelve", key="romola", title="Romola", author="eliot")
        assert [span.next(), count.next(), index.next()] == [[0, 5], size + 1, ["Romola"]]
        shelf.call("shelve", key="romola", title="Romola II", author="eliot")
        assert index.next() == ["Romola II"]


def test_searches_blobs_secrets_and_expiry_are_followed(shelf):
    id = shelf.call("store", text="bytes")
    with (
        watch(shelf, "about", {"text": "whale"}) as search,
        watch(shelf, "references", {"id": id}) as blob,
        watch(shelf, "leased") as lease,
        watch(shelf, "has_secret") as secret,
    ):
        assert [search.next(), blob.next(), lease.next()] == [[], 1, False]
        shelf.call("shelve", key="moby", title="The Whale")
        shelf.call("store", text="bytes")
        assert [search.next(), blob.next()] == [["moby"], 2]
        ok(shelf.cluster.request("PUT", f"{shelf.path}/secrets/KEY", json={"value": "hush"}))
        assert [secret.next(), secret.next()] == [False, True]
        shelf.call("lease")
        assert [lease.next(), lease.next()] == [True, False]


def test_runs_are_shared_only_within_one_caller(shelf):
    name, key = shelf.cluster.new_account()
    with watch(shelf, "note") as own, watch(shelf, "note", key=key) as other:
        assert [own.next()[0], other.next()[0]] == [shelf.cluster.account, name]
        shelf.call("jot", text="mine")
        ok(shelf.intent("jot", {"text": "theirs"}, key=key))
        assert [own.next()[2], other.next()[2]] == ["mine", "theirs"]
    with watch(shelf, "get", {"key": "c"}) as one, watch(shelf, "get", {"key": "c"}) as two:
        assert one.next() is two.next() is None
        shelf.call("put", key="c", value=1)
        assert one.next() == two.next() == 1
        assert runs(shelf, "get c") == 2


def test_a_watcher_who_joins_starts_no_older_than_a_strong_view(shelf):
    with watch(shelf, "get", {"key": "d"}) as early:
        early.next()
        index = ok(shelf.intent("put", {"key": "elsewhere", "value": 1}))["index"]
        with watch(shelf, "get", {"key": "d"}) as late:
            assert late.next() is None and late.index >= index
        shelf.call("put", key="d", value=1)
        assert early.next() == 1


def test_a_burst_is_merged_and_ends_with_its_last_value(shelf):
    with watch(shelf, "get", {"key": "e"}) as watcher:
        watcher.next()
        calls = [{"method": "put", "args": {"key": "e", "value": n}} for n in range(500)]
        ok(shelf.post("/batch", {"calls": calls}))
        seen = watcher.until(499)
    assert seen == sorted(set(seen)) and len(seen) < 250


def test_an_equal_result_is_not_sent_and_a_failure_is_a_frame(shelf):
    shelf.call("put", key="f", value=1)
    with watch(shelf, "sign", {"key": "f"}) as watcher:
        assert watcher.next() is True
        shelf.call("put", key="f", value=2)
        eventually(lambda: runs(shelf, "sign f") == 2)
        shelf.call("put", key="f", value=-1)
        block = watcher.block()
        assert (block["event"], block["data"]["error"]["appCode"]) == ("failure", "NEGATIVE")
        refused = shelf.get("/watch", params={"method": "sign", "args": '{"key":"f"}'})
        assert error_of(refused) == (422, "APP_ERROR")
        shelf.call("put", key="f", value=3)
        assert watcher.next() is True


def test_a_reader_who_stalls_delays_nobody_and_skips_to_the_last_result(shelf):
    sizes, args = range(900_000, 900_030), {"key": "stall"}
    with Crowd(shelf) as crowd, watch(shelf, "padded", args) as quick:
        (slow,) = crowd.join('/watch?method=padded&args={"key":"stall"}', 1)
        slow.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 256 * 1024)
        quick.next()
        for size in sizes:
            shelf.call("put", key="stall", value=size)
            assert len(quick.next()) == size
        last = b"id: %b\n" % quick.id.encode()
        listen([slow], lambda reader: reader.frames and reader.frames[-1][1].startswith(last))
    assert len(slow.frames) < len(sizes) and len(slow.data(-1)[0]["result"]) == sizes[-1]


def test_a_result_that_grows_too_large_says_so(shelf):
    with watch(shelf, "padded", {"key": "g"}) as watcher:
        assert watcher.next() == ""
        shelf.call("put", key="g", value=2**20)
        assert watcher.block()["data"]["error"]["code"] == "TOO_LARGE"


def test_a_reader_who_resumes_on_another_node_is_not_sent_what_it_has(shelf):
    with watch(shelf, "get", {"key": "h"}) as before:
        before.next()
    resume = {"headers": {"last-event-id": before.id}, "node": 1}
    with watch(shelf, "get", {"key": "h"}, **resume) as after:
        assert "data" not in after.block()
        shelf.call("put", key="h", value=1)
        assert after.next() == 1
    with watch(shelf, "get", {"key": "h"}, **resume) as after:
        assert after.next() == 1


def test_views_of_the_clock_or_of_another_app_do_not_go_stale(shelf):
    with (
        shelf.cluster.deploy("shelf.py", replicas=1) as other,
        watch(shelf, "clock", {"own": True}) as now,
        watch(shelf, "clock", {"own": False}) as stdlib,
        watch(shelf, "remote", {"name": other.name, "key": "k"}) as remote,
    ):
        assert remote.next() is None
        other.call("put", key="k", value=1)
        assert remote.next() == 1
        assert now.next() < now.next() and stdlib.next() < stdlib.next()


@pytest.mark.parametrize(
    ("query", "error"),
    [
        ("", (400, "BAD_REQUEST")),
        ("method=get&arg=1", (400, "BAD_REQUEST")),
        ("method=get&args={", (400, "BAD_REQUEST")),
        ("method=get&args=[]", (400, "BAD_REQUEST")),
        ('method=get&args={"key":"%ff"}', (400, "BAD_REQUEST")),
        ('method=get&args={"key":1}', (422, "INVALID_ARGS")),
        ("method=__abi", (400, "RESERVED_METHOD")),
        ("method=nothing", (404, "METHOD_NOT_FOUND")),
    ],
)
def test_a_bad_request_is_refused(shelf, query, error):
    assert error_of(shelf.get(f"/watch?{query}")) == error


def test_a_watch_goes_through_the_gate_and_ends_when_the_role_changes(light):
    name, key = light.new_account()
    ok(light.post("/organizations", {"name": "watchers"}))
    member = f"/organizations/watchers/members/{name}"
    fields = {"organization": "watchers", "access": "organization", "replicas": 1}
    with light.deploy("shelf.py", "watchers.shelf", **fields) as app:
        assert error_of(app.get("/watch?method=note", key=key)) == (404, "APP_NOT_FOUND")
        ok(light.request("PUT", member, json={"role": "admin"}))
        with app.stream("/watch", method="note", key=key) as blocks:
            assert next(blocks)["data"]["result"][1] == "admin"
            ok(light.request("PUT", member, json={"role": "member"}))
            assert list(blocks) == []
