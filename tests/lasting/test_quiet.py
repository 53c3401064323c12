import asyncio

import pytest

from shoal.replica import clock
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
