import asyncio
import weakref

from shoal.replica.lane import Lane
from shoal.settings import Settings
from shoal.store import Store


class Program:
    pass


def test_a_closed_lane_lets_go_of_its_sandbox_at_once(tmp_path):
    async def scenario():
        lane = Lane(tmp_path, Settings(), lambda _: Program())
        program = await lane.use(lambda program, _: weakref.ref(program))
        assert program()
        await lane.close()
        assert not program()

    Store(tmp_path, Settings()).close()
    asyncio.run(scenario())
