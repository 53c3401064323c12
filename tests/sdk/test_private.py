"""Collections of which each caller has its own."""

import json
import time

import pytest
from msgspec.structs import replace

from shoal.errors import ShoalError
from shoal.sandbox.privacy import prefix
from tests.sandbox.harness import Driver, results, run
from tests.sandbox.test_components import ASK, component
from tests.sandbox.test_loading import refusal

SOURCE = """
    @dataclass
    class Note:
        tag: str

    notes = app.collection("notes", Note, index=["tag"], private=True)
    brief = app.collection("brief", Note, index=["tag"], private=True, ttl=0.001)
    app.event("any", on="sync", when=lambda c: True)

    @app.transition
    def do(ctx, code): return eval(code)

    @app.effect
    def meddle(ctx): notes["a"].tag = "z"
"""
READ = "[len(notes), [k for k, _ in notes.scan()], [k for k, _ in notes.find(tag='x')]]"
ANN, BOB = prefix("ann"), prefix("bob")


def by(caller, code):
    return replace(run("do", code=code), caller=caller)


def test_each_caller_has_its_own_keys_count_and_index_in_calls_and_views():
    driver = Driver(SOURCE)
    writes = [
        by("ann", "notes.update(a=Note('x'), b=Note('y'))"),
        by("user:ann/:" + "n" * 500, "notes.update(b=Note('x'))"),
    ]
    reads = [by(each.caller, READ) for each in writes] + [by("bob", READ)]
    expected = [[2, ["a", "b"], ["a"]], [1, ["b"], ["b"]], [0, [], []]]
    outcomes = driver.batch(writes + reads)
    assert results(outcomes[2:]) == expected
    assert outcomes[0].writes and not outcomes[0].narrowed
    assert results(Driver(SOURCE, views=True, state=driver.state).batch(reads)) == expected


def test_errors_name_the_collection():
    driver = Driver(SOURCE)
    _, nobody, wrong, effect = driver.batch(
        [
            by("ann", "notes.update(a=Note('x'))"),
            by(None, READ),
            by("ann", "notes.update(a=Note(5))"),
            replace(run("meddle"), caller="ann"),
        ]
    )
    assert "notes is private, and this run has no caller" in nobody.failure.message
    assert wrong.failure.message.startswith("notes['a'].tag")
    assert "An effect can't change notes['a']" in effect.failure.message


def test_every_callers_entities_expire_with_their_indexes():
    driver = Driver(SOURCE)
    driver.batch([by(caller, "brief.update(a=Note('x'))") for caller in ("ann", "bob")])
    assert driver.state.count(ANN + "brief") == driver.state.count(BOB + "brief") == 1
    while due := driver.program.next_expiry(driver.state):
        if due < time.time():
            outcome = driver.outcome("__expire")
            assert not (outcome.failure or outcome.narrowed)
    assert driver.state.spaces == {}


def raw(outcome="{}", collection=(), **options):
    abi = {
        "methods": [{"name": "do", "kind": "transition"}],
        "collections": [{"name": "c", "schema": {"type": "array"}, "private": True, "ttl": 1}],
    }
    abi["collections"][0].update(collection)
    answer = f'{{"outcomes": [{outcome}]}}'
    return Driver(component(answer, loaded={"version": 1, "abi": abi}, **options))


def test_a_private_collection_cannot_be_searched():
    error = refusal("\napp.collection('a', dict, search=['x'], private=True)")
    assert error.details["line"] == 2 and "can't be searched" in error.message
    with pytest.raises(ShoalError, match="can't be searched"):
        raw(collection={"search": ["x"]})


@pytest.mark.parametrize(
    ("write", "caller", "message"),
    [
        ([ANN + "c", "k", []], "ann", None),
        ([ANN + "c", "k", 5], "ann", "c['k']"),
        ([BOB + "c", "k", []], "ann", "its own caller's"),
        ([BOB + "~index:c:f", "k"], "ann", "its own caller's"),
        ([ANN + "c", "k"], None, "its own caller's"),
        (["~due", f"{0:016}:{BOB}c:k", 0], "ann", "its own caller's"),
        (["c", "k", []], "ann", "under a caller's prefix"),
    ],
)
def test_the_host_takes_only_the_callers_own_writes(write, caller, message):
    [outcome] = raw(json.dumps({"writes": [write]})).batch([by(caller, "")])
    assert message in outcome.failure.message if message else outcome.writes


def test_expiry_may_delete_anyones_rows_but_store_none():
    assert raw(json.dumps({"writes": [[BOB + "c", "k"]]})).outcome("__expire").writes
    assert raw(json.dumps({"writes": [[BOB + "c", "k", []]]})).failure("__expire")


@pytest.mark.parametrize(
    "question", [{"op": "get", "keys": ["k"]}, {"op": "scan", "limit": 1}, {"op": "count"}]
)
def test_the_host_answers_only_about_the_callers_own_rows(question):
    def ask(space):
        driver = raw(question=json.dumps({**question, "space": space}), body=ASK)
        return results(driver.batch([by("ann", "")]))[0]

    assert [ask(ANN + "c"), ask(BOB + "c"), ask("~due")] == [None, "TRAP", "TRAP"]
