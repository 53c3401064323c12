import contextlib
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from math import inf
from pathlib import Path

import httpx
import pytest

from shoal.backups import Rows, encode
from shoal.serve import restores
from tests.backups.files import (
    groups,
    joined,
    new_name,
    parts_of,
    restore,
    restored,
    taken,
    with_parts,
)
from tests.harness import App, error_of, eventually, ok, take
from tests.lasting.test_membership import operate, wait_until_on
from tests.upgrades.versions import shop, upgrade

BLOB = random.Random(1).randbytes(700_000)


def unnamed(cluster):
    """The files without a name that this process holds in a cluster's folder."""
    found = []
    for link in Path("/proc/self/fd").glob("*"):
        with contextlib.suppress(OSError):
            target = str(link.readlink())
            if target.startswith(str(cluster.data)) and target.endswith("(deleted)"):
                found.append(target)
    return found


@pytest.fixture(scope="module")
def full(light):
    with light.deploy("keeper.py", metadata={"team": "red"}) as app:
        app.blob = ok(app.post("/blobs", content=BLOB))["id"]
        app.call("keep", secret="dear diary", blob=app.blob)
        app.call("write", keys=["é\0x", ""], text="a crimson kite", tag="red")
        app.call("write", keys=[f"n{n}" for n in range(2500)], text="plain")
        ok(app.intent("count", {"name": "once"}, idempotencyKey="the key"))
        yield app


def test_all_of_an_app_comes_back_in_another_cluster(full, other):
    record = ok(restore(other, taken(full)))
    assert record == {**ok(full.get()), "replicas": ["node0"]}
    with App(other, full.name) as app:
        seen = app.view("look")
        assert seen == full.view("look")
        assert (seen["diary"], seen["counts"]["inits"]) == ({"today": "dear diary"}, 1)
        assert sorted(app.view("find", text="kite")) == ["", "é\0x"]
        assert app.get(f"/blobs/{full.blob}").content == BLOB
        assert ok(app.get("/storage")) == ok(full.get("/storage"))

        again = ok(app.intent("count", {"name": "once"}, idempotencyKey="the key"))
        assert (again["result"], again["events"][0]["data"]) == (1, "once")
        assert app.call("count", name="once") == 2
        with app.stream(**{"from": 0}) as blocks:
            assert take(blocks, 1)[0]["index"] > again["index"]


def test_a_backup_is_of_one_index_and_no_older_than_its_request(full, light):
    done = threading.Event()

    def keep_writing():
        while not done.is_set():
            full.call("pair")

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(keep_writing)
        try:
            for node in range(3):
                answered = ok(full.intent("pair", node=(node + 1) % 3))["index"]
                backup = taken(full, node=node)
                header, *parts = parts_of(backup)
                rows = {k: v for p in parts if isinstance(p, Rows) for k, v in p.rows}
                counts = next(dict(p.rows) for p in parts if getattr(p, "space", "") == "counts")
                assert header.index >= answered
                assert rows["pair"] == b'{"text":"%b","tag":""}' % counts["pair"]
        finally:
            done.set()
        writing.result()
    with restored(light, backup) as copy:
        assert len(copy.settled()["replicas"]) == 3
        assert copy.view("look")["pair"] == int(counts["pair"])


def test_a_backup_holds_no_secrets_and_nothing_else_of_the_hosts(full, light):
    ok(light.request("PUT", f"{full.path}/secrets/key", json={"value": "sesame"}))
    backup = taken(full)
    assert b"sesame" not in backup
    spaces = {part.space for part in parts_of(backup) if isinstance(part, Rows)}
    assert {space for space in spaces if space[0] == "!"} == {"!blobs", "!chunks", "!schedules"}


