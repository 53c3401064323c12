"""Tasks, delays, schedules, and what is parked."""

import json
from itertools import pairwise

import pytest

from tests.chains.scripts import count_reaches, error, results, run, take_parked
from tests.harness import eventually, ok

HANDLED = {"on_success": "succeeded", "on_failure": ".failed"}


@pytest.mark.also_on_ray
def test_a_task_runs_after_its_run_commits_and_continues_the_chain(light, a, b):
    error(run(a, "write", ["task", "shop.b.write", [["add", "t"]]], ["crash"]), 422, "APP_ERROR")
    results(a, "write", ["task", "shop.b.write", [["add", "t"]]], ["discard"])
    results(a, "write", ["task", "shop.b.write", [["note", "t", ["context"]]]])
    trail = ["exposition", "default.a.write", "shop.b.write"]
    context = {"caller": light.account, "trail": trail, "readonly": False}
    assert eventually(lambda: b.view("noted", name="t")) == [context]
    assert b.view("read", name="t") == 0


def test_tasks_are_first_tried_in_the_order_of_their_commits(a, b):
    tasks = [["task", "shop.b.write", [["note", "order", ["value", n]]]] for n in range(600)]
    for start in range(0, 600, 100):
        results(a, "write", *tasks[start : start + 100])
    eventually(lambda: len(b.view("noted", name="order")) == 600)
    assert b.view("noted", name="order") == list(range(600))


def test_a_slow_task_holds_up_no_other(a, b, site):
    results(b, "write", ["task", "a.write", [["fetch", f"{site.url}/held"], ["add", "slow"]]])
    results(b, "write", ["task", "a.write", [["add", "quick"]]])
    count_reaches(a, "quick", 1)
    site.released.set()
    count_reaches(a, "slow", 1)
    assert len(site.seen) == 1


def test_handlers_get_the_arguments_with_the_result_or_the_error(a, b):
    good, bad = [["value", 7]], [["refuse", "NO"]]
    results(a, "write", *(["task", "shop.b.write", script, HANDLED] for script in (good, bad)))
    success, failure = eventually(lambda: (n := a.view("noted", name="handled"))[1:] and n)
    assert success == {"script": good, "result": [7]}
    assert (failure["args"], failure["error"]["appCode"]) == ({"script": bad}, "NO")
    assert ok(a.get("/parked"))["parked"] == []


def test_a_task_that_raises_is_retried_then_parked_and_repeats_no_write(light, a, b):
    script = [["ask", "a.add", {"name": "retried"}], ["value", "a secret"], ["crash"]]
    results(a, "write", ["task", "shop.b.write", script, {"retry": [0, 0.1]}])
    (message,) = eventually(lambda: ok(a.get("/parked"))["parked"])
    assert (message["attempts"], message["args"]) == (3, {"script": script})
    assert "crashed on purpose" in message["error"]["message"]
    assert a.view("read", name="retried") == 1

    shown = ok(light.get("/ops/parked", key=light.ops_key))["parked"]
    assert [each for each in shown if each["app"] == "a"] == [
        {
            "id": message["id"],
            "app": "a",
            "endpoint": "shop.b.write",
            "code": "APP_ERROR",
            "trail": ["exposition", "default.a.write", "shop.b.write"],
            "attempts": 3,
        }
    ]
    assert "secret" not in json.dumps(shown)
    path = f"/ops/parked/{message['id']}"
    ok(light.request("DELETE", path, key=light.ops_key))
    error(light.post(f"{path}/replay", key=light.ops_key), 404, "NOT_FOUND")


def test_a_refusal_is_parked_at_once(a, b):
    results(a, "write", ["task", "shop.b.write", [["refuse", "NO"]]])
    assert take_parked(a)["attempts"] == 1


def test_a_parked_message_can_be_replayed_once_its_callee_exists(light, a):
    results(a, "write", ["task", "late.write", [["add", "late"]], {"retry": []}])
    (message,) = eventually(lambda: ok(a.get("/parked"))["parked"])
    assert message["code"] == "APP_NOT_FOUND"
    with light.deploy("agent.py", "late", replicas=1) as late:
        ok(light.post(f"/ops/parked/{message['id']}/replay", key=light.ops_key))
        count_reaches(late, "late", 1)


def test_a_delay_waits_and_can_be_cancelled_or_skipped(a, b):
    def delay(name, **options):
        return [
            "delay",
            "shop.b.write",
            [["note", "delays", ["value", name]], ["note", name, ["now"]]],
            options,
        ]

    began, cancelled, *_ = results(
        a,
        "write",
        ["now"],
        delay("cancelled", interval=3),
        delay("overdue", interval=0.1, overdue=0),
        delay("kept", interval=3.1, overdue=60),
    )
    results(a, "write", ["cancel", cancelled])
    assert eventually(lambda: b.view("noted", name="delays")) == ["kept"]
    assert b.view("noted", name="kept")[0] >= began + 3.1


CLOCK = """
from shoal.sdk import App
app = App()
runs = app.collection("runs", list)

def note(ctx, name):
    runs.setdefault(name, []).append([ctx.now.timestamp(), ctx.caller, ctx.trail])

@app.transition(every=0.2)
def pulse(ctx):
    note(ctx, "pulse")

@app.transition(cron="* * * * * *", zone="Asia/Kolkata")
def second(ctx):
    note(ctx, "second")

@app.observation
def seen(ctx, name):
    return runs.get(name, [])
"""


def test_a_scheduled_method_runs_afresh_each_time_and_not_over_http(light):
    with light.deploy(CLOCK, "clock", replicas=1) as clock:
        pulses = eventually(lambda: (runs := clock.view("seen", name="pulse"))[5:] and runs)
        assert all(run[1:] == [None, ["cadence", "default.clock.pulse"]] for run in pulses)
        assert pulses[5][0] - pulses[0][0] > 0.6
        seconds = eventually(lambda: (runs := clock.view("seen", name="second"))[2:] and runs)
        assert all(one[0] < other[0] for one, other in pairwise(seconds))
        error(clock.intent("pulse"), 404, "METHOD_NOT_FOUND")


def test_every_attempt_at_a_task_has_the_same_time(a, b):
    script = [["pass", "a.write", ["now"]], ["crash"]]
    results(a, "write", ["task", "shop.b.write", script, {"retry": [0.05]}])
    assert take_parked(a)["code"] == "APP_ERROR"  # with another time, it would be CONFLICT


@pytest.mark.also_on_ray
def test_many_large_results_reach_their_handlers_under_one_leader(a, b):
    term = a.settled()["term"]
    task = ["task", "shop.b.write", [["text", 200_000]], {"on_success": "measured"}]
    results(a, "write", *[task] * 50)
    count_reaches(a, "measured", 50 * 200_000)
    assert a.settled()["term"] == term
