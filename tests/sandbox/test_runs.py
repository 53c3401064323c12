import json
import sqlite3

import pytest

from shoal.errors import ShoalError
from shoal.runs import Event, Hit, Query, Run
from tests.sandbox.harness import Driver, MemoryState, results, run

SOURCE = """
    import logging
    from datetime import date

    @dataclass
    class Note:
        text: str
        room: str = "hall"

    counts = app.collection("counts", int)
    notes = app.collection("notes", Note, search=["text"], index=["room"], language="english")

    @app.init
    def init(ctx: Context, start: int) -> None:
        counts["n"] = start

    @app.transition
    def add(ctx: Context, by: int = 1, pad: int = 0) -> int:
        "Adds to the count."
        counts["n"] = counts.get("n", 0) + by
        ctx.emit("added", "x" * pad)
        return counts["n"]

    @app.transition(public=False)
    def typed(ctx: Context, notes: list[Note] | None = None, day: date | None = None) -> int:
        return "five"

    @app.transition
    def do(ctx, code):
        names = {**globals(), "ctx": ctx}
        exec(code, names)
        return names.get("result")
"""


@pytest.fixture
def driver():
    return Driver(SOURCE)


def test_the_abi_describes_methods_and_collections(driver):
    abi = driver.program.abi
    add, typed, _ = abi.methods
    assert (add.name, add.doc, add.declared_view) == ("add", "Adds to the count.", False)
    assert add.args["properties"]["by"] == {"type": "integer", "default": 1}
    assert add.result == {"type": "integer"}
    assert add.public and not typed.public
    notes = abi.collections[1]
    assert (notes.search, notes.index, notes.language) == (["text"], ["room"], "english")
    assert notes.schema["required"] == ["text"]


def test_each_run_of_a_batch_sees_the_successful_ones_before_it(driver):
    runs = [run("add"), run("do", code="counts['n'] = 9; 1/0"), run("nope"), run("add", by="5")]
    assert results(driver.batch([*runs, run("add")])) == [
        *(1, "APP_ERROR", "METHOD_NOT_FOUND", "INVALID_ARGS", 2)
    ]


def test_writes_that_the_host_refuses_are_seen_by_no_later_run():
    driver = Driver(SOURCE, max_entry_bytes=1000)
    runs = [run("add"), run("add", by=100, pad=1000), run("add")]
    assert results(driver.batch(runs)) == [1, "TOO_LARGE", 2]


def test_a_warm_guest_keeps_hot_keys_and_a_cold_one_reads_again(driver):
    driver.call("add")
    driver.state.reads = 0
    assert driver.call("add") == 2 and driver.state.reads == 0
    driver.state.apply([("counts", "n", b"10")])
    driver.batch([run("nope")], warm=False)  # never reaches the guest
    assert driver.call("add") == 11


def test_a_long_batch_is_answered_in_parts(driver):
    slow = run("do", code="import time\nt = time.time()\nwhile time.time() < t + 0.03: pass")
    assert len(driver.program.run([slow] * 3, driver.state, warm=False)) == 1


def test_views_drop_the_writes_and_events_of_any_method():
    outcomes = Driver(SOURCE, views=True).batch([run("add"), run("add")])
    assert results(outcomes) == [1, 1]
    assert not any(outcome.writes or outcome.events for outcome in outcomes)


def test_a_view_may_be_larger_than_an_entry_but_is_bounded_too():
    driver = Driver(SOURCE, views=True, max_entry_bytes=100, max_view_bytes=1000)
    runs = [run("do", code=f"result = 'é' * {n}") for n in (499, 500, 10**6, 1)]
    assert results(driver.batch(runs)) == ["é" * 499, "TOO_LARGE", "TOO_LARGE", "é"]


@pytest.mark.parametrize(
    ("method", "args", "message"),
    [
        ("add", {"by": "5"}, 'args.by: "5" is not of type "integer"'),
        ("add", {"by": True}, "args.by"),
        ("add", {"by": 5.0}, "args.by"),
        ("add", {"bye": 5}, "'bye' was unexpected"),
        ("add", [], "args must be an object"),
        ("do", {}, '"code" is a required property'),
        ("typed", {"notes": [{"text": "a"}, {"text": 1}]}, "args.notes[1].text"),
        ("typed", {"day": "Monday"}, "args.day must be an ISO 8601 date"),
        ("__init", {"start": "x"}, "args.start"),
    ],
)
def test_arguments_are_never_coerced(driver, method, args, message):
    [outcome] = driver.batch([Run(method, json.dumps(args).encode())])
    assert outcome.failure.code == "INVALID_ARGS" and message in outcome.failure.message


