"""When a replica builds its search index anew, and what goes on meanwhile."""

import asyncio
import shutil
import threading
import time

import pytest

from shoal.consensus import Timing
from shoal.search.documents import Layout
from tests.rig import Rig, in_loop, until


async def index_status(rig, name):
    return (await rig.replicas[name].status())["search"].get("books")


def garble(folder):
    for path in folder.rglob("*.idx"):
        path.write_bytes(bytes(path.stat().st_size))


FATES = {
    "kept": (lambda folder: None, 0),
    "missing": (shutil.rmtree, 1),
    "garbled": (garble, 1),
    "without a manifest": (lambda folder: next(folder.rglob("manifest")).unlink(), 1),
}


@pytest.mark.parametrize("fate", FATES)
@in_loop
async def test_after_a_restart_only_a_lost_or_damaged_index_is_rebuilt(tmp_path, fate):
    befall, rebuilds = FATES[fate]
    async with Rig(tmp_path, "library.py", count=1) as rig:
        await rig.call("stock", first=0, count=300)
        assert await rig.view("search", text="volume 7") == ["7"]
        assert (await index_status(rig, "node0"))["rebuilds"] == 1
        await rig.call("change", changes={"7": None, "new": {"text": "Volume 7, revised"}})
        await rig.stop("node0")
        befall(rig.folder("node0") / "search")
        rig.start("node0")
        answer = await rig.send(rig.job("strong", "search", {"text": "volume 7"}))
        assert answer["result"] == ["new"]
        status = await index_status(rig, "node0")
        assert status == {"position": answer["index"], "rebuilds": rebuilds}


@in_loop
async def test_an_index_that_nobody_searches_stays_within_the_touched_ring(tmp_path):
    async with Rig(tmp_path, "library.py", count=1, touched_ring=8) as rig:
        assert await rig.view("search", text="volume") == []

        async def caught_up():
            status = await rig.replicas["node0"].status()
            return status["search"]["books"]["position"] >= status["appliedIndex"] - 4

        for number in range(24):
            await rig.call("stock", first=number, count=1)
            await until(caught_up)
        assert len(await rig.view("search", text="volume", limit=100)) == 24
        assert (await index_status(rig, "node0"))["rebuilds"] == 1


@in_loop
async def test_a_rebuild_stops_neither_calls_nor_other_views_nor_the_leader(tmp_path, monkeypatch):
    extract, halfway, released = Layout.document, threading.Event(), threading.Event()

    def extract_until_released(layout, value):
        """Real work, but for as long as the test needs, however fast the machine."""
        while b"volume 5000 " in value and not released.is_set():
            halfway.set()
            extract(layout, value)
        return extract(layout, value)

    monkeypatch.setattr(Layout, "document", extract_until_released)
    async with Rig(tmp_path, "library.py") as rig:
        for first in range(0, 10_000, 500):
            await rig.call("stock", first=first, count=500)
        await rig.settle()
        leader = rig.replicas[await rig.leader()]
        term = (await leader.status())["term"]
        job = rig.job("strong", "search", {"text": "volume 9999"})
        searching = asyncio.create_task(rig.send(job, wait_s=100))
        try:
            assert await asyncio.to_thread(halfway.wait, 60)
            total, long_enough = 10_000, time.monotonic() + 2 * Timing().election_s
            while time.monotonic() < long_enough:
                await rig.call("stock", first=total, count=1)
                total += 1
                assert await rig.view("count") == total
            assert not searching.done()
        finally:
            released.set()
        assert (await searching)["result"] == ["9999"]
        assert await rig.view("search", text="volume 10000") == ["10000"]
        assert {(await replica.status())["term"] for replica in rig.replicas.values()} == {term}
        assert (await leader.status())["search"]["books"]["rebuilds"] == 1
