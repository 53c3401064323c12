import asyncio
from concurrent.futures import ThreadPoolExecutor

from shoal.errors import ShoalError
from tests.harness import LightCluster, error_of, eventually, ok
from tests.rig import Rig, in_loop


@in_loop
async def test_a_flood_is_refused_and_another_caller_goes_ahead_of_it(tmp_path):
    async with Rig(tmp_path, count=1, max_waiting_calls=16_384) as rig:
        flood = [asyncio.ensure_future(rig.call("add")) for _ in range(9192)]
        await asyncio.sleep(0)
        other = rig.job("call", "add")
        other.chain.caller = "other"
        place = (await rig.send(other))["result"]
        ends = await asyncio.gather(*flood, return_exceptions=True)
        assert [end.code for end in ends if isinstance(end, ShoalError)] == ["OVERLOADED"] * 1000
        assert place < 8192


def test_a_flood_of_batches_is_refused_before_their_calls_are_checked(tmp_path):
    env = {"SHOAL_MAX_WAITING_CALLS": "64", "SHOAL_REQUEST_SECONDS": "60"}
    with LightCluster(tmp_path / "data", env=env, nodes=1) as cluster, ThreadPoolExecutor() as pool:
        app, misspelt = cluster.deploy("ledger.py"), {"calls": [{"metod": "add"}]}
        assert error_of(app.post("/batch", misspelt)) == (400, "BAD_REQUEST")
        with cluster.box.paused(app.status()["id"], "node0"):
            waiting = pool.submit(app.post, "/batch", {"calls": [{"method": "add"}] * 32})
            eventually(lambda: error_of(app.post("/batch", misspelt)) == (429, "OVERLOADED"))
        assert ok(waiting.result())["answers"][-1]["result"] == 32
