"""A gateway's feed, on replicas that fall behind or go away."""

import asyncio
import json
import re
from contextlib import aclosing

import pytest

from shoal.app_group import AppGroup
from shoal.directory.client import Directory
from shoal.directory.tables import Deployment
from shoal.events import position
from shoal.serve.feed import PAGES_AT_ONCE, Feed
from tests.rig import Rig, Wire, in_loop, until


def feed_of(rig, *nodes):
    app = Deployment(rig.id, "app", "", "owner", "members", list(nodes or rig.names), 0)
    wire = Wire(rig, "gateway")
    directory = Directory(wire, [], None, rig.settings)  # none, as the app never sleeps or moves
    return Feed(AppGroup(wire, directory, app, None, rig.settings))


async def numbers(feed, after):
    """The number in each event that a reader gets."""
    async with aclosing(feed.read(after, "caller", ())) as chunks:
        async for chunk in chunks:
            for data in re.findall(rb"^data: (.*)$", chunk, re.MULTILINE):
                yield json.loads(data)["data"][0]


async def take(reader, count):
    async with asyncio.timeout(60):
        return [await anext(reader) for _ in range(count)]


@pytest.mark.parametrize("by_snapshot", [False, True])
@in_loop
async def test_a_reader_resuming_on_a_replica_that_is_behind_waits_for_it(tmp_path, by_snapshot):
    async with Rig(tmp_path, "library.py", log_entries=5 if by_snapshot else 1000) as rig:
        await rig.call("announce", first=0, count=2)
        await rig.settle()
        behind = await rig.follower()
        rig.isolate(behind)
        index = (await rig.send(rig.job("call", "announce", {"first": 2, "count": 3})))["index"]
        for number in range(5, 20):
            await rig.call("announce", first=number)

        async def cut():
            return (await rig.replicas[await rig.leader()].status())["logStart"] > index

        if by_snapshot:
            await until(cut)
        after = position(index, 1)
        async with aclosing(numbers(feed_of(rig, behind), after)) as reader:
            taking = asyncio.create_task(take(reader, 16))
            await rig.replicas[behind].events(after)  # as long as the feed's own request takes
            assert not taking.done()
            rig.cut.clear()
            assert await taking == list(range(4, 20))
            await rig.call("announce", first=20)
            assert await take(reader, 1) == [20]


@in_loop
async def test_a_stream_that_moves_to_a_replica_that_is_behind_never_goes_back(tmp_path):
    async with Rig(tmp_path, "library.py") as rig:
        await rig.call("announce", first=0, count=2)
        await rig.settle()
        leader, behind = await rig.leader(), await rig.follower()
        rig.isolate(behind)
        await rig.call("announce", first=2, count=2)
        async with aclosing(numbers(feed_of(rig, leader, behind), 0)) as reader:
            assert await take(reader, 4) == [0, 1, 2, 3]
            await rig.stop(leader)
            rig.cut.clear()
            await rig.call("announce", first=4)
            assert await take(reader, 1) == [4]


@in_loop
async def test_readers_that_resume_in_a_crowd_share_what_one_has_fetched(tmp_path):
    async with Rig(tmp_path, "library.py", count=1) as rig:
        index = (await rig.send(rig.job("call", "announce", {"first": 0, "count": 10})))["index"]
        replica, asked = rig.replicas["node0"], []
        events = replica.events
        replica.events = lambda after: asked.append(after) or events(after)
        feed, starts = feed_of(rig), [5, 8, 2, 0] * 100
        readers = [numbers(feed, position(index, seq)) for seq in starts]
        replayed = await asyncio.gather(*map(take, readers, [9 - seq for seq in starts]))
        assert replayed == [list(range(seq + 1, 10)) for seq in starts]
        await rig.call("announce", first=10)
        assert await asyncio.gather(*(take(reader, 1) for reader in readers)) == [[10]] * 400
        assert sum(after < position(index, 9) for after in asked) <= 2 * PAGES_AT_ONCE
        for reader in readers:
            await reader.aclose()
