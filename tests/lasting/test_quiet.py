import asyncio
from dataclasses import asdict
from types import SimpleNamespace

import pytest

from shoal.consensus import Timing
from shoal.replica import clock, log, post
from tests.rig import Rig, in_loop, until


@pytest.fixture(autouse=True)
def soon_calm(monkeypatch):
    monkeypatch.setattr(clock, "CALM_S", 0.1)
    monkeypatch.setattr(clock, "SLOWER", 1000)  # so that only being stirred can end the quiet


async def go_quiet(rig):
    async def slow():
        clocks = [replica._service.log.clock for replica in rig.replicas.values()]
        before = [each.now() for each in clocks]
        await asyncio.sleep(0.05)
        return all(each.now() - then < 0.01 for each, then in zip(clocks, before, strict=True))

    await until(slow)


@in_loop
async def test_a_quiet_group_replaces_its_lost_leader_as_soon_as_it_is_called(tmp_path):
    async with Rig(tmp_path, "counter.py") as rig:
        for count in (1, 2):
            await go_quiet(rig)
            assert await rig.call("bump", tag="") == count
        await go_quiet(rig)
        await rig.stop(lost := await rig.leader())
        assert await rig.call("bump", tag="") == 3
        rig.start(lost)
        await rig.settle()
        await go_quiet(rig)


@in_loop
async def test_a_follower_with_a_view_that_waits_gets_the_news_before_any_heartbeat(
    tmp_path, monkeypatch
):
    timing = SimpleNamespace(**asdict(Timing()))
    monkeypatch.setattr(log, "Timing", lambda: timing)
    async with Rig(tmp_path, "counter.py", catch_up_seconds=20) as rig:
        await rig.settle()
        timing.heartbeat_s = timing.silence_s = timing.election_s = 3600
        monkeypatch.setattr(post, "GATHER_S", 3600)
        index = (await rig.send(rig.job("call", "bump", {"tag": ""})))["index"]
        for node in {*rig.names} - {await rig.leader()}:
            view = rig.job("stale", "read", min_index=index)
            assert (await rig.send(view, rig.gateway(node)))["result"] == 1