def test_a_stream_that_resumes_from_the_old_app_is_told_of_the_gap(light, small):
    with restored(light, small) as app:
        app.call("count", name="first")
        with app.stream(headers={"last-event-id": "5000:0"}) as blocks:
            assert next(blocks) == {"id": "0:0", "event": "gap", "data": {"oldest": "0:0"}}
            assert take(blocks, 1)[0]["data"] == "first"


def test_an_entity_expires_when_it_would_have(light, small):
    due = int(time.time() * 1000)
    rows = [
        Rows("brief", [("soon", b"1")]),
        Rows("~expires:brief", [("soon", b"%d" % due)]),
        Rows("~due", [(f"{due:016}:brief:soon", b"0")]),
    ]
    with restored(light, with_parts(small, *rows)) as app:
        assert app.view("look")["brief"] == []


def test_only_those_who_manage_an_app_back_it_up_and_its_copy_starts_closed(light):
    member, key = light.new_account()
    with light.deploy("keeper.py", access="anyone", replicas=1) as app:
        ok(light.request("PUT", f"{app.path}/members/{member}"))
        assert error_of(app.get("/backup", key=key)) == (403, "FORBIDDEN")
        backup = taken(app)
        assert error_of(restore(light, backup)) == (409, "EXISTS")
    assert error_of(restore(light, backup, key=key)) == (403, "FORBIDDEN")  # the namespace
    assert error_of(restore(light, backup, acess="anyone")) == (400, "BAD_REQUEST")
    record = ok(restore(light, backup))
    with App(light, record["name"]) as app:
        assert error_of(app.viewed("look", key=key)) == (404, "APP_NOT_FOUND")
        access, members = record["warnings"]
        assert "had the access anyone" in access
        assert members.endswith(member)


def test_a_damaged_backup_leaves_nothing(full, other):
    backup, name, before = taken(full), new_name(), groups(other)
    flipped = backup[:-500] + bytes([backup[-500] ^ 1]) + backup[-499:]
    for damaged in (backup[:-1], flipped, backup + b"more", b"", b"SQLite format 3\0" * 9):
        assert error_of(restore(other, damaged, name=name)) == (400, "BAD_BACKUP")
        assert error_of(other.get(f"/apps/{name}")) == (404, "APP_NOT_FOUND")
    eventually(lambda: groups(other) <= before and not unnamed(other))


def test_a_restore_renews_its_time_as_it_gets_on_and_outlives_its_leader(light, small, monkeypatch):
    def founding():
        apps = light.box.run(light.box.gateways["node0"].station.directory.all_apps())
        return next((app for app in apps if app.name == name), None)

    def parts():
        *first, end = parts_of(small)
        yield from first
        reserved = eventually(founding)
        for number in range(10):
            yield Rows("counts", [(f"row{number}", b"1")])
            if number == 5:
                eventually(lambda: founding().began > reserved.began)
                for node in reserved.nodes:
                    light.box.kill_replica(reserved.id, node)
        yield end

    monkeypatch.setattr(restores, "RENEWALS", inf)
    with restored(light, encode(parts()), name=(name := new_name()), replicas=3) as app:
        assert len(app.view("look")["counts"]) == 1 + 10


def test_a_restore_whose_only_store_is_lost_midway_is_undone(light, small):
    def holder():
        found = [at for at, wire in list(light.box.replicas.items()) if wire.actor._app == name]
        return found and found[0]

    def parts():
        *first, end = parts_of(small)
        yield from first
        id, node = eventually(holder)
        actor, folder = light.box.replicas[id, node].actor, light.box.nodes[node].group_folder(id)
        eventually(lambda: light.box.run(actor.status()).get("appliedIndex", 0) > 2)
        light.box.kill_replica(id, node, lambda: (folder / "store.db").write_bytes(b"x" * 8192))
        yield Rows("counts", [("last", b"1")])
        yield end

    response = restore(light, encode(parts()), name=(name := new_name()), replicas=1)
    assert error_of(response) == (503, "UNAVAILABLE") and "store was lost" in response.text
    assert error_of(light.get(f"/apps/{name}")) == (404, "APP_NOT_FOUND")


