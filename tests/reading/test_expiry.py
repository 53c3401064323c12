"""Entities of a collection with `ttl`."""

import asyncio
import time

import pytest

from tests.rig import Rig, in_loop, until

NOTHING = {"scan": [], "find": [], "search": []}


async def reach(moment):
    while time.time() <= moment + 0.001:  # a due time is rounded up to a millisecond
        await asyncio.sleep(moment + 0.001 - time.time())


@pytest.mark.parametrize("leader_lost", [False, True])
@in_loop
async def test_entities_expire_unasked_with_their_index_and_search_rows(tmp_path, leader_lost):
    async with Rig(tmp_path, "library.py") as rig:
        gateways = {name: rig.gateway(name) for name in rig.names}
        await rig.settle()
        for name in rig.names:  # so that each has an index from which rows must go
            await rig.send(rig.job("stale", "posted"), gateways[name])
        await rig.call("post", keys=[str(number) for number in range(600)])
        await rig.view("posted")
        if leader_lost:
            await rig.stop(await rig.leader())

        async def no_rows():
            """But for the app's code, whose spaces begin with "!"."""
            states = [rig.contents(name)[0] for name in rig.replicas]
            return not any(rows for s in states for space, rows in s.items() if space[0] != "!")

        await rig.settle()
        await until(no_rows)
        for name in rig.replicas:
            assert (await rig.send(rig.job("stale", "posted"), gateways[name]))["result"] == NOTHING


@in_loop
async def test_a_strong_view_sees_an_entity_until_its_due_time_and_never_after(tmp_path):
    async with Rig(tmp_path, "library.py") as rig:
        due = {}
        for number in range(20):
            due[str(number)] = await rig.call("post", keys=[str(number)])
            await reach(time.time() + 0.02)
        due["0"] = await rig.call("post", keys=["0"])  # a write starts its time again
        seen = None
        while seen != NOTHING:
            asked = time.time()
            seen = await rig.view("posted")
            surely = {key for key in due if due[key] > time.time()}
            possibly = {key for key in due if due[key] + 0.001 >= asked}
            assert surely <= set(seen["scan"]) <= possibly
            assert seen["scan"] == seen["find"] == seen["search"]


@in_loop
async def test_a_new_leader_shows_nothing_that_fell_due_while_there_was_none(tmp_path):
    async with Rig(tmp_path, "library.py") as rig:
        due = await rig.call("post", keys=[str(number) for number in range(2000)])
        for name in rig.names:
            await rig.stop(name)
        await reach(due)
        for name in rig.names:
            rig.start(name)
        assert await rig.view("posted") == NOTHING


@in_loop
async def test_a_sweep_that_finds_nothing_does_not_put_off_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr("shoal.replica.writer.RETRY_SWEEP_S", 60)
    async with Rig(tmp_path, "library.py", count=1) as rig:
        due = await rig.call("post", keys=["a"])
        await rig.stop("node0")
        rig.start("node0")  # a new leader sweeps at once, as it knows of no due time
        await rig.view("count")
        await reach(due)
        assert await rig.view("posted") == NOTHING
