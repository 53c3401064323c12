"""Snapshots, restarts, and stores that are damaged or lost."""

import asyncio
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from shoal.errors import ShoalError
from shoal.jobs import Ticket
from shoal.store import Store
from tests.rig import Rig, in_loop, until


@in_loop
async def test_a_replica_that_took_a_snapshot_has_state_ring_and_keys(tmp_path):
    async with Rig(tmp_path, log_entries=10) as rig:
        behind = await rig.follower()
        await rig.stop(behind)
        keyed = await rig.send(rig.job("call", "add", key="k"))
        ticketed = await rig.send(rig.job("call", "add", ticket=Ticket("s", 0, 0)))
        for number in range(30):  # several chunks' worth
            await rig.call("put", key=str(number), value=os.urandom(50_000).hex())
        leader = rig.replicas[await rig.leader()]

        async def cut():
            return (await leader.status())["logStart"] > ticketed["index"] + 1

        await until(cut)
        rig.start(behind)
        await rig.settle()
        assert rig.contents("node0") == rig.contents("node1") == rig.contents("node2")

        await rig.make_leader(behind)
        again = await rig.send(rig.job("call", "add", key="k"))
        assert (again["index"], again["events"]) == (keyed["index"], keyed["events"])
        resent = rig.job("call", "add", ticket=Ticket("s", 0, 0), resent=True)
        assert (await rig.send(resent))["index"] == ticketed["index"]
        assert await rig.call("add") == 3


@in_loop
async def test_a_single_replica_keeps_its_state_over_a_restart(tmp_path):
    async with Rig(tmp_path, count=1, log_entries=5) as rig:
        await asyncio.gather(*(rig.call("add") for _ in range(100)))
        await rig.stop("node0")
        rig.start("node0")
        assert await rig.call("add") == 101


def truncate(folder):
    os.truncate(folder / "store.db", (folder / "store.db").stat().st_size // 2)


def garble(folder):
    with (folder / "store.db").open("r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * 20_000)


DAMAGE = {
    "truncated": truncate,
    "garbled": garble,
    "emptied": lambda folder: os.truncate(folder / "store.db", 0),
    "file deleted": lambda folder: (folder / "store.db").unlink(),
    "folder deleted": shutil.rmtree,
}


@pytest.mark.parametrize("how", DAMAGE)
@in_loop
async def test_a_damaged_store_is_refilled_under_a_new_id(tmp_path, how):
    async with Rig(tmp_path) as rig:
        await asyncio.gather(*(rig.call("add") for _ in range(100)))
        victim = await rig.leader()
        old_id = (await rig.replicas[victim].report(None)).id
        await rig.stop(victim)
        DAMAGE[how](rig.folder(victim))
        rig.start(victim)
        assert await rig.call("add") == 101
        await rig.settle()
        assert (await rig.replicas[victim].report(None)).id != old_id
        assert rig.contents("node0") == rig.contents("node1") == rig.contents("node2")
        if how != "folder deleted":
            assert "damaged" in (await rig.replicas[victim].status())["problem"]
            assert list(rig.folder(victim).parent.glob("*.damaged-*"))


@in_loop
async def test_a_store_that_lost_its_last_writes_counts_as_damaged(tmp_path):
    async with Rig(tmp_path) as rig:
        victim = await rig.follower()
        await rig.call("add")
        await rig.settle()
        shutil.copytree(rig.folder(victim), tmp_path / "crashed")
        await rig.stop(victim)
        shutil.rmtree(rig.folder(victim))
        (tmp_path / "crashed").rename(rig.folder(victim))
        os.truncate(rig.folder(victim) / "store.db-wal", 0)
        rig.start(victim)
        await rig.settle()
        assert "lost its latest writes" in (await rig.replicas[victim].status())["problem"]


@in_loop
async def test_a_wiped_replica_cannot_help_to_elect_one_that_lacks_a_write(tmp_path):
    async with Rig(tmp_path) as rig:
        leader = await rig.leader()
        witness, ignorant = (name for name in rig.names if name != leader)
        rig.isolate(ignorant)
        await rig.call("add")
        await rig.stop(leader)
        await rig.stop(witness)
        shutil.rmtree(rig.folder(witness))
        rig.cut.clear()
        rig.start(witness)
        with pytest.raises(ShoalError, match="UNAVAILABLE"):
            await rig.send(rig.job("strong", "read"), wait_s=4)
        rig.start(leader)
        assert await rig.view("read") == 1


@in_loop
async def test_a_replica_whose_disk_is_full_says_so_and_catches_up_later(tmp_path, monkeypatch):
    async with Rig(tmp_path) as rig:
        victim, write = await rig.leader(), Store.write

        def write_without_room(store, ready):
            if store.folder == rig.folder(victim):
                store._db.execute("PRAGMA max_page_count = 1")
            write(store, ready)

        with monkeypatch.context() as patch:
            patch.setattr(Store, "write", write_without_room)
            await rig.call("put", key="a", value="x" * 200_000)
            assert "disk is full" in (await rig.replicas[victim].status())["problem"]
            await rig.stop(victim)
        rig.start(victim)
        await rig.settle()
        assert rig.contents("node0") == rig.contents("node1") == rig.contents("node2")


@in_loop
async def test_a_store_of_a_newer_format_is_refused_untouched(tmp_path):
    async with Rig(tmp_path) as rig:
        victim = await rig.follower()
        await rig.stop(victim)
        path = rig.folder(victim) / "store.db"
        with closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA user_version = 1000")
        before = path.read_bytes()
        rig.start(victim)

        async def problem():
            return (await rig.replicas[victim].status())["problem"]

        assert "format 1000" in await until(problem)
        assert path.read_bytes() == before
