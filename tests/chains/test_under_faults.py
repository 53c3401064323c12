"""Chains on a cluster of their own, whose leaders die and whose trails may repeat."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import shoal
from tests.chains.scripts import count_reaches, error, results, through
from tests.harness import APPS, LightCluster, eventually, ok

HEARER = """
@app.transition(on="one.ping")
def hear(ctx: Context, event: int) -> None:
    counts["heard"] = counts.get("heard", 0) + 1
    counts["disorder"] = counts.get("disorder", 0) + (event != counts["heard"])

@app.transition
def ping(ctx: Context) -> None:
    counts["pinged"] = counts.get("pinged", 0) + 1
    ctx.emit("ping", counts["pinged"])
"""

CLOCK = """
from shoal.sdk import App
app = App()
times = app.collection("times", list)

@app.transition(every=1)
def pulse(ctx):
    times.setdefault("all", []).append(ctx.now.timestamp())

@app.observation
def seen(ctx):
    return times.get("all", [])
"""


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """A cluster with the apps `one` and `two`."""
    settings = {
        "SHOAL_TRAIL_REPEATS": "0",
        "SHOAL_MAX_REQUEST_RUNS": "100",
        "SHOAL_MAX_OUTBOX": "2000",
    }
    with LightCluster(tmp_path_factory.mktemp("chains") / "data", env=settings) as running:
        source = (APPS / "agent.py").read_text() + HEARER
        running.one = running.deploy(source.replace('on="one.ping"', "public=False"), "one")
        running.two = running.deploy(source, "two")
        yield running


def kill_leader(app):
    app.cluster.box.kill_replica(app.status()["id"], app.replica("leader")["node"])


def call_through_deaths(pair, method, **args):
    """Make 1,000 calls. Seven leaders die, each while the other callers go on."""
    victims, killing = itertools.cycle([pair.one, pair.two]), threading.Lock()
    with (
        shoal.connect(pair.url, pair.key, retry_seconds=120) as client,
        ThreadPoolExecutor(48) as pool,
    ):

        def call(number):
            if number % 140 == 70:
                with killing:
                    kill_leader(next(victims))
            return client.app("one").call(method, **args)

        return list(pool.map(call, range(1000)))


def test_a_thousand_events_take_effect_a_thousand_times_and_in_order(pair):
    call_through_deaths(pair, "ping")
    pair.two.settled()
    count_reaches(pair.two, "heard", 1000)
    assert pair.two.view("read", name="disorder") == 0


def test_a_thousand_awaited_writes_take_effect_a_thousand_times(pair):
    counts = call_through_deaths(pair, "increment", name="n", callee="two.add")
    assert sorted(counts) == list(range(1, 1001))
    pair.two.settled()
    assert pair.two.view("read", name="n") == 1000


def test_a_run_that_is_retried_under_a_new_leader_gets_the_same_answers(pair, server):
    def charge(card):
        return ["call", "two.write", [["need", f"credit on {card}"], ["add", f"charged {card}"]]]

    pair.two.call("add", name="credit on b")
    script = [["either", charge("a"), charge("b")], ["fetch", f"{server.url}/held"]]
    ok(pair.request("PUT", "/ops/apps/one/fetch", json={"hosts": [server.host]}, key=pair.ops_key))
    status = pair.one.settled()
    with shoal.connect(pair.url, pair.key) as client, ThreadPoolExecutor() as pool:
        running = pool.submit(client.app("one").call, "write", script=script)
        eventually(lambda: server.seen)
        pair.two.call("add", name="credit on a")
        with pair.box.paused(status["id"], status["leader"]):
            server.released.set()
            running.result()
    assert [pair.two.view("read", name=f"charged {card}") for card in "ab"] == [0, 1]


def test_a_message_waits_while_its_callee_is_unreachable(pair):
    pair.one.settled()
    with pair.box.paused(pair.two.settled()["id"], *pair.box.nodes):
        results(pair.one, "write", ["task", "two.write", [["add", "waited"]], {"retry": []}])
        call = pair.one.intent("increment", {"name": "unknown", "callee": "two.add"})
        error(call, 503, "TIMEOUT")
    pair.two.settled()
    count_reaches(pair.two, "waited", 1)


def test_with_repeats_allowed_only_depth_is_refused(pair):
    pair.one.settled()
    handshake = through(["two.write", "one.write", "two.write", "one.write"], ["value", 1])
    assert results(pair.one, "write", handshake) == [[[[[1]]]]]
    assert pair.one.view("descend", depth=30) == 32
    refusal = error(pair.one.viewed("descend", {"depth": 31}), 500, "LOOP")
    assert refusal["message"] == "Call chain is 33 hops deep"


def test_a_request_has_a_bounded_number_of_runs_in_flight(pair):
    assert pair.one.view("walk", depth=99) == 99
    refusal = error(pair.one.viewed("walk", {"depth": 100}), 422, "APP_ERROR")
    assert "too many runs" in refusal["message"]


def test_timers_survive_a_stop_and_a_schedule_that_missed_several_times_runs_once(pair):
    clock = pair.deploy(CLOCK, "clock")
    eventually(lambda: clock.view("seen"))
    for _ in range(2):
        kill_leader(clock)
    results(pair.one, "write", ["delay", "two.write", [["add", "delayed"]], {"interval": 5}])
    pair.stop()
    stopped = time.time()
    eventually(lambda: time.time() > stopped + 5)  # so that several times are missed
    pair.start()
    clock.settled()
    pair.two.settled()
    count_reaches(pair.two, "delayed", 1)
    times = eventually(lambda: (seen := clock.view("seen"))[-4:][0] > stopped and seen)
    # Beside a run that was in the outbox, and the one for all that were missed, one runs a second.
    after = [moment for moment in times if moment > stopped]
    assert after[0] - stopped > 3
    assert len(after) <= 3 + after[-1] - after[0]
    ok(pair.request("DELETE", clock.path))


def test_a_full_outbox_refuses_the_calls_that_would_add_to_it(pair):
    pair.one.settled()
    delays = [["delay", "two.write", [], {"interval": 3600}]] * 500
    ids = [id for _ in range(4) for id in results(pair.one, "write", *delays)]
    error(pair.one.intent("write", {"script": [["add", "full"], delays[0]]}), 429, "OVERLOADED")
    assert pair.one.call("add", name="full") == 1
    results(pair.one, "write", ["cancel", ids[0]])
    results(pair.one, "write", delays[0])
