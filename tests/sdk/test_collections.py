"""The SDK's logic, run natively. tests/sandbox runs the same code in WebAssembly."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shoal.sdk import App, AppError, Context
from tests.sandbox.harness import Driver, MemoryState, results, run

app = App()


@dataclass
class Item:
    room: str
    tags: list[str] = field(default_factory=list)
    cents: int = 0


items = app.collection("items", Item, index=["room", "tags"])
sessions = app.collection("sessions", Item, index=["room"], ttl=60)
anything = app.collection("anything", Any)


@app.transition
def do(ctx: Context, code: str):
    names = {**globals(), "ctx": ctx}
    exec(code, names)
    return names.get("result")


@app.computation
def peek(ctx: Context) -> int:
    return len(items)


@app.observation
def scribble(ctx: Context) -> bool:
    items["a"] = Item("x")
    ctx.emit("seen")
    return ctx.readonly and "a" in items


@app.transition
def steps(ctx: Context, steps: list[list[Any]], fail: bool):
    seen = [step(items, *one) for one in steps]
    if fail:
        raise AppError("NO", "as asked")
    return seen


def step(rows, op, key, word, limit, reverse):
    """One use of a collection, or what it should give if `rows` is a dict."""
    if op == "put":
        rows[key] = Item(word, [word])
    elif op == "delete":
        rows.pop(key, None)
    elif op == "change" and key in rows:
        rows[key].room = word
        rows[key].tags.append(word)
    elif op == "len":
        return len(rows)
    elif op in ("scan", "room", "tags"):
        paging = {"after": key or None, "limit": limit, "reverse": reverse}
        if rows is items:
            pairs = (
                items.scan(word, **paging) if op == "scan" else items.find(**paging, **{op: word})
            )
        else:
            pairs = [
                (k, item)
                for k, item in sorted(rows.items(), reverse=reverse)
                if {"scan": k.startswith(word), "room": item.room == word}.get(
                    op, word in item.tags
                )
                and (not key or (k < key if reverse else k > key))
            ][:limit]
        return [[k, item.room] for k, item in pairs]
    return None


one_step = st.tuples(
    st.sampled_from(["put", "put", "delete", "change", "len", "scan", "room", "tags"]),
    st.text("a:", max_size=2),
    st.sampled_from(["", "a", "a:", "a" * 200]),
    st.none() | st.integers(0, 3),
    st.booleans(),
)
one_run = st.tuples(st.lists(one_step, max_size=10), st.sampled_from([False, False, True]))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(st.lists(one_run, max_size=4), st.booleans()), max_size=4))
def test_a_collection_and_its_indexes_behave_as_a_sorted_dict(batches):
    driver, model = Driver(app), {}
    for runs, warm in batches:
        expected = []
        for some, fail in runs:
            draft = {key: Item(item.room, list(item.tags)) for key, item in model.items()}
            seen = [step(draft, *one) for one in some]
            expected.append("APP_ERROR" if fail else seen)
            model = model if fail else draft
        outcomes = driver.batch([run("steps", steps=s, fail=fail) for s, fail in runs], warm)
        assert results(outcomes) == expected
    driver.call("do", code="items.clear()")
    assert driver.state.spaces == {}


@pytest.fixture
def driver():
    driver = Driver(app)
    driver.call("do", code="items['a'] = Item('hall')")
    return driver


def test_a_run_has_one_object_for_each_key(driver):
    code = "result = items['a'] is next(items.scan())[1] is next(items.find(room='hall'))[1]"
    assert driver.call("do", code=code)


@pytest.mark.parametrize(
    "code",
    [
        "items['a']",
        "items['a'] = Item('hall')",
        "items['b'] = Item('x'); del items['b']",
        "items['a'].cents = 1; ctx.emit('x'); items['c'] = Item('x'); ctx.discard()",
    ],
)
def test_a_run_that_ends_where_it_began_writes_nothing(driver, code):
    outcome = driver.outcome("do", code=code)
    assert (outcome.failure, outcome.writes, outcome.events) == (None, [], [])


def test_null_is_a_value_and_true_is_not_one(driver):
    driver.call("do", code="anything['a'] = None; anything['b'] = {'x': 1, 'y': 2}")
    assert driver.call("do", code="result = ['a' in anything, anything['a']]") == [True, None]
    assert not driver.outcome("do", code="anything['b'] = {'y': 2, 'x': 1}").writes
    assert driver.outcome("do", code="anything['b']['x'] = True").writes


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("items['a'].romo = 'x'", "BAD_RESULT", "items['a'].romo is not a field"),
        ("items['a'].cents = 1999 * 0.85", "BAD_RESULT", "items['a'].cents must be an int"),
        ("items[5]", "APP_ERROR", "A key must be a str, not the int 5"),
        ("items['k' * 1025] = Item('x')", "APP_ERROR", "1024 characters"),
        ("items.find(cents=1)", "APP_ERROR", "no index on cents"),
        ("items.find(room=1)", "APP_ERROR", "room must be a str"),
        ("items.scan(limit=-1)", "APP_ERROR", "limit must be"),
        ("anything['a'] = x = []; x.append(x)", "TOO_LARGE", "holds itself"),
        ("ctx.emit('')", "APP_ERROR", "kind must be"),
        ("ctx.emit('x', {'n': 2**53})", "BAD_RESULT", "data.n is an integer beyond"),
        ("ctx.emit('x', audience='ann')", "APP_ERROR", "write ['ann']"),
    ],
)
def test_a_mistake_fails_the_run_and_is_named(driver, code, error, message):
    failure = driver.failure("do", code=code)
    assert failure.code == error and message in failure.message


def test_a_computation_has_no_state(driver):
    assert "A computation has no state" in driver.failure("peek").message


def test_an_observation_reads_its_writes_and_leaves_nothing():
    driver = Driver(app)
    outcomes = driver.batch([run("scribble"), run("do", code="result = 'a' in items")])
    assert results(outcomes) == [True, False]
    assert not outcomes[0].writes and not outcomes[0].events


def test_cost_follows_what_is_touched(driver):
    driver.call("do", code="for n in range(3000): items[f'{n:04}'] = Item(str(n % 1000))")
    driver.state.reads = 0
    code = "result = [next(iter(items)), len(items), [k for k, _ in items.find(room='7')]]"
    outcomes = driver.batch([run("do", code=code)], warm=False)
    assert results(outcomes) == [["0000", 3001, ["0007", "1007", "2007"]]]
    assert driver.state.reads < 30


def test_a_run_may_delete_while_it_iterates_over_many_pages(driver):
    driver.call("do", code="for n in range(1000): anything[f'{n:04}'] = 'x' * (n % 2)")
    driver.call("do", code="for k, v in anything.scan(reverse=True):\n if not v: del anything[k]")
    assert list(driver.state.spaces["anything"]) == [f"{n:04}" for n in range(1, 1000, 2)]


def test_a_scan_crosses_pages_that_large_values_cut_short(driver):
    driver.state.apply([("anything", f"{n:02}", b'"%s"' % (b"x" * 400_000)) for n in range(20)])
    keys = [f"{n:02}" for n in range(20)]
    code = "result = [list(anything), [k for k, _ in anything.scan(reverse=True)]]"
    assert results(driver.batch([run("do", code=code)], warm=False)) == [[keys, keys[::-1]]]


def test_entities_expire_after_their_last_write_with_their_index_rows(monkeypatch):
    driver = Driver(app)

    def at(now, method, **args):
        monkeypatch.setattr(time, "time", lambda: now)
        driver.call(method, **args)
        return driver.program.next_expiry(driver.state)

    assert at(1000, "do", code="for n in range(200): sessions[str(n)] = Item('x')") == 1060
    assert at(1030, "do", code="sessions['1'] = Item('x'); sessions['2']") == 1060
    assert at(1059, "__expire") == 1060
    assert driver.state.count("sessions") == 200
    assert at(1060, "__expire") == 1060
    assert 1 < driver.state.count("sessions") < 200
    while at(1060, "__expire") == 1060:
        pass
    assert list(driver.state.spaces["sessions"]) == ["1"]
    assert at(1090, "__expire") is None
    assert driver.state.spaces == {}


def test_two_programs_of_one_app_keep_their_runs_apart():
    def count(times):
        driver = Driver(app, state=MemoryState())
        code = "time.sleep(0); anything['n'] = result = anything.get('n', 0) + 1"
        return results(driver.batch([run("do", code=code)] * times))

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(count, [300, 200])) == [list(range(1, 301)), list(range(1, 201))]
