import asyncio

from shoal.errors import ShoalError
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
