"""Async methods, replayed against the steps that a test supplies."""

import base64
import json
import textwrap
import time

import pytest
from msgspec.structs import replace

from shoal.errors import Failure
from shoal.runs import FetchAsk, LockAsk, Outcome
from shoal.sdk import App
from tests.sandbox.harness import Driver, results, run, settle, step

SOURCE = """
    import asyncio, contextlib, gc, os, random, secrets, time, uuid
    from datetime import UTC, date, datetime

    counts = app.collection("counts", int)

    @app.transition
    def add(ctx) -> int:
        gc.collect()
        counts["n"] = counts.get("n", 0) + 1
        return counts["n"]

    @app.transition
    def plain(ctx, code):
        return eval(code)

    @app.transition
    async def do(ctx, code):
        names = dict(globals())
        exec(code, names)
        return await names["main"](ctx)
"""


@pytest.fixture
def driver():
    return Driver(SOURCE)


def doing(body, **fields):
    code = "async def main(ctx):\n" + textwrap.indent(textwrap.dedent(body), "    ")
    return replace(run("do", code=code), **{"seed": "s", "now": 1e9, **fields})


def echo(ask):
    return json.loads(ask.args).get("n") if hasattr(ask, "args") else None


def test_each_await_in_a_row_takes_one_more_attempt(driver):
    body = "print('once'); return [await ctx.call('a.b', {'n': n}) for n in (1, 1, 2)]"
    answers = iter("xyz")
    outcome, rounds = settle(driver, doing(body), lambda ask: next(answers))
    assert results([outcome]) == [["x", "y", "z"]] and outcome.log == ["once"]
    assert [(ask.endpoint, ask.args) for [ask] in rounds] == [
        ("a.b", b'{"n":%d}' % n) for n in (1, 1, 2)
    ]


def test_the_last_attempt_commits_against_the_state_as_it_then_is(driver):
    started = doing("n = counts.get('n', 0); await ctx.call('a.write'); counts['n'] = n + 10")
    settle(driver, started, lambda ask: driver.call("add"))
    assert driver.call("add") == 12


def test_an_id_follows_what_is_asked_and_not_its_spelling(driver):
    args = ["{'a': 1, 'b': 2}", "{'b': 2, 'a': 1}", "{'a': 1, 'b': 3}"]
    one, same, other = driver.batch([doing(f"await ctx.call('a.b', {each})") for each in args])
    assert one.asks[0].id == same.asks[0].id != other.asks[0].id


@pytest.mark.parametrize(
    "body",
    [
        "try: await ctx.call('a.b')\nfinally: leave()",
        "try: await ctx.call('a.b')\nexcept BaseException: leave(); return 5",
        "try: await ctx.call('a.b')\nexcept BaseException: raise AppError('NO', 'no')",
        "try: await ctx.call('a.b')\nfinally: await ctx.gather(ctx.call('a.c'), guarded())",
        "async with managed(): await ctx.call('a.b')",
        "cycle = [numbers()]; cycle.append(cycle); await anext(cycle[0]); await ctx.call('a.b')",
        "await ctx.gather(ctx.gather(guarded()))",
        "while True:\n try: await guarded()\n except BaseException as e: kept = e; leave()",
    ],
)
def test_an_abandoned_attempt_leaves_nothing(driver, body):
    prelude = """
        def leave():
            counts['n'] = 100; print('left'); ctx.emit('left'); ctx.task('a.left')
        async def guarded():
            try: await ctx.call('a.b')
            finally: leave()
        async def numbers():
            try: yield 1
            finally: leave(); await ctx.call('a.c'); leave()
        managed = contextlib.asynccontextmanager(numbers)
        leave()
    """
    runs = [run("add"), doing(textwrap.dedent(prelude) + body), run("add")]
    _, abandoned, after = driver.batch(runs)
    assert abandoned == Outcome(asks=abandoned.asks)
    assert [ask.endpoint for ask in abandoned.asks] == ["a.b"]
    assert after == Outcome(b"2", [("counts", "n", b"2")])


def test_a_generator_that_is_left_early_is_closed_within_its_run(driver):
    body = """
        async def numbers():
            try: yield 1
            finally: counts['n'] = await ctx.call('a.b', {'n': 7})
        async for _ in numbers(): break
    """
    assert settle(driver, doing(body), echo)[0].writes == [("counts", "n", b"7")]


def test_all_branches_of_a_gather_ask_in_one_attempt(driver):
    body = """
        async def twice(n): return await ctx.call('a.b', {'n': await ctx.call('a.b', {'n': n}) * 2})
        async def at_once(): return 0
        same = [ctx.call('a.b', {'n': 1}) for _ in range(50)]
        return await ctx.gather(ctx.gather(*same), twice(2), ctx.gather(twice(3), at_once()))
    """
    outcome, rounds = settle(driver, doing(body), echo)
    assert [len(asks) for asks in rounds] == [52, 2]
    assert results([outcome]) == [[[1] * 50, 4, [6, 0]]]


