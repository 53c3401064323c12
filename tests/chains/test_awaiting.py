from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.chains.scripts import error, results, run
from tests.harness import eventually, ok


def test_a_callee_gets_the_caller_and_the_trail(light, a, b):
    trail = ["exposition", "default.a.write", "shop.b.write"]
    context = {"caller": light.account, "trail": trail, "readonly": False}
    assert results(a, "write", ["call", "shop.b.write", [["context"]]]) == [[context]]


@pytest.mark.also_on_ray
def test_an_app_calls_itself_and_two_apps_call_each_other_at_once(a, b):
    assert results(a, "write", ["ask", ".add", {"name": "self"}], ["add", "self"]) == [1, 2]
    pairs = [(a, "shop.b.add"), (b, "default.a.add")] * 20
    with ThreadPoolExecutor(40) as pool:
        list(pool.map(lambda p: results(p[0], "write", ["ask", p[1], {"name": "crossed"}]), pairs))
    assert a.view("read", name="crossed") == b.view("read", name="crossed") == 20


def test_concurrent_runs_that_read_await_and_write_lose_no_update(a, b):
    call = {"method": "increment", "args": {"name": "raced", "callee": "shop.b.add"}}
    answers = ok(a.post("/batch", {"calls": [call] * 200, "ordered": False}))["answers"]
    assert sorted(answer["result"] for answer in answers) == list(range(1, 201))
    assert b.view("read", name="raced") == 200


def test_a_batch_waits_for_each_awaiting_call_before_the_next(a, b):
    slow = {"method": "increment", "args": {"name": "ordered", "callee": "shop.b.add"}}
    calls = [slow, {"method": "add", "args": {"name": "ordered"}}] * 2
    answers = ok(a.post("/batch", {"calls": calls}))["answers"]
    assert [answer["result"] for answer in answers] == [1, 2, 3, 4]


@pytest.mark.also_on_ray
def test_a_callees_errors_arrive_at_the_await_with_their_type(a, b):
    steps = [
        ["call", "shop.b.write", [["refuse", "NO"]]],
        ["call", "shop.b.write", [["crash"]]],
        ["ask", "shop.b.add", {"name": 5}],
        ["ask", "shop.b.nothing", {}],
        ["ask", "nowhere.add", {}],
    ]
    caught = results(a, "write", *(["try", step] for step in steps))
    assert [each[0] for each in caught] == ["AppError", *["CallFailed"] * 4]
    assert error(run(a, "write", steps[0]), 422, "APP_ERROR")["appCode"] == "NO"


def test_a_failed_run_lists_the_calls_that_stay_committed(a, b):
    response = run(
        a, "write", ["add", "undone"], ["ask", "shop.b.add", {"name": "kept"}], ["crash"]
    )
    (committed,) = error(response, 422, "APP_ERROR")["committed"]
    assert committed["endpoint"] == "shop.b.add"
    assert (a.view("read", name="undone"), b.view("read", name="kept")) == (0, 1)


def test_a_retry_under_one_key_repeats_no_write_and_draws_the_same_numbers(a, b):
    script = [
        ["pass", "shop.b.write", ["random"]],
        ["ask", "shop.b.add", {"name": "once"}],
        ["crash"],
    ]
    first, again = (run(a, "write", *script, idempotencyKey="retried") for _ in range(2))
    assert error(first, 422, "APP_ERROR") == error(again, 422, "APP_ERROR")
    assert b.view("read", name="once") == 1


def held(pool, site, app, method, *script):
    """Start a run, and wait until it is held up in its fetch."""
    running = pool.submit(run, app, method, *script)
    eventually(lambda: site.seen)
    return running


def test_a_waiting_run_blocks_nothing_and_commits_against_the_state_as_it_then_is(a, site):
    with ThreadPoolExecutor() as pool:
        running = held(pool, site, a, "write", ["add", "w"], ["fetch", f"{site.url}/held"])
        assert a.call("add", name="w") == 1
        site.released.set()
        assert ok(running.result())["result"][0] == 2
    assert len(site.seen) == 1


