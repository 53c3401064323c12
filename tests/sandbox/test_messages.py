"""Tasks and delays, and what each kind of method may do."""

import pytest
from msgspec.structs import replace

from shoal.errors import Failure
from shoal.runs import Hit, MayReadAsk, Outcome, Task
from tests.sandbox.harness import Driver, results, run, settle

SOURCE = """
    @dataclass
    class Note:
        text: str
        room: str = "hall"

    notes = app.collection("notes", Note, search=["text"], index=["room"])

    def declare(kind):
        def method(ctx, code):
            names = {**globals(), "ctx": ctx}
            exec(code, names)
            return names.get("result")
        method.__name__ = kind
        return getattr(app, kind)(method)

    done = declare("transition")
    for kind in ("effect", "unmanaged", "observation", "computation"):
        declare(kind)
"""
TRAIL = ("exposition", "default.accounts.summary")


@pytest.fixture
def driver():
    driver = Driver(SOURCE)
    driver.state.apply([("notes", "a", b'{"text":"hello"}')])
    return driver


def test_a_run_sends_tasks_and_delays(driver):
    outcome = driver.outcome(
        "transition",
        code="ctx.task('s.a.b', Note('é'), on_success=done, on_failure='effect', retry=(1, 2.5))\n"
        "ctx.task('.effect', on_failure='b.c', retry=[])\n"
        "result = ctx.delay('a.b', {'n': 1}, interval=5, overdue=0, unchained=True)",
    )
    [id] = results([outcome])
    assert outcome.tasks == [
        Task("s.a.b", '{"text":"é","room":"hall"}'.encode(), ".transition", ".effect", [1, 2.5]),
        Task(".effect", b"{}", None, "b.c", []),
        Task("a.b", b'{"n":1}', id=id, interval_s=5, overdue_s=0, unchained=True),
    ]


def test_a_delay_that_is_cancelled_in_its_own_run_is_never_sent(driver):
    code = "ctx.task('a.b'); ctx.cancel(ctx.delay('a.c', interval=1)); ctx.cancel('earlier')"
    outcome = driver.outcome("transition", code=code)
    assert outcome == Outcome(tasks=[Task("a.b", b"{}")], cancels=["earlier"])


SENDS = "ctx.task('a.b'); ctx.delay('a.b', interval=1); ctx.cancel('x'); ctx.emit('e')"


def test_messages_are_dropped_by_discard_by_a_failure_and_by_views(driver):
    assert driver.outcome("transition", code=f"{SENDS}; ctx.discard()") == Outcome()
    failed = driver.outcome("transition", code=f"{SENDS}; raise AppError('NO', 'no')")
    assert failed == Outcome(failure=failed.failure)
    for kind in ("transition", "effect", "unmanaged"):
        assert Driver(SOURCE, views=True).outcome(kind, code=SENDS) == Outcome()


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("ctx.task('a.b', on_success='nope')", "no method of this app"),
        ("ctx.task('a.b', on_success=declare)", "no method of this app"),
        ("ctx.task('a.b', retry=3)", "retry must be a list"),
        ("ctx.task('a.b', retry=[1] * 101)", "up to 100"),
        ("ctx.task('a.b', retry=[-1])", "number of seconds"),
        ("ctx.delay('a.b', interval=float('nan'))", "interval must be"),
        ("ctx.delay('a.b', interval=1, overdue=True)", "overdue must be"),
        ("ctx.cancel(None)", "ctx.delay gave"),
        ("for _ in range(1001): ctx.task('a.b')", "1,001 tasks"),
        ("for _ in range(3): ctx.task('a.b', {'n': 'x' * 400_000})", "may take 1,048,576"),
        ("x = {}\nfor _ in range(64): x = {'x': x}\nctx.task('a.b', x)", "nested too deeply"),
    ],
)
def test_a_bad_message_fails_the_run(driver, code, message):
    assert message in driver.failure("transition", code=code).message


@pytest.mark.parametrize("kind", ["observation", "computation"])
@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("ctx.delay('default.accounts.touch', interval=1)", "accounts.touch"),
        ("ctx.delay('store.orders.approve', interval=1)", "store.orders.approve"),
        ("ctx.delay('.effect', interval=1)", "accounts.effect"),
        ("ctx.cancel('x')", "ctx.cancel"),
    ],
)
def test_a_view_may_not_delay(driver, kind, code, name):
    [outcome] = driver.batch([replace(run(kind, code=code), trail=TRAIL)])
    message = f"'{name}' may change state, and this call may only read"
    assert outcome.failure == Failure("SAFETY", message, {"trail": list(TRAIL)})


@pytest.mark.parametrize("views", [True, False])
def test_a_view_hands_over_tasks_once_the_host_has_allowed_them(views):
    code = "for e in ('a.b', 'a.b', 'a.c'): ctx.task(e, on_success='computation')"
    started = run("observation", code=code)
    outcome, [asks] = settle(Driver(SOURCE, views=views), started, lambda ask: None)
    assert [(type(ask), ask.endpoint) for ask in asks] == [
        (MayReadAsk, endpoint) for endpoint in ("a.b", ".computation", "a.c")
    ]
    assert [task.endpoint for task in outcome.tasks] == ["a.b", "a.b", "a.c"]


def test_a_views_task_to_a_writer_raises_where_it_is_sent(driver):
    code = "try: ctx.task('a.b')\nexcept SafetyException as e: result = [str(e), e.trail]"
    refusal = Failure("SAFETY", "no", {"trail": ["x"]})
    outcome, _ = settle(driver, run("observation", code=code), lambda ask: refusal)
    assert outcome == Outcome(b'["no",["x"]]')


def test_each_run_has_its_own_trail_key_and_right_to_search():
    driver = Driver(SOURCE, views=True, search=lambda query: [Hit("a", 1, "")])
    asking = run("observation", code="result = [ctx.trail, ctx.idempotency_key, notes.search('')]")
    runs = [
        run("nope"),
        replace(asking, trail=TRAIL, key=lambda: "k"),
        replace(asking, may_search=False),
        replace(run("observation", code=""), key=pytest.fail),
    ]
    assert results(driver.batch(runs)) == [
        *("METHOD_NOT_FOUND", [list(TRAIL), "k", []], "SEARCH_REFUSED", None)
    ]


def test_an_effect_reads_emits_and_sends(driver):
    outcome = driver.outcome("effect", code=f"{SENDS}; result = notes['a'].room")
    assert (outcome.result, outcome.writes) == (b'"hall"', [])
    assert (len(outcome.tasks), len(outcome.events)) == (2, 1)


@pytest.mark.parametrize(
    "code", ["notes['a'] = Note('')", "del notes['a']", "notes['a'].text = ''"]
)
@pytest.mark.parametrize("views", [True, False])
def test_an_effect_may_not_write(driver, code, views):
    failure = Driver(SOURCE, views=views, state=driver.state).failure("effect", code=code)
    assert "An effect can't change notes['a']" in failure.message


def test_only_an_unmanaged_method_has_storage(driver):
    driver.call("unmanaged", code="ctx.storage.update(b=[1], notes=None); notes['b'] = Note('')")
    driver.call("unmanaged", code="ctx.storage['b'].append({'x': 2})")
    stored = driver.call("unmanaged", code="result = dict(ctx.storage)")
    assert stored == {"b": [1, {"x": 2}], "notes": None} and driver.state.count("notes") == 2
    assert "ctx.storage['c']" in driver.failure("unmanaged", code="ctx.storage['c'] = {1}").message
    for kind in ("transition", "effect", "observation", "computation"):
        assert "@app.unmanaged" in driver.failure(kind, code="ctx.storage").message
