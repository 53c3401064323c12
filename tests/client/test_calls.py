import asyncio
import functools
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal
from itertools import repeat
from uuid import UUID

import pytest

import shoal
from shoal import AppError, ShoalError, values
from shoal.client.calls import WINDOW
from tests.client.proxy import drop_answer, hold
from tests.client.tally import Parcel, Size
from tests.harness import eventually


def at_once(url, light, calls):
    """The result or the exception of each `add`, when one async client makes them together."""

    async def run():
        async with shoal.AsyncClient(url, light.key) as client:
            app = client.app("tally")
            made = [app.call("add", **args) for args in calls]
            return await asyncio.gather(*made, return_exceptions=True)

    return asyncio.run(run())


def test_a_call_commits_and_a_view_does_not(tally, name):
    assert tally.call("add", name=name) == 1
    assert tally.view("add", name=name) == 2
    assert tally.view("count", name=name) == 1


def test_an_intent_has_its_events_and_its_own_receipt(tally, name):
    answer = tally.intent("say", kind=name, texts=["hi"])
    assert answer["events"] == [{"index": answer["index"], "seq": 0, "kind": name, "data": "hi"}]
    request = {"method": "say", "args": {"kind": name, "texts": ["hi"]}}
    assert answer["receipt"]["requestHash"] == values.digest(values.encode(request))


def test_a_refusal_is_an_app_error_and_anything_else_a_shoal_error(tally):
    with pytest.raises(AppError) as refused:
        tally.call("refuse")
    assert vars(refused.value) == {"code": "NO", "message": "not today", "status": 409}
    with pytest.raises(ShoalError, match=r"APP_ERROR.*KeyError"):
        tally.call("crash")
    with pytest.raises(ShoalError, match="METHOD_NOT_FOUND"):
        tally.view("missing")


def test_an_idempotency_key_repeats_the_first_answer(tally, name):
    keyed = tally.options(idempotency_key=name)
    assert [keyed.call("add", name=name), keyed.call("add", name=name)] == [1, 1]
    with pytest.raises(ShoalError, match="IDEMPOTENCY_MISMATCH"):
        keyed.call("add", name="another")


def test_rich_values_arrive_as_they_were_sent(tally):
    parcel = Parcel(
        UUID(int=7), datetime(2030, 1, 2, tzinfo=UTC), Decimal("0.1"), Size.LARGE, b"\0"
    )
    assert tally.view("describe", parcel=parcel) == r"7 2030 UTC 0.2 Size.LARGE b'\x00'"


def test_an_argument_may_be_named_method(tally):
    assert tally.call("echo", method="m")[3] == tally.view("echo", method="m")[3] == "m"


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 2**53, "\ud800", object(), {1: 2}])
def test_a_value_without_a_json_form_is_refused_with_its_path(tally, name, value):
    with pytest.raises(ShoalError, match=r"INVALID_ARGS: args\.padding\[1\]"):
        tally.call("add", name=name, padding=[0, value])
    assert tally.view("count", name=name) == 0


@pytest.mark.also_on_ray
def test_concurrent_calls_go_in_unordered_batches_within_the_limit(light, tally, proxy, name):
    assert sorted(at_once(proxy.url, light, [{"name": name}] * 2500)) == list(range(1, 2501))
    batches = sorted(proxy.bodies("batch"), key=lambda batch: batch["ticket"]["number"])
    assert [len(batch["calls"]) for batch in batches] == [1000, 1000, 500]
    assert [batch["ticket"]["number"] for batch in batches] == [0, 1000, 2000]
    assert not any(batch["ordered"] for batch in batches)


def test_large_calls_are_split_by_size(light, tally, proxy, name):
    results = at_once(proxy.url, light, [{"name": name, "padding": "x" * 500_000}] * 20)
    assert sorted(results) == list(range(1, 21))
    assert sorted(len(batch["calls"]) for batch in proxy.bodies("batch")) == [4, 16]


def test_a_bad_call_does_not_fail_its_neighbours(light, tally, name):
    deep = functools.reduce(lambda inner, _: [inner], range(100), [])
    bad = [{"padding": float("nan")}, {"padding": "x" * 9_000_000}, {"padding": deep}, {"odd": 1}]
    calls = [{"name": name, **args} for each in bad for args in (each, {})]
    results = at_once(light.url, light, calls)
    codes = [error.code for error in results[::2]]
    assert codes == ["INVALID_ARGS", "TOO_LARGE", "TOO_LARGE", "INVALID_ARGS"]
    assert sorted(results[1::2]) == [1, 2, 3, 4]


def test_a_batch_whose_answer_is_lost_is_resent_whole(light, tally, proxy, name):
    proxy.faults["batch"] = iter([drop_answer])
    assert sorted(at_once(proxy.url, light, [{"name": name}] * 10)) == list(range(1, 11))
    first, second = proxy.bodies("batch")
    assert second == {**first, "resent": True}
    assert tally.view("count", name=name) == 10


def test_threads_each_get_their_own_answer(tally, name):
    def count_up(thread):
        return [tally.call("add", name=f"{name}{thread}") for _ in range(thread)]

    with ThreadPoolExecutor(24) as threads:
        counted = list(threads.map(count_up, range(24)))
    assert counted == [list(range(1, thread + 1)) for thread in range(24)]


def test_a_slow_call_holds_up_the_floor_but_no_later_call(through, proxy, name):
    app = through(proxy)
    proxy.faults["intents"] = iter([hold])
    with ThreadPoolExecutor(1) as threads:
        slow = threads.submit(app.call, "add", name=name)
        eventually(lambda: proxy.bodies("intents"))
        assert app.call("add", name=name) == 1
        proxy.released.set()
        assert slow.result() == 2
    app.call("add", name=name)
    tickets = [body["ticket"] for body in proxy.bodies("intents")]
    assert [(ticket["number"], ticket["floor"]) for ticket in tickets] == [(0, 0), (1, 0), (2, 2)]


def test_a_call_cancelled_while_it_waits_is_never_sent(light, tally, proxy, name):
    proxy.faults["intents"] = repeat(hold)

    async def run():
        async with shoal.AsyncClient(proxy.url, light.key) as client:
            add = functools.partial(client.app("tally").call, "add", name=name)
            sent = []
            for count in range(1, WINDOW + 1):
                sent.append(asyncio.create_task(add()))
                await asyncio.to_thread(
                    eventually, lambda n=count: len(proxy.bodies("intents")) == n
                )
            dropped, kept = asyncio.create_task(add()), asyncio.create_task(add())
            await asyncio.sleep(0)
            dropped.cancel()
            proxy.released.set()
            await asyncio.gather(kept, *sent)

    asyncio.run(run())
    assert tally.view("count", name=name) == WINDOW + 1


def test_the_blocking_client_works_inside_an_event_loop(tally, name):
    async def cell():
        return tally.call("add", name=name)

    assert asyncio.run(cell()) == 1


def test_an_async_client_outlives_its_event_loop(light, tally, name):
    app = shoal.AsyncClient(light.url, light.key).app("tally")
    assert [asyncio.run(app.call("add", name=name)) for _ in range(2)] == [1, 2]


def test_calls_from_a_forked_child_are_its_own(tally, name):
    tally.call("add", name=name)
    child = multiprocessing.get_context("fork").Process(target=lambda: tally.call("add", name=name))
    child.start()
    child.join()
    assert (child.exitcode, tally.call("add", name=name)) == (0, 3)
