"""Blobs and private space, over HTTP."""

import hashlib
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import shoal
from shoal import blobs
from shoal.settings import MIB, Settings
from shoal.store import Reader
from tests.harness import error_of, kill, ok, paused

LARGEST = 47 * MIB


@pytest.fixture(scope="module")
def vault(light):
    with light.deploy("vault.py", access="accounts") as app:
        yield app


def test_the_largest_blob_passes_between_calls_and_outlives_the_replica_that_took_it(cluster):
    data = random.Random(0).randbytes(LARGEST)
    with cluster.deploy("vault.py") as app, ThreadPoolExecutor(1) as pool:
        before, done = app.settled(), threading.Event()
        leader = before["leader"]
        other = next(r["node"] for r in before["replicas"] if r["node"] != leader)

        def count():
            counts = []
            while not done.is_set():
                counts.append(app.call("add"))
            return counts

        counting = pool.submit(count)
        try:
            id = ok(app.post("/blobs", content=data, node=leader))["id"]
            got = app.get(f"/blobs/{id}", node=other)
        finally:
            done.set()
        assert id == hashlib.sha256(data).hexdigest() == hashlib.sha256(got.content).hexdigest()
        assert got.headers["content-length"] == str(LARGEST)
        assert got.headers["content-type"] == "application/octet-stream"
        assert got.headers["x-content-type-options"] == "nosniff"
        counts = counting.result()
        assert len(counts) > 1 and counts == list(range(1, len(counts) + 1))
        assert app.status()["term"] == before["term"]

        [folder] = [
            path.parent
            for path in cluster.data.glob(f"**/{leader}/groups/*/store.db")
            if holds(path.parent, id)
        ]
        with paused(pid := app.replica("leader")["pid"]):
            shutil.rmtree(folder)
            kill(pid)
        for node in (other, leader):
            assert hashlib.sha256(app.get(f"/blobs/{id}", node=node).content).hexdigest() == id
        app.settled()
        assert holds(folder, id)


def holds(folder, id):
    with closing(Reader(folder, Settings())) as reader:
        return reader.get(blobs.BLOBS, id) is not None


def test_a_blob_is_stored_once_read_through_its_own_app_only_and_deleted(light, vault):
    with light.deploy("vault.py", replicas=1) as app:
        ids = {ok(app.post("/blobs", content=b"hello", node=node))["id"] for node in range(3)}
        [id] = ids
        assert [app.get(f"/blobs/{id}", node=node).content for node in range(3)] == [b"hello"] * 3
        assert error_of(vault.get(f"/blobs/{id}")) == (404, "NOT_FOUND")
        assert error_of(app.get(f"/blobs/{id}", key=light.new_account()[1]))[0] == 404
        assert error_of(app.post("/blobs", content=b"x", key="wrong"))[0] == 401
        app.call("file", name="a", id=id)
        assert ok(app.get("/storage"))["blobs"] == 1
        app.call("remove", name="a")
        assert ok(app.get("/storage"))["blobs"] == 0
        assert error_of(app.get(f"/blobs/{id}")) == (404, "NOT_FOUND")


def test_a_byte_too_many_is_refused_with_or_without_a_length(vault):
    before = ok(vault.get("/storage"))
    for content in (bytes(LARGEST + 1), iter([bytes(LARGEST), b"x"])):
        assert error_of(vault.post("/blobs", content=content)) == (413, "TOO_LARGE")
    assert ok(vault.get("/storage")) == before


def test_the_client_puts_bytes_and_files_and_gets_them(light, vault, tmp_path):
    (path := tmp_path / "a file").write_bytes(random.Random(1).randbytes(MIB + 1))
    with shoal.connect(light.url, light.key) as client:
        app = client.app(vault.name)
        assert app.get_blob(app.put_blob(path)) == path.read_bytes()
        assert app.get_blob(app.put_blob(b"")) == b""
        made = app.call("make", name="made", size=MIB)
        assert app.get_blob(made) == random.Random(MIB).randbytes(MIB)
        with pytest.raises(shoal.ShoalError, match="NOT_FOUND"):
            app.get_blob("0" * 64)


def test_private_rows_are_their_callers_alone_and_count_as_storage(light, vault):
    before, (_, key) = ok(vault.get("/storage")), light.new_account()
    vault.call("note", name="a", text="mine")
    index = ok(vault.intent("note", {"name": "a", "text": "theirs"}, key=key))["index"]
    assert vault.view("my_notes") == {"a": "mine"}
    for node in range(3):
        seen = vault.viewed("my_notes", key=key, node=node, consistency="stale", minIndex=index)
        assert ok(seen)["result"] == {"a": "theirs"}
    after = ok(vault.get("/storage"))
    assert (after["keys"], after["bytes"]) == (before["keys"] + 2, before["bytes"] + 16)
