import asyncio
from types import SimpleNamespace

from shoal.events import Page
from shoal.jobs import pack
from shoal.serve.feed import Feed


class Group:
    nodes, app = ("node0",), SimpleNamespace(asleep=False)

    def __init__(self):
        self.asked = asyncio.Queue()

    async def run(self, *_):
        return 0, 0

    def ask(self, *_):
        self.asked.put_nowait(answer := asyncio.get_running_loop().create_future())
        return answer


def test_a_feed_ends_if_its_last_reader_leaves_just_as_a_page_arrives():
    """One that went on would add each event a second time, for the next reader."""

    async def scenario():
        group = Group()
        reader = asyncio.create_task(anext(Feed(group).read(0, None, ())))
        answer = await group.asked.get()
        reader.cancel()
        answer.set_result(pack(Page([], gap=False)))
        for _ in range(20):
            await asyncio.sleep(0)
        assert group.asked.empty()

    asyncio.run(scenario())
