import asyncio
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice, repeat

import pytest

import shoal
from shoal import EventGap, ShoalError
from shoal.client.streams import Roster
from shoal.settings import Settings
from tests.client.proxy import answer, cut_after, hold, refuse
from tests.harness import eventually


def data(stream, count):
    return [event["data"] for event in islice(stream, count)]


def test_a_stream_is_subscribed_when_it_is_returned(tally, name):
    tally.call("say", kind=name, texts=["before"])
    with tally.events() as events:
        said = tally.intent("say", kind=name, texts=["after"])
        assert next(events) == said["events"][0]


def test_an_async_call_waits_for_a_stream_that_was_asked_for_first(light, tally, proxy, name):
    proxy.faults["events"] = iter([hold])

    async def run():
        async with shoal.AsyncClient(proxy.url, light.key) as client:
            app = client.app("tally")
            events = app.events()
            call = asyncio.create_task(app.call("say", kind=name, texts=["hi"]))
            await app.view("count", name=name)
            assert not proxy.bodies("intents")
            proxy.released.set()
            await call
            async with events:
                return await anext(events)

    assert asyncio.run(run())["data"] == "hi"


def test_a_cancelled_wait_loses_no_event(light, tally, name):
    async def run():
        async with shoal.AsyncClient(light.url, light.key) as client:
            app = client.app("tally")
            async with app.events(kind=name) as events:
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(anext(events), 0.01)
                await app.call("say", kind=name, texts=["hi"])
                return await anext(events)

    assert asyncio.run(run())["data"] == "hi"


def test_a_stream_starts_where_it_is_told_with_the_kinds_it_is_told(tally):
    start = tally.intent("say", kind="a&b", texts=["1", "2"])["index"]
    tally.call("say", kind="other", texts=["3"])
    tally.call("say", kind="c d", texts=["4"])
    with tally.events(start, kind=["a&b", "c d"]) as events:
        assert data(events, 3) == ["1", "2", "4"]
    with tally.events(after=f"{start}:0") as events:
        assert data(events, 2) == ["2", "3"]


def test_line_breaks_in_events_arrive_whole(tally):
    text = "a\nb\r\n\nc\u2028d\x85e\x0bf"
    with tally.events() as events:
        tally.call("say", kind=text, texts=[text, text * 900])
        assert [(e["kind"], e["data"]) for e in islice(events, 2)] == [
            (text, text),
            (text, text * 900),
        ]


def test_a_stream_that_is_cut_anywhere_gives_each_event_once(through, proxy, tally, name):
    texts = [str(number) for number in range(20)]
    start = tally.intent("say", kind=name, texts=texts)["index"]
    proxy.faults["events"] = map(cut_after, range(5, 400, 47))
    with through(proxy).events(start) as events:
        assert data(events, 20) == texts
    assert len(proxy.requests) > 5


def test_a_stream_cut_before_its_first_event_resumes_on_another_node(through, proxies, tally, name):
    def open_and_die(exchange):
        with exchange.forwarded() as response:
            exchange.begin(200)
            exchange.wfile.write(response.readline() + response.readline())
        proxies[0].stop()

    proxies[0].faults["events"] = iter([open_and_die])
    with through(*proxies).events() as events:
        tally.call("say", kind=name, texts=["meanwhile"])
        assert data(events, 1) == ["meanwhile"]


def test_a_stream_that_is_refused_on_its_return_says_why(through, proxy):
    proxy.faults["events"] = chain(
        [answer(200, b"id: 1:0\n\n")], repeat(refuse(401, "UNAUTHENTICATED"))
    )
    with through(proxy).events() as events, pytest.raises(ShoalError, match="UNAUTHENTICATED"):
        next(events)


def test_a_gap_is_raised_and_the_stream_goes_on(tally):
    start = tally.intent("say", kind="lost", texts=["gone"])["index"]
    for _ in range(3):
        tally.call("flood", events=Settings().event_ring // 2)
    with tally.events(start) as events:
        with pytest.raises(EventGap) as gap:
            next(events)
        assert "{index}:{seq}".format(**next(events)) == gap.value.oldest


def test_a_stream_of_a_missing_app_fails_at_once(client):
    with pytest.raises(ShoalError, match="APP_NOT_FOUND"):
        client.app("missing").events()


@pytest.mark.parametrize("closed", ["stream", "client"])
def test_closing_from_another_thread_ends_the_iteration(light, tally, name, closed):
    with shoal.connect(light.url, light.key) as client, ThreadPoolExecutor(1) as threads:
        events, got = client.app("tally").events(kind=name), []
        reading = threads.submit(got.extend, events)
        tally.call("say", kind=name, texts=["hi"])
        eventually(lambda: got)
        (events if closed == "stream" else client).close()
        assert reading.result() is None


@pytest.mark.also_on_ray
def test_presence_gives_the_whole_list(light, tally):
    account, key = light.new_account()
    tally.add_member(account)
    with shoal.connect(light.urls[1], key) as other, tally.presence() as lists:
        assert next(lists) == []
        assert tally.announce({"at": 1}) == Settings().presence_seconds
        assert next(lists) == [{"account": light.account, "state": {"at": 1}}]
        other.app("tally").announce()
        both = {light.account: {"at": 1}, account: None}
        assert {each["account"]: each["state"] for each in next(lists)} == both
        assert {each["account"]: each["state"] for each in tally.present()} == both


def test_a_roster_drops_who_left_and_starts_anew_from_a_snapshot():
    ann, bob = ({"account": name, "state": None} for name in ("ann", "bob"))
    roster = Roster()
    roster.after({"present": [ann]})
    assert roster.after({"changed": [bob], "left": ["ann"]}) == [bob]
    assert roster.after({"present": []}) == []
