"""A chain that may only read writes nothing, however deep."""

import pytest

from tests.chains.scripts import count_reaches, error, results, run, take_parked, through
from tests.harness import eventually, ok

MESSAGE = "'shop.b.{}' may change state, and this call may only read"


@pytest.mark.parametrize("method", ["write", "effect", "repair", "afresh"])
def test_an_observation_may_not_call_what_may_change_state(a, b, method):
    index = ok(b.viewed("read", {"name": "x"}))["index"]
    refusal = error(run(a, "look", ["call", f"shop.b.{method}", []]), 500, "SAFETY")
    assert refusal["message"] == MESSAGE.format(method)
    assert refusal["trail"][:2] == ["exposition", "default.a.look"]
    assert ok(b.viewed("read", {"name": "x"}))["index"] == index


def test_the_flag_holds_however_deep_and_under_a_transition_too(a, b):
    error(
        run(a, "write", through(["a.look", "shop.b.look", "a.look", "shop.b.write"])), 500, "SAFETY"
    )


def test_the_exception_can_be_caught_for_a_call_a_task_and_a_delay(a, b):
    steps = [["call", "shop.b.write", []], ["task", "shop.b.write", []]]
    steps.append(["delay", "shop.b.look", [], {"interval": 0}])
    caught = results(a, "look", *(["try", step] for step in steps))
    assert [each[:2] for each in caught] == [
        ["SafetyException", MESSAGE.format(method)] for method in ("write", "write", "look")
    ]


def test_an_effect_may_call_what_writes(a, b):
    assert results(a, "effect", ["call", "shop.b.write", [["add", "by effect"]]]) == [[1]]


def test_a_task_from_a_read_runs_and_stays_read_only(a, b, site):
    slow = [["fetch", site.url], ["ask", ".walk", {"depth": 30}]]
    results(b, "look", ["task", "a.look", [*slow, ["call", "shop.b.write", []]]])
    message = take_parked(a)  # it went to the callee's outbox
    assert (message["code"], message["attempts"], len(site.seen)) == ("SAFETY", 1, 1)
    assert message["trail"] == ["exposition", "shop.b.look", "default.a.look", "shop.b.write"]


def test_a_replayed_message_stays_read_only_with_a_fresh_trail(a, b):
    results(b, "look", ["task", "a.look", [["call", "shop.b.write", []]]])
    (first,) = eventually(lambda: ok(a.get("/parked"))["parked"])
    ok(a.post(f"/parked/{first['id']}/replay"))
    again = take_parked(a)
    assert (again["code"], again["trail"]) == ("SAFETY", ["default.a.look", "shop.b.write"])


def test_a_view_of_a_transition_drops_its_messages_and_holds_its_calls_to_reading(a, b):
    unsent = [["add", "unsent"]]
    script = [["task", "shop.b.write", unsent], ["delay", "shop.b.write", unsent, {"interval": 0}]]
    a.view("write", script=script)
    error(a.viewed("write", {"script": [["call", "shop.b.write", unsent]]}), 500, "SAFETY")
    results(a, "write", ["task", "shop.b.write", [["add", "sent"]]])
    count_reaches(b, "sent", 1)
    assert b.view("read", name="unsent") == 0


LIBRARY = """
from dataclasses import dataclass
from shoal.sdk import App
app = App()

@dataclass
class Book:
    title: str

books = app.collection("books", Book, search=["title"])

@app.observation
def find(ctx):
    return len(books.search("anything"))
"""


def test_only_a_chain_that_was_read_only_from_its_start_may_search(light, a):
    with light.deploy(LIBRARY, replicas=1) as library:
        find = ["ask", f"{library.name}.find", {}]
        assert results(a, "look", find) == [0]
        assert results(a, "write", ["try", find])[0][0] == "SearchException"
        assert results(a, "write", through([".look"], ["try", find]))[0][0][0] == "SearchException"
