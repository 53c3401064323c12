"""What keeps the cost of a large store off the event loop, and out of memory."""

import asyncio
import os
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from shoal.consensus import DATA, Entry, Ready
from shoal.jobs import pack
from shoal.replica import log, scrub
from shoal.settings import Settings
from shoal.store import Record, Store, files, snapshots, store
from tests.rig import Rig, in_loop, until

ENDLESS = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT count(*) FROM n"


def put(opened, index, value):
    ready = Ready()
    ready.first_committed = index
    ready.committed = [Entry(1, DATA, pack(Record(0, b"null", [("s", str(index), value)], [])))]
    opened.write(ready)


def test_a_long_read_writes_back_what_was_written_meanwhile(tmp_path):
    with closing(Store(tmp_path, Settings())) as opened:
        with opened.long_reads.begin():
            for index in range(1, 9):
                put(opened, index, bytes(2**20))
            assert (tmp_path / "store.db").stat().st_size < 2**20
        assert (tmp_path / "store.db").stat().st_size > 8 * 2**20


def test_closing_a_store_breaks_off_its_long_reads(tmp_path):
    opened, began = Store(tmp_path, Settings()), threading.Event()

    def read():
        with opened.long_reads.begin() as db:
            began.set()
            db.execute(ENDLESS)

    with ThreadPoolExecutor() as pool:
        reading = pool.submit(read)
        began.wait()
        opened.close()
        assert not opened.long_reads
        with pytest.raises(sqlite3.OperationalError, match="interrupted"):
            reading.result()


@in_loop
async def test_a_large_store_opens_unchecked_and_is_checked_while_it_serves(tmp_path, monkeypatch):
    async with Rig(tmp_path, log_entries=1) as rig:
        await rig.call("put", key="a", value="needle" * 5000)
        for _ in range(3):
            await rig.call("add")
        await rig.settle()
        await rig.stop(victim := await rig.follower())
        path = rig.folder(victim) / "store.db"
        with closing(sqlite3.connect(path)) as db:
            ((page,),) = db.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'keyed'")
        with path.open("r+b") as file:
            file.seek(4096 * (page - 1))
            file.write(b"\xff" * 4096)
        monkeypatch.setattr(store, "CHECKED_AT_OPEN_BYTES", 0)
        Store(rig.folder(victim), rig.settings).close()

        monkeypatch.setattr(scrub, "FIRST_S", 0)
        os.utime(rig.folder(victim) / files.CHECKED, (0, 0))
        rig.start(victim)

        async def problem():
            return (await rig.replicas[victim].status())["problem"]

        assert "damaged" in await until(problem)
        await rig.settle()
        assert rig.contents("node0") == rig.contents("node1") == rig.contents("node2")


@in_loop
async def test_the_log_is_held_for_a_snapshot_only_up_to_a_limit(tmp_path, monkeypatch):
    making, make = threading.Event(), snapshots.make
    go_on = threading.Event()

    def make_slowly(opened):
        made = make(opened)
        making.set()
        go_on.wait(30)
        return made

    async def log_start():
        return (await leader.status())["logStart"]

    async def cut_beyond(index):
        await rig.call("put", key="a", value=os.urandom(25_000).hex())
        return await log_start() > index

    monkeypatch.setattr(snapshots, "make", make_slowly)
    async with Rig(tmp_path, log_entries=2, max_log_bytes=1_500_000) as rig:
        await rig.stop(behind := await rig.follower())
        leader = rig.replicas[await rig.leader()]
        await until(lambda: cut_beyond(10))
        rig.start(behind)
        await asyncio.to_thread(making.wait, 30)
        made_at = (await leader.status())["appliedIndex"]
        await until(lambda: cut_beyond(made_at + 1))
        assert (await leader.status())["appliedIndex"] >= made_at + 8
        go_on.set()
        await rig.settle()
        assert rig.contents("node0") == rig.contents("node1") == rig.contents("node2")
        assert (await leader.status())["problem"] is None


@in_loop
async def test_a_leader_without_room_for_a_snapshot_goes_on_and_sends_it_later(
    tmp_path, monkeypatch
):
    asked = []
    monkeypatch.setattr(files, "has_room", lambda *_: asked.append(True) or len(asked) > 2)
    monkeypatch.setattr(log, "NO_ROOM_S", 0.05)
    async with Rig(tmp_path, log_entries=2) as rig:
        await rig.stop(behind := await rig.follower())
        leader = rig.replicas[await rig.leader()]

        async def cut():
            await rig.call("add")
            return (await leader.status())["logStart"] > 10

        await until(cut)
        rig.start(behind)
        await rig.settle()
        assert (len(asked), (await leader.status())["problem"]) == (3, None)