def test_init_gets_the_deploys_arguments_and_may_be_left_out(driver):
    driver.call("__init", start=5)
    assert driver.call("add") == 6
    bare = Driver("")
    assert bare.call("__init") is None and bare.call("__expire") is None
    assert bare.failure("__init", start=5).code == "INVALID_ARGS"


def test_a_result_must_fit_its_type_and_the_nesting_limit(driver):
    assert driver.failure("typed").message == "result must be an int, not the str 'five'"
    nest = "result = 0\nfor _ in range({}): result = [result]"
    runs = [run("do", code=nest.format(levels)) for levels in (65, 300, 600)]
    assert results(driver.batch(runs)) == ["TOO_LARGE"] * 3
    assert driver.call("do", code=nest.format(64))


def test_the_context_tells_of_the_caller_and_carries_events(driver):
    code = "ctx.emit('a\\n', Note('é'), audience={ctx.caller}); result = [ctx.role, ctx.readonly]"
    [outcome] = driver.batch([Run("do", run("do", code=code).args, "ann", "admin")])
    assert json.loads(outcome.result) == ["admin", False]
    assert outcome.events == [Event("a\n", '{"text":"é","room":"hall"}'.encode(), ["ann"])]


def test_an_app_error_keeps_its_code_and_status(driver):
    outcome = driver.outcome("do", code="raise AppError('GONE', 'sold out', status=410)")
    assert outcome.failure.as_json() == {
        **{"code": "APP_ERROR", "message": "sold out", "appCode": "GONE", "status": 410}
    }
    assert outcome.log == []


def test_an_exception_is_placed_and_logged_after_the_prints(driver):
    code = "print('a', '\\ud800'); logging.info('b'); notes['nope']"
    outcome = driver.outcome("do", code=code)
    assert outcome.failure.message == "KeyError: 'nope' (app.py:31)"
    assert outcome.log[:2] == ["a \\ud800", "INFO root: b"]
    assert "exec(code, names)" in outcome.log[2]


def test_a_flood_of_prints_is_cut_and_the_traceback_kept(driver):
    log = driver.outcome("do", code="for n in range(9000): print(n)\nraise SystemExit").log
    assert len(log) == 200 and log[-1].endswith("SystemExit")


def test_a_fault_of_the_state_is_raised_whatever_the_app_catches(driver):
    class Failing(MemoryState):
        def get(self, space, key):
            raise sqlite3.OperationalError("disk I/O error")

    caught = run("do", code="try: counts['n']\nexcept BaseException: pass")
    with pytest.raises(sqlite3.OperationalError):
        driver.program.run([caught, caught], Failing(), warm=False)
    assert driver.call("add") == 1


def searching(search, **settings):
    driver = Driver(SOURCE, views=True, search=search, **settings)
    driver.state.apply([("notes", "a", b'{"text":"hello","room":"hall"}')])
    return driver


def test_a_search_returns_hits_with_their_values():
    queries = []
    driver = searching(lambda query: queries.append(query) or [Hit("a", 1.5, "<b>hello</b>")])
    hits = driver.call("do", code="result = notes.search('hel', where={'room': ['hall']}, limit=3)")
    value = {"text": "hello", "room": "hall"}
    assert hits == [{"key": "a", "value": value, "score": 1.5, "snippet": "<b>hello</b>"}]
    assert queries == [Query("notes", "hel", 3, where={"room": ["hall"]})]
    assert driver.state.reads == 1


@pytest.mark.parametrize(
    "call",
    [
        "counts.search('a')",
        "notes.search(5)",
        "notes.search('a', limit=-1)",
        "notes.search('a', limit=1001)",
        "notes.search('a', offset=-1)",
        "notes.search('a', offset=10_001)",
        "notes.search('a', where={'text': ['a']})",
        "notes.search('a', where={'room': 'hall'})",
    ],
)
def test_a_bad_query_is_refused_before_the_index_sees_it(call):
    assert searching(lambda query: []).failure("do", code=call).code == "SEARCH_REFUSED"


def test_a_call_may_not_search(driver):
    assert driver.failure("do", code="notes.search('a')").code == "SEARCH_REFUSED"


def test_a_refused_search_can_be_caught_and_a_deferred_one_cannot():
    def search(query):
        raise ShoalError(query.text, "no")

    code = "try: notes.search({!r})\nexcept BaseException as e: result = type(e).__name__"
    runs = [run("do", code=code.format(text)) for text in ("BAD_REQUEST", "DEFERRED")]
    outcomes = searching(search).batch([*runs, run("add")])
    assert results(outcomes) == ["SearchException", "DEFERRED", 1]
