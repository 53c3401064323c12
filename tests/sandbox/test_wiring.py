"""Receivers, narrower events, schedules and routes."""

import json
import time

import pytest
from msgspec.structs import replace

from shoal.abi import Abi, Method, Narrower, Route
from shoal.errors import ShoalError
from shoal.runs import Outcome
from shoal.sandbox import wiring
from tests.sandbox.harness import Driver, results, run
from tests.sandbox.test_loading import refusal

SOURCE = """
    orders = app.collection("orders", dict[str, str])
    brief = app.collection("brief", int, ttl=0.001)

    app.event("closed", on="updated", when=lambda c: c.after.pop("status") == "closed")
    app.event("first", on="created", when=lambda c: c.key == "1" and c.before is None)
    app.event("gone", on="sync", when=lambda c: c.after is None and 1 / (c.before != 0))

    @app.init
    def init(ctx): orders["1"] = {"status": "open"}

    @app.transition
    def do(ctx, code): exec(code)

    @app.unmanaged
    def repair(ctx, code): exec(code)

    @app.transition(on="store.orders.updated", when=lambda c: c.after == 1)
    def typed(ctx, event: Change) -> str:
        orders[event.key] = {}
        return event.key

    @app.effect(on="accounts.sync", when=lambda c: c.after == 1, public=True, unchained=True)
    async def deaf(ctx) -> str: return "k"

    @app.transition(on=".paid.in.full")
    def untyped(ctx, event): return type(event).__name__

    @app.transition(on=".closed", when=lambda c: "1" in orders)
    def nosy(ctx): ...

    @app.transition(every=1)
    def pulse(ctx, n: int = 1): ...

    @app.transition(cron="0 9 * * *", zone="Europe/Berlin")
    def daily(ctx): ...

    app.route("GET", "/", pulse)
    app.route("HEAD", "/{n}", pulse)
    app.route("DELETE", "/{n}", pulse)
    app.route("GET", "/{n}/confirm", pulse, readonly=False)
    reports = app.routes("/reports/", readonly=True)
    reports.route("POST", "/", pulse)
    reports.routes("/{n}").route("PUT", "/a", pulse)
    reports.routes("/{n}", readonly=False).route("GET", "/b", pulse)
    reports.route("PATCH", "/c", pulse, readonly=False)
"""


@pytest.fixture
def driver():
    return Driver(SOURCE)


def delivered(method, event, delivery="run"):
    return replace(run(method, event=event), delivery=delivery)


def change(after):
    return {"collection": "c", "key": "k", "before": None, "after": after}


def test_the_abi_tells_what_starts_each_method(driver):
    abi = driver.program.abi
    do, repair, typed, deaf, untyped, _, pulse, daily = abi.methods
    assert [m.name for m in abi.methods if m.public] == ["do", "repair", "deaf"]
    assert (repair.kind, deaf.kind, do.awaits, deaf.awaits) == ("unmanaged", "effect", False, True)
    assert (typed.on, typed.conditional, typed.unchained) == ("store.orders.updated", True, False)
    assert (untyped.on, untyped.conditional, deaf.unchained) == (".paid.in.full", False, True)
    assert (pulse.every, daily.cron, daily.zone) == (1, "0 9 * * *", "Europe/Berlin")
    assert abi.events[0] == Narrower("closed", "updated")


def test_the_abi_tells_which_methods_need_a_passkey():
    source = "\n@app.transition(confirm=True)\ndef a(ctx): ...\n@app.transition\ndef b(ctx): ..."
    assert [method.confirm for method in Driver(source).program.abi.methods] == [True, False]


@pytest.mark.parametrize("fields", [{"public": False}, {"on": "a.b"}, {"cron": "* * * * *"}])
def test_the_host_refuses_a_confirm_method_that_no_person_calls(fields):
    with pytest.raises(ShoalError, match="f: confirm needs"):
        wiring.check(Abi([Method("f", "transition", confirm=True, **fields)]))


def test_routes_get_their_full_path_and_the_nearest_readonly(driver):
    assert driver.program.abi.routes == [
        Route(verb, path, "pulse", readonly)
        for verb, path, readonly in [
            ("GET", "/", True),
            ("HEAD", "/{n}", True),
            ("DELETE", "/{n}", False),
            ("GET", "/{n}/confirm", False),
            ("POST", "/reports", True),
            ("PUT", "/reports/{n}/a", True),
            ("GET", "/reports/{n}/b", False),
            ("PATCH", "/reports/c", False),
        ]
    ]


@pytest.mark.parametrize("method", ["typed", "deaf"])
def test_a_receiver_runs_only_for_an_event_that_meets_its_condition(driver, method):
    tests = [delivered(method, change(after), "test") for after in (1, 2)]
    assert driver.batch(tests) == [Outcome(b"true"), Outcome(b"false")]
    met, unmet = driver.batch([delivered(method, change(after)) for after in (1, 2)])
    assert met.result == b'"k"' and unmet == Outcome()