def test_an_app_that_is_restored_while_a_node_is_drained_gets_all_its_replicas_later(light):
    ok(operate(light, "nodes/node2/drain"))
    try:
        with light.deploy("keeper.py") as app:
            assert ok(app.get())["replicas"] == ["node0", "node1"]
            copy = restored(light, taken(app))
    finally:
        ok(operate(light, "nodes/node2/drain", verb="DELETE"))
    with copy:
        wait_until_on(copy, ["node0", "node1", "node2"])


def test_a_backup_has_what_an_upgrade_made(light):
    with light.deploy(shop(), replicas=1) as app:
        app.call("put", key="a", value={"name": "kite"})
        migration = "@app.migrate('items')\ndef m(key, old): return Item(old['name'].upper())"
        ok(upgrade(app, shop("title: str", "index=['title']", migration)))
        with restored(light, taken(app)) as copy:
            assert ok(copy.get())["bundle"] == ok(app.get())["bundle"]
            assert copy.view("all") == {"a": {"title": "KITE"}}
            assert copy.view("find", by={"title": "KITE"}) == ["a"]


def test_an_upload_that_breaks_off_frees_its_name(other, small):
    def body():
        yield joined(parts_of(small)[:-1])
        eventually(lambda: len(groups(other) - before) == 1)
        raise httpx.WriteError("hung up")

    before = groups(other)
    with pytest.raises(httpx.WriteError):
        restore(other, body())
    eventually(lambda: groups(other) <= before)
    with restored(other, small, name="small"):
        pass


def let_them_wait(app):
    replica = app.cluster.box.replicas[app.status()["id"], "node0"].actor
    for spool in list(replica._service.spools._open.values()):
        spool.read_at -= app.cluster.box.settings.backup_seconds


def test_downloads_that_stand_still_are_few_and_are_dropped(other):
    with other.deploy("keeper.py") as app:
        ok(app.post("/blobs", content=bytes(24 << 20)))  # more than the sockets hold
        url, headers = other.url + app.path + "/backup", {"authorization": f"Bearer {other.key}"}
        with (
            other.http.stream("GET", url, headers=headers) as first,
            other.http.stream("GET", url, headers=headers),
        ):
            assert error_of(app.get("/backup")) == (429, "OVERLOADED")
            assert app.call("count", name="meanwhile") == 1
            eventually(lambda: let_them_wait(app) or not unnamed(other))
            with pytest.raises(httpx.RemoteProtocolError):
                first.read()
        assert parts_of(taken(app))[0].name == app.name


def test_in_a_real_cluster_a_restored_app_works_and_a_deleted_one_frees_its_disk(cluster):
    before = groups(cluster)
    with cluster.deploy("keeper.py") as app:
        blob = ok(app.post("/blobs", content=BLOB))["id"]
        app.call("write", keys=["a"], text="a crimson kite")
        assert app.view("find", text="kite") == ["a"]
        backup = taken(app, node=1)
    with restored(cluster, backup, name=app.name) as app:
        assert app.view("find", text="kite") == ["a"]
        assert app.get(f"/blobs/{blob}", node=2).content == BLOB
    eventually(lambda: groups(cluster) <= before)


def test_a_routes_answer_of_the_deepest_nesting_is_restored(light):
    deep = shop(
        more="""
        @app.transition
        def wrap(ctx, value): return [value]
        app.route("POST", "/wrap", wrap)
    """
    )
    levels = light.box.settings.max_nesting - 1
    body = b'{"value":%b}' % (b"[" * levels + b"]" * levels)
    sent = {"content": body, "headers": {"idempotency-key": "k"}}
    with light.deploy(deep, replicas=1) as app:
        first = ok(app.post("/routes/wrap", **sent))
        with restored(light, taken(app)) as copy:
            assert ok(copy.post("/routes/wrap", **sent)) == first
