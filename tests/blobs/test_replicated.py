"""Blobs in the log: on every replica, in small entries, and gone when nothing wants them."""

import asyncio
import hashlib
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from shoal import blobs
from shoal.chunks import CHUNK_BYTES
from shoal.errors import ShoalError
from shoal.jobs import Call, Job, pack
from shoal.settings import MIB
from tests.rig import Rig, in_loop, until


async def step(rig, method, *args):
    return (await rig.send(Job("call", [Call(method, pack(args))], source="shoal")))["result"]


async def upload(rig, data):
    name, id = await step(rig, "__begin_upload"), hashlib.sha256(data).hexdigest()
    for number, start in enumerate(range(0, len(data), CHUNK_BYTES)):
        await step(rig, "__add_chunk", name, number, data[start : start + CHUNK_BYTES])
    await step(rig, "__finish_upload", name, id, len(data))
    return id


def stored(rig, node):
    return b"".join(data for _, data in rig.contents(node)[0].get(blobs.CHUNKS, []))


async def all_hold(rig, data):
    async def probe():
        return all(stored(rig, node) == data for node in rig.replicas)

    await until(probe)


@in_loop
async def test_a_put_commits_with_its_run_in_small_entries_and_goes_again(tmp_path):
    async with Rig(tmp_path, "vault.py", blob_linger_seconds=0.05, run_seconds=20) as rig:
        with pytest.raises(ShoalError, match="as asked"):
            await rig.call("make", name="a", size=MIB, fail=True)
        await rig.view("make", name="a", size=MIB)
        id, *_ = await asyncio.gather(
            *(rig.call("make", name=name, size=5 * MIB) for name in "ab"), rig.call("add")
        )
        await all_hold(rig, random.Random(5 * MIB).randbytes(5 * MIB))
        with closing(sqlite3.connect(rig.folder("node0") / "store.db")) as db:
            assert db.execute("SELECT max(length(data)) FROM log").fetchone()[0] <= MIB
        await rig.call("remove", name="a")
        assert await rig.view("stat", id=id) == {"size": 5 * MIB, "references": 1}
        await rig.call("remove", name="b")
        assert await rig.view("stat", id=id) is None
        await all_hold(rig, b"")


@in_loop
async def test_a_new_leader_drops_half_uploads_and_those_that_nothing_kept(tmp_path):
    async with Rig(tmp_path, "vault.py", upload_seconds=2, blob_linger_seconds=0.05) as rig:
        await rig.call("make", name="a", size=9)
        data = random.Random(9).randbytes(9)
        await rig.call("file", name="b", id=await upload(rig, data))
        await rig.call("remove", name="a")
        unkept = await upload(rig, b"unkept")
        half = await step(rig, "__begin_upload")
        await step(rig, "__add_chunk", half, 0, b"half")
        await rig.stop(await rig.leader())
        await all_hold(rig, data)
        assert await rig.view("stat", id=unkept) is None
        with pytest.raises(ShoalError, match="took too long"):
            await step(rig, "__finish_upload", half, "0" * 64, 4)


@in_loop
async def test_a_replica_that_lost_its_disk_gets_the_blob_by_snapshot(tmp_path):
    async with Rig(tmp_path, "vault.py", log_bytes=MIB) as rig:
        id = await upload(rig, data := random.Random(0).randbytes(4 * MIB))
        await rig.stop(victim := await rig.leader())
        shutil.rmtree(rig.folder(victim))
        assert await rig.view("stat", id=id) == {"size": len(data), "references": 0}
        rig.start(victim)
        await rig.settle()
        assert (await rig.replicas[victim].status())["logStart"] > 1
        assert stored(rig, victim) == data