def test_branches_keep_their_answers_and_random_numbers_from_attempt_to_attempt(driver):
    body = """
        async def branch(reads):
            for n in range(reads): await ctx.call('a.read', {'n': n})
            ticket = await ctx.call('a.write')
            await ctx.call('b.write', {'ticket': ticket, 'id': uuid.uuid4(), 'reads': reads})
        await ctx.gather(branch(3), branch(0), branch(1))
    """
    tickets = iter(range(100))
    outcome, rounds = settle(driver, doing(body), lambda ask: next(tickets))
    assert outcome.failure is None
    assert sum(ask.endpoint.endswith("write") for asks in rounds for ask in asks) == 6


def test_a_gather_raises_only_once_all_have_ended(driver):
    body = """
        async def slow(): await ctx.call('a.b'); return await ctx.call('a.write', {{'n': 3}})
        return str(await ctx.gather(ctx.call('a.bad'), slow(), return_exceptions={}))
    """

    def answer(ask):
        return Failure("TRAP", "no") if ask.endpoint == "a.bad" else echo(ask)

    outcome, rounds = settle(driver, doing(body.format(False)), answer)
    assert len(rounds) == 2 and outcome.failure.message.startswith("CallFailed: TRAP: no")
    outcome, _ = settle(driver, doing(body.format(True)), answer)
    assert results([outcome]) == ["[CallFailed('TRAP', 'no'), 3]"]


@pytest.mark.parametrize("ending", ["counts['n'] = 100", "raise AppError('NO', 'no')"])
@pytest.mark.parametrize("endpoint", ["a.write", "a.read"])
def test_leaving_out_a_call_conflicts_only_if_it_wrote(driver, endpoint, ending):
    started = doing(f"if 'n' not in counts: await ctx.call({endpoint!r})\n{ending}")
    [ask] = driver.batch([started])[0].asks
    _, outcome, after = results(
        driver.batch([run("add"), replace(started, steps=[step(ask)]), run("add")])
    )
    assert (outcome == "CONFLICT") == (endpoint == "a.write")
    assert after == (101 if outcome is None else 2)


def test_an_attempt_that_asks_for_another_write_has_strayed(driver):
    started = doing("await ctx.call('a.write', {'n': counts.get('n')})")
    [first] = driver.batch([started])
    driver.call("add")
    [second] = driver.batch([replace(started, steps=[step(first.asks[0])])])
    assert not first.strayed and second.strayed and second.asks[0].args == b'{"n":1}'


TRAIL = {"trail": ["exposition", "default.a.b"]}


@pytest.mark.parametrize(
    ("failure", "raised", "uncaught"),
    [
        (Failure("APP_ERROR", "m", {"appCode": "X", "status": 410}), ["AppError", "X: m"], None),
        (Failure("LOOP", "m", TRAIL), ["LoopException", "m"], None),
        (Failure("SAFETY", "m", TRAIL), ["SafetyException", "m"], None),
        (Failure("TIMEOUT", "m"), ["OutcomeUnknown", "m"], None),
        (Failure("INTERNAL", "m"), ["OutcomeUnknown", "m"], "TIMEOUT"),
        (Failure("FETCH_FAILED", "m"), ["FetchError", "m"], "APP_ERROR"),
        (Failure("SEARCH_REFUSED", "m"), ["SearchException", "m"], "SEARCH_REFUSED"),
        (Failure("APP_ERROR", "m"), ["CallFailed", "APP_ERROR: m"], "APP_ERROR"),
        (Failure("APP_NOT_FOUND", "m"), ["CallFailed", "APP_NOT_FOUND: m"], "APP_ERROR"),
    ],
)
def test_a_failure_is_raised_at_the_await(driver, failure, raised, uncaught):
    body = """
        try: await ctx.call('a.b')
        except Exception as e: return [type(e).__name__, str(e), getattr(e, 'trail', None)]
    """
    caught, _ = settle(driver, doing(body), lambda ask: failure)
    assert results([caught]) == [[*raised, failure.details.get("trail")]]
    ended = settle(driver, doing("await ctx.call('a.b')"), lambda ask: failure)[0].failure
    assert ended.code == uncaught if uncaught else ended == failure


def test_a_trail_that_the_app_makes_up_is_bounded(driver):
    [outcome] = driver.batch([doing("raise LoopException('m', [5] * 5000 + ['x' * 999])")])
    assert outcome.failure.details == {"trail": ["5"] * 999 + ["x" * 300]}


DRAWS = """[
    random.random(), random.Random().random(), uuid.uuid4(), secrets.token_hex(),
    secrets.randbelow(10**15), os.urandom(8), ctx.delay('a.b', interval=1),
]"""
CLOCKS = "[ctx.now, datetime.now(UTC), datetime.utcnow(), date.today(), time.time()]"