def test_a_run_that_would_now_make_another_writing_call_conflicts(a, b, site):
    script = [["pass", "shop.b.write", ["read", "c"]], ["fetch", f"{site.url}/held"]]
    with ThreadPoolExecutor() as pool:
        running = held(pool, site, a, "write", *script)
        a.call("add", name="c")
        site.released.set()
        assert len(error(running.result(), 409, "CONFLICT")["committed"]) == 1


def test_an_effect_keeps_what_it_read_and_may_not_write(a, b, site):
    script = [["pass", "shop.b.write", ["read", "e"]], ["fetch", f"{site.url}/held"], ["read", "e"]]
    with ThreadPoolExecutor() as pool:
        running = held(pool, site, a, "effect", *script)
        a.call("add", name="e")
        site.released.set()
        assert ok(running.result())["result"] == [[0], [200, "hello"], 0]
    assert a.call("add", name="e") == 2
    error(run(a, "effect", ["add", "e"]), 422, "APP_ERROR")


def test_awaited_calls_share_the_requests_deadline(a, b, site):
    response = run(b, "write", ["try", ["call", "a.write", [["fetch", f"{site.url}/held"]]]])
    assert response.elapsed.total_seconds() < 10
    assert response.status_code == 503 or ok(response)["result"][0][0] in (
        "OutcomeUnknown",
        "CallFailed",
    )


def test_a_run_may_not_await_without_end(a):
    steps = [["ask", ".read", {"name": "x"}]] * 2049
    error(run(a, "look", ["gather", *steps]), 413, "TOO_LARGE")


def test_an_app_of_another_owner_cannot_be_called(light, a):
    account, key = light.new_account()
    with light.deploy("agent.py", f"{account}.spy", key=key, replicas=1) as spy:
        script = [["try", ["ask", "a.read", {"name": "x"}]]]
        assert ok(run(spy, "look", *script, key=key))["result"][0][0] == "CallFailed"
        ok(light.request("DELETE", spy.path, key=key))


def test_a_lock_lets_one_run_in_at_a_time(a, site):
    with ThreadPoolExecutor() as pool:
        first = held(
            pool, site, a, "write", ["locked", "l", [["fetch", f"{site.url}/held"], ["add", "l"]]]
        )
        second = pool.submit(run, a, "write", ["locked", "l", [["add", "l"]]])
        assert results(a, "look", ["locked", "another", [["read", "l"]]]) == [[0]]
        site.released.set()
        assert ok(first.result())["result"][0][1] == 1
        assert ok(second.result())["result"] == [[2]]


def test_a_call_that_a_callee_refused_may_be_tried_again_under_its_key(a, b):
    step = ["call", "shop.b.write", [["need", "funds"], ["add", "bought"]]]
    error(run(a, "write", step, idempotencyKey="again"), 422, "APP_ERROR")
    b.call("add", name="funds")
    assert ok(run(a, "write", step, idempotencyKey="again"))["result"] == [[None, 1]]


@pytest.mark.parametrize(("ordered", "last"), [(True, "UNAVAILABLE"), (False, None)])
def test_an_ordered_batch_stops_at_a_call_that_a_retry_might_still_commit(a, ordered, last):
    name = f"after doubt {ordered}"
    scripts = [[["crash"]], [["add", name]], [["doubt"]], [["add", name]]]
    calls = [{"method": "write", "args": {"script": script}} for script in scripts]
    answers = ok(a.post("/batch", {"calls": calls, "ordered": ordered}))["answers"]
    codes = [answer.get("error", {}).get("code") for answer in answers]
    assert codes == ["APP_ERROR", None, "TIMEOUT", last]
    assert a.view("read", name=name) == (1 if ordered else 2)
