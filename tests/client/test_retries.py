import time
from itertools import chain, repeat

import pytest

import shoal
from shoal import ShoalError
from shoal.client import addresses
from tests.client.proxy import answer, drop_answer, refuse, stay_silent

UNAVAILABLE = refuse(503, "UNAVAILABLE")


@pytest.mark.parametrize(
    ("fault", "resent"),
    [
        (drop_answer, True),
        (stay_silent, True),
        (refuse(503, "TIMEOUT"), True),
        (refuse(500, "INTERNAL"), True),
        (answer(502, b"<h1>Bad gateway</h1>"), True),
        (UNAVAILABLE, False),
    ],
)
def test_a_call_moves_to_the_next_node_and_takes_effect_once(through, proxies, name, fault, resent):
    first, second = proxies
    first.faults["intents"] = repeat(fault)
    app = through(*proxies, attempt_seconds=1 if fault is stay_silent else 7)
    assert [app.call("add", name=name), app.call("add", name=name)] == [1, 2]
    tried, retried = first.bodies("intents")[0], second.bodies("intents")[0]
    assert retried == ({**tried, "resent": True} if resent else tried)


@pytest.mark.parametrize(
    "then",
    [UNAVAILABLE, refuse(429, "OVERLOADED"), refuse(404, "APP_NOT_FOUND"), answer(404, b"<h1>")],
)
def test_once_an_outcome_is_open_the_only_error_is_timeout(through, proxy, name, then):
    proxy.faults["intents"] = chain([refuse(500, "INTERNAL")], repeat(then))
    with pytest.raises(ShoalError, match=r"^TIMEOUT.*may have"):
        through(proxy, retry_seconds=0.5).call("add", name=name)


def test_a_node_that_dies_with_a_call_leaves_a_timeout(through, proxy, tally, name):
    def commit_and_die(exchange):
        drop_answer(exchange)
        proxy.stop()

    proxy.faults["intents"] = iter([commit_and_die])
    with pytest.raises(ShoalError, match=r"^TIMEOUT"):
        through(proxy, retry_seconds=0.5).call("add", name=name)
    assert tally.view("count", name=name) == 1


def test_what_cannot_have_taken_effect_ends_as_unavailable(through, proxy, name):
    proxy.faults = {"intents": repeat(UNAVAILABLE), "views": repeat(drop_answer)}
    app = through(proxy, retry_seconds=0.2)
    for ask in (app.call, app.view):
        with pytest.raises(ShoalError, match=r"^UNAVAILABLE"):
            ask("add", name=name)


def test_retry_after_is_waited_for(through, proxy, name):
    proxy.faults["intents"] = iter([refuse(429, "OVERLOADED", retry_after="1")])
    began = time.monotonic()
    assert through(proxy).call("add", name=name) == 1
    assert time.monotonic() - began >= 1


def test_a_retry_after_beyond_the_limit_ends_the_call(through, proxy, name):
    proxy.faults["intents"] = iter([refuse(429, "OVERLOADED", retry_after="3600")])
    with pytest.raises(ShoalError, match=r"^OVERLOADED"):
        through(proxy).call("add", name=name)


def test_with_nothing_listening_a_call_does_not_wait(through, proxies, name):
    for proxy in proxies:
        proxy.stop()
    with pytest.raises(ShoalError, match=r"^UNAVAILABLE: can't connect.*shoal up"):
        through(*proxies, retry_seconds=3600).call("add", name=name)


def test_the_other_nodes_are_learnt_from_a_listed_url(light, tally, proxies, name):
    first, second = proxies
    first.faults["nodes"] = iter([answer(200, {"nodes": [second.url, first.url]})])
    with shoal.connect(first.url, light.key) as client:
        client.app("tally").call("add", name=name)
        first.stop()
        assert client.app("tally").call("add", name=name) == 2


def test_a_client_outlives_every_node_that_it_began_with(through, proxies, name, monkeypatch):
    old, new = proxies
    monkeypatch.setattr(addresses, "FRESH_S", 0)
    app = through(old)
    app.call("add", name=name)
    old.faults["nodes"] = iter([answer(200, {"nodes": [old.url, new.url]})])
    app.call("add", name=name)
    old.stop()
    assert app.call("add", name=name) == 3


def test_another_server_at_a_former_nodes_address_is_passed_over(through, proxies, name):
    proxies[0].faults["intents"] = repeat(answer(404, b"<h1>Not found</h1>"))
    app = through(*proxies)
    assert [app.call("add", name=name), app.call("add", name=name)] == [1, 2]
    assert len(proxies[0].bodies("intents")) == 1


def test_a_token_learns_the_other_nodes_from_its_app(light, tally, proxies, name):
    first, second = proxies
    with shoal.connect(light.url, light.key) as owner:
        token = owner.app("tally").token("ann", ttl=60)
    first.faults["nodes"] = iter([answer(200, {"nodes": [second.url, first.url]})])
    with shoal.connect(first.url, token) as client:
        client.app("tally").call("add", name=name)
        assert first.requests[0].path == "/apps/tally/nodes"
        first.stop()
        assert client.app("tally").call("add", name=name) == 2


def test_a_url_that_is_not_listed_stays_the_only_one(light, tally, proxy, name):
    with shoal.connect(proxy.url, light.key) as client:
        client.app("tally").call("add", name=name)
        proxy.stop()
        with pytest.raises(ShoalError, match=r"^UNAVAILABLE"):
            client.app("tally").call("add", name=name)


def test_an_account_is_not_asked_for_twice(light, proxy, name):
    proxy.faults["accounts"] = iter([drop_answer])
    with (
        shoal.connect(proxy.url, ops_key=light.ops_key) as client,
        pytest.raises(ShoalError, match=r"^TIMEOUT"),
    ):
        client.create_account(name)
    assert len(proxy.bodies("accounts")) == 1


def test_a_server_that_is_not_shoal_is_named(through, proxy, name):
    proxy.faults["views"] = iter([answer(200, b"<html>")])
    with pytest.raises(ShoalError, match=f"{proxy.url} answered .* not as a shoal node"):
        through(proxy).view("count", name=name)
