"""Search over HTTP."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import error_of, eventually, ok


@pytest.fixture(scope="module")
def app(light):
    with light.deploy("library.py") as deployed:
        yield deployed


def test_deleting_a_key_leaves_those_that_look_like_it(app):
    keys = ["A-1", "a 1", "a", "a-1", "1", "k" * 500, "k" * 499]
    # A search by syntax writes a checkpoint, so the deletions reach tantivy itself.
    app.call("change", changes={key: {"text": "lookalike"} for key in keys})
    assert app.view("search", text="lookalike", syntax=True) == sorted(keys)
    while keys:
        app.call("change", changes={keys.pop(0): None})
        for syntax in (False, True):
            assert app.view("search", text="lookalike", syntax=syntax) == sorted(keys)


def test_a_search_finds_the_write_before_it_a_thousand_times(app):
    def write_then_search(number):
        key, text = f"fresh{number}", f"edition{number}"
        index = ok(app.intent("change", {"changes": {key: {"text": text}}}))["index"]
        stale = {"consistency": "stale", "minIndex": index} if number % 2 else {}
        assert ok(app.viewed("search", {"text": text}, node=number % 3, **stale))["result"] == [key]

    with ThreadPoolExecutor(10) as callers:
        list(callers.map(write_then_search, range(1000)))


@pytest.mark.parametrize(
    "text",
    ["- *", '"', "a:b", "", "*", "(", "a AND", "\0", "x" * 2000],
    ids=lambda text: repr(text[:8]),
)
def test_an_odd_query_gets_hits_or_a_clear_refusal(app, text):
    app.call("change", changes={"odd": {"text": "a b"}})
    plain = app.viewed("search", {"text": text})
    if len(text) > 1024:
        assert error_of(plain) == (422, "SEARCH_REFUSED")
    else:
        assert ok(plain)["result"] == (["odd"] if text == "a:b" else [])
    parsed = app.viewed("search", {"text": text, "syntax": True})
    assert parsed.is_success or error_of(parsed) == (422, "SEARCH_REFUSED")
    assert app.view("search", text="b a") == ["odd"]


def test_a_limit_of_zero_gives_no_hits_and_one_out_of_range_is_refused(app):
    app.call("change", changes={"limited": {"text": "limited"}})
    assert app.view("search", text="limited", limit=0) == []
    for limit in (-1, 1001):
        refused = app.viewed("search", {"text": "limited", "limit": limit})
        assert error_of(refused) == (422, "SEARCH_REFUSED")


def test_a_call_that_searches_is_refused_and_commits_nothing(app):
    app.call("change", changes={"kept": {"text": "obsolete"}})
    count = app.view("count")
    assert error_of(app.intent("withdraw", {"text": "obsolete"})) == (422, "SEARCH_REFUSED")
    calls = [{"method": "withdraw", "args": {"text": "obsolete"}}]
    (answer,) = ok(app.post("/batch", {"calls": calls}))["answers"]
    assert answer["error"]["code"] == "SEARCH_REFUSED"
    assert app.view("count") == count
    assert app.call("search", text="obsolete") == ["kept"]  # a declared view, through /intents


@pytest.mark.also_on_ray
def test_the_status_shows_each_replicas_index_position_and_rebuilds(light):
    with light.deploy("library.py") as app:
        app.call("stock", first=0, count=3)
        assert not any(replica.get("search") for replica in app.settled()["replicas"])
        answer = ok(app.viewed("search", {"text": "volume"}, consistency="stale"))
        assert answer["result"] == ["0", "1", "2"]

        def shown():
            replicas = {replica["node"]: replica for replica in app.status()["replicas"]}
            return replicas[answer["receipt"]["node"]].get("search")

        assert eventually(shown)["notices"] == {"position": None, "rebuilds": 0}
        index = ok(app.intent("stock", {"first": 3, "count": 1}))["index"]
        eventually(lambda: eventually(shown)["books"]["position"] >= index)
        assert eventually(shown)["books"]["rebuilds"] == 1