def test_a_seed_repeats_randomness_in_any_instance_and_leaves_no_trace(driver):
    runs = [doing(f"return {DRAWS}"), run("plain", code=DRAWS), doing(f"return {DRAWS}", seed="t")]
    seeded, fresh, other = results(driver.batch(runs))
    seeded_again, fresh_again, _ = results(Driver(SOURCE).batch(runs))
    assert seeded == seeded_again
    assert all(len(set(each)) == 4 for each in zip(seeded, other, fresh, fresh_again, strict=True))


def test_the_clock_stands_at_the_runs_time_for_that_run_only(driver):
    began = time.time()
    runs = [doing(f"return {CLOCKS}"), run("plain", code="datetime.now().timestamp()")]
    pinned, later = results(driver.batch(runs))
    moment = "2001-09-09T01:46:40"
    assert pinned == [f"{moment}+00:00", f"{moment}+00:00", moment, moment[:10], 1e9]
    assert later > began - 1


def test_a_fetch_carries_its_request_and_gives_a_response(driver):
    body = """
        r = await ctx.fetch('http://h/x', 'post', {'X-Key': ctx.idempotency_key}, json=['é'])
        return [r.status, r.headers, r.json()]
    """
    response = {"status": 201, "headers": {"ETag": "1"}, "body": base64.b64encode(b"[5]").decode()}
    outcome, [[ask]] = settle(driver, doing(body, key=lambda: "k"), lambda ask: response)
    headers = {"X-Key": "k", "content-type": "application/json"}
    assert ask == FetchAsk(ask.id, "http://h/x", "POST", headers, '["é"]'.encode(), None)
    assert results([outcome]) == [[201, {"etag": "1"}, [5]]]


def test_a_run_asks_once_for_a_lock_however_often_it_enters(driver):
    body = "async with ctx.lock('a', ttl=5):\n async with ctx.lock('a'): return 1"
    outcome, [[ask]] = settle(driver, doing(body), echo)
    assert ask == LockAsk(ask.id, "a", 5) and outcome.result == b"1"


@pytest.mark.parametrize(
    ("body", "code", "message"),
    [
        ("counts['n'] = 1; ctx.call('a.b')", "APP_ERROR", "ctx.call('a.b') was never awaited"),
        ("ctx.gather()", "APP_ERROR", "ctx.gather was never awaited"),
        ("ctx.lock('a')", "APP_ERROR", "never awaited"),
        ("await asyncio.sleep(0)", "APP_ERROR", "ctx.delay"),
        ("await asyncio.sleep(1)", "APP_ERROR", "ctx.delay"),
        ("await asyncio.gather(ctx.call('a.b'))", "APP_ERROR", "ctx.gather"),
        ("asyncio.create_task(ctx.call('a.b'))", "APP_ERROR", "ctx.gather"),
        ("await ctx.gather(asyncio.sleep(0))", "APP_ERROR", "ctx.gather"),
        ("await ctx.gather([ctx.call('a.b')])", "APP_ERROR", "ctx.gather(*calls)"),
        ("await ctx.call('A.b')", "APP_ERROR", "no endpoint"),
        ("await ctx.call('a.b.c.d')", "APP_ERROR", "no endpoint"),
        ("await ctx.call('a.__init')", "APP_ERROR", "no endpoint"),
        ("await ctx.call('.nope')", "APP_ERROR", "no method of this app"),
        ("await ctx.call('a.b', [1])", "APP_ERROR", "by name"),
        ("await ctx.call('a.b', {'n': 2**53})", "BAD_RESULT", "args"),
        ("await ctx.call('a.b', {'n': 'x' * 600_000})", "TOO_LARGE", "call to a.b"),
        ("await ctx.gather(*(ctx.call('a.b') for _ in range(1001)))", "TOO_LARGE", "1,001"),
        ("await ctx.gather(*(ctx.fetch('u', body='x' * 400_000) for _ in 'abc'))", "TOO_LARGE", ""),
        ("await ctx.fetch('u', headers={'a': 'b\\r\\nc: d'})", "APP_ERROR", "header 'a'"),
        ("await ctx.fetch('u', body='a', json=1)", "APP_ERROR", "not both"),
        ("await ctx.fetch('u', timeout=0)", "APP_ERROR", "timeout must be"),
    ],
)
def test_a_mistake_fails_the_run_and_says_what_to_do(driver, body, code, message):
    [outcome] = driver.batch([doing(body)])
    assert outcome.failure.code == code and message in outcome.failure.message


def test_a_plain_def_is_told_how_to_call(driver):
    assert "async def" in driver.failure("plain", code="ctx.call('a.b')").message


def test_a_native_app_is_replayed_too():
    app = App()

    @app.computation
    async def walk(ctx, n: int) -> int:
        return await ctx.call(walk, {"n": n - 1}) + 1

    outcome, [[ask]] = settle(Driver(app), run("walk", n=5), echo)
    assert (ask.endpoint, outcome.result) == (".walk", b"5")