def test_a_receiver_that_is_called_directly_skips_its_condition(driver):
    assert driver.call("typed", event=change(2)) == driver.call("deaf") == "k"


def test_an_untyped_event_is_a_change_or_plain_json(driver):
    runs = [delivered("untyped", event) for event in (change(1), {"key": 1}, None)]
    assert results(driver.batch(runs)) == ["Change", "dict", "NoneType"]


def test_an_event_of_the_wrong_type_and_a_condition_that_reads_state_fail(driver):
    wrong, nosy = driver.batch([delivered("typed", 5), delivered("nosy", 5)])
    assert wrong.failure.code == "INVALID_ARGS" and "only its event" in nosy.failure.message


def test_a_transitions_real_changes_are_narrowed(driver):
    assert driver.outcome("__init").narrowed == [("first", "orders", "1")]
    close = "orders['1']['status'] = 'closed'; orders['2'] = {'status': 'closed'}"
    outcome = driver.outcome("do", code=close)
    assert outcome.narrowed == [("closed", "orders", "1")]
    assert json.loads(outcome.writes[0][2]) == {"status": "closed"}  # the condition has a copy
    assert driver.outcome("do", code=close) == Outcome()
    assert driver.outcome("do", code="del orders['2']").narrowed == [("gone", "orders", "2")]
    assert driver.outcome("repair", code="del orders['1']").narrowed == []


def test_a_condition_that_raises_fails_a_transition_but_never_holds_up_expiry(driver):
    driver.call("do", code="brief.update(a=0, b=1)")
    assert "ZeroDivisionError" in driver.failure("do", code="del brief['a']").message
    while time.time() <= driver.program.next_expiry(driver.state) + 0.001:
        pass
    outcome = driver.outcome("__expire")
    assert outcome.narrowed == [("gone", "brief", "b")] and not driver.state.count("brief")
    assert outcome.log[-1].startswith("ZeroDivisionError")


METHOD = "@app.transition\ndef f(ctx, a=1): ...\n"


@pytest.mark.parametrize(
    ("source", "line", "message"),
    [
        ("@app.init\nasync def f(ctx): ...", 2, "can't be async"),
        ("@app.effect\nasync def f(ctx): yield", 2, "yields"),
        ("@app.effect(on='updated')\ndef f(ctx): ...", 2, "on must name an event"),
        ("@app.effect(on='a.b')\ndef f(ctx, change): ...", 2, "named event"),
        ("@app.effect(when=bool)\ndef f(ctx): ...", 2, "on="),
        ("@app.effect(on='a.b', when=True)\ndef f(ctx): ...", 2, "plain function"),
        ("@app.effect(on='a.b', every=1)\ndef f(ctx): ...", 2, "only one of"),
        ("@app.effect(every='1')\ndef f(ctx): ...", 2, "every must be"),
        ("@app.effect(cron=5)\ndef f(ctx): ...", 2, "cron must be"),
        ("@app.effect(every=1)\ndef f(ctx, a): ...", 2, "a needs a default"),
        ("@app.effect(confirm=True, on='a.b')\ndef f(ctx): ...", 2, "confirm needs"),
        ("@app.effect(confirm=True, every=1)\ndef f(ctx): ...", 2, "confirm needs"),
        ("@app.effect(confirm=True, public=False)\ndef f(ctx): ...", 2, "confirm needs"),
        ("app.event('sync', on='sync', when=bool)", 2, "already an event"),
        ("app.event('a', on='placed', when=bool)", 2, "on must be one of"),
        ("app.event('a.b', on='sync', when=bool)", 2, "can't be named"),
        ("def f(ctx): ...\napp.route('GET', '/', f)", 3, "must be declared"),
        (METHOD + "app.route('GET', '/', 'f')", 4, "not its name"),
        (METHOD + "app.route('FETCH', '/', f)", 4, "verb must be"),
        (METHOD + "app.route('GET', 'a', f)", 4, "begins with /"),
        (METHOD + "app.route('GET', '/x{a}', f)", 4, "whole {parameter}"),
        (METHOD + "app.route('GET', '/{b}', f)", 4, "no parameter b"),
        (METHOD + "app.route('GET', '/{a}/{a}', f)", 4, "twice"),
        (METHOD + "app.route('GET', '/', f, access='all')", 4, "access"),
        (METHOD + "app.route('GET', '/x', f)\napp.routes('/x').route('GET', '/', f)", 5, "same"),
    ],
)
def test_faulty_wiring_is_refused_with_its_file_and_line(source, line, message):
    error = refusal("\n" + source)
    assert (error.code, error.details) == ("BAD_BUNDLE", {"file": "app.py", "line": line})
    assert message in error.message


@pytest.mark.parametrize("options", ["every=0.01", "cron='soon'", "cron='* * * * *', zone='Mars'"])
def test_a_bad_schedule_is_refused_with_its_method(options):
    error = refusal(f"\n@app.effect({options})\ndef tick(ctx): ...")
    assert error.code == "BAD_BUNDLE" and error.message.startswith("tick: ")
