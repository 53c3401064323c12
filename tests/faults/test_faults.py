"""Processes die and freeze under a running cluster."""

import contextlib
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.faults import parts
from tests.faults.history import Operation, check
from tests.faults.parts import leader, named, whole
from tests.faults.workload import Workload
from tests.harness import error_of, eventually, kill, ok, paused, take

SEED = 1
# The contract says 5 s. The rest allows for a machine that is busy.
BOUND_S = 5 + 3


def written(app, method="add", args=None, *, key, node=0):
    """The answer to a keyed call, which is tried until it succeeds."""
    return eventually(lambda: ok(app.intent(method, args, node=node, idempotencyKey=key)), 120)


def read(app, **options):
    return eventually(lambda: ok(app.viewed("read", **options)))["result"]


@contextlib.contextmanager
def killed(*pids):
    for pid in pids:
        kill(pid)
    yield


def test_the_history_stays_linearizable_while_processes_are_killed_and_paused(victim):
    # Deleting the app ends its stream, so the pool can't wait for that forever.
    with ThreadPoolExecutor(9) as pool, victim.deploy("counter.py") as app:
        work = Workload(app)
        stream = pool.submit(work.follow)
        clients = [pool.submit(work.client, SEED * 100 + k) for k in range(8)]

        def progress():
            goal = work.answered() + 30
            eventually(lambda: work.answered() > goal or any(c.done() for c in clients), 60)

        try:
            targets = ["leader", "leader coordinator", "leader directory", "gateway", "leader"]
            faults = [(harm, target) for harm in (killed, paused) for target in targets]
            random.Random(SEED).shuffle(faults)
            for harm, target in faults:
                progress()
                print(harm.__name__, target, time.strftime("%X"), work.answered(), "answered")
                status = whole(victim)
                pids = {
                    "leader": leader(next(a for a in status["apps"] if a["app"] == app.name)),
                    "directory": leader(status["directory"]),
                    "coordinator": status["coordinator"],
                    "gateway": status["nodes"][work.stream_node],
                }
                with harm(*(pids[name]["pid"] for name in target.split())):
                    progress()
            work.stopping.set()
            for client in clients:
                client.result(60)
            whole(victim)
            began = time.monotonic()
            last = written(app, "bump", {"tag": "last"}, key="last")["result"]
            work.history.append(Operation("write", began, time.monotonic(), "last", last))
            stream.result(60)
        finally:
            work.stopping.set()
            work.abandoned.set()
        assert [event["value"] for event in work.events] == list(range(1, last + 1))
        order = [event["tag"] for event in work.events]
        check(work.history, order)
        assert work.keyed <= set(order)
        assert work.stream_opens > 1
        assert {op.kind for op in work.history} == {"write", "read", "refused", "open"}
        parts.assert_identical_stores(app)


@pytest.mark.parametrize("lost", ["replicas", pytest.param("nodes", marks=pytest.mark.long)])
def test_without_a_majority_only_stale_views_answer(victim, app, lost):
    index = written(app, key="before")["index"]
    status = whole(victim)
    # Node 0 is left. The other nodes' processes are frozen, as Ray would restart dead ones.
    processes = app.settled()["replicas"][1:]
    if lost == "nodes":
        processes += [*status["directory"]["replicas"][1:], *status["nodes"][1:]]
        processes.append(status["coordinator"])

    def stale():
        return ok(app.viewed("read", consistency="stale", minIndex=index))["result"]

    with paused(*(process["pid"] for process in processes)), ThreadPoolExecutor() as pool:
        # In the second round, the gateway has noticed that the directory is silent.
        for _ in range(1 + (lost == "nodes")):
            call = pool.submit(app.intent, "add", idempotencyKey="during")
            view = pool.submit(app.viewed, "read")
            assert stale() == 1
            assert error_of(call.result()) == (503, "TIMEOUT")
            assert error_of(view.result()) == (503, "UNAVAILABLE")
            assert max(call.result().elapsed, view.result().elapsed).total_seconds() < BOUND_S
        assert stale() == 1
        with app.stream(**{"from": 0}) as blocks:
            assert take(blocks, 1)[0]["index"] == index
        assert app.status()["leader"] is None
    assert [written(app, key="during", node=node)["result"] for node in range(3)] == [2, 2, 2]
    assert read(app) == 2


def test_a_leader_is_elected_while_the_coordinator_is_paused(victim, app):
    old = app.replica("leader")
    with paused(victim.coordinator_pid(), old["pid"]):
        assert written(app, key="a")["result"] == 1
        assert app.replica("leader")["node"] != old["node"]
    assert read(app, node=old["node"]) == 1


def test_each_kind_of_actor_comes_back_twice(victim, app):
    def pids():
        status = whole(victim)
        return {
            "replica": app.status()["replicas"][1]["pid"],
            "directory": status["directory"]["replicas"][1]["pid"],
            "coordinator": status["coordinator"]["pid"],
            "gateway": status["nodes"][1]["pid"],
            "controller": next(iter(named(victim, "ServeController")), None),
        }

    for count in (1, 2):
        old = eventually(lambda: all((found := pids()).values()) and found)
        with killed(*old.values()):
            eventually(lambda old=old: not set(pids().values()) & {None, *old.values()}, 120)
        assert written(app, key=str(count), node=1)["result"] == count
    with victim.deploy("ledger.py") as another:
        assert written(another, key="a")["result"] == 1


def test_random_values_never_repeat(victim, app):
    drawn = []

    def draw(app):
        drawn.extend(written(app, "draw", key=str(len(drawn)))["result"])
        for node in range(3):
            stale = eventually(lambda n=node: ok(app.viewed("draw", node=n, consistency="stale")))
            drawn.extend(stale["result"])

    draw(app)
    assert error_of(app.intent("misbehave", {"how": "recurse"}))[0] == 422
    draw(app)
    with paused(app.replica("leader")["pid"]):
        draw(app)
    with killed(*(replica["pid"] for replica in app.settled()["replicas"])):
        draw(app)
    with victim.deploy("ledger.py") as twin:
        draw(twin)
    assert len(set(drawn)) == len(drawn) == 40


@pytest.mark.parametrize("harm", [killed, paused])
def test_a_stream_outlives_the_replica_that_feeds_it(app, harm):
    def values(count):
        return [event["data"]["value"] for event in take(blocks, count)]

    # A gateway reads from its own node's replica while it can.
    with app.stream(node=0, **{"from": 0}) as blocks:
        written(app, key="a")
        assert values(1) == [1]
        with harm(app.settled()["replicas"][0]["pid"]):
            written(app, key="b", node=1)
            written(app, key="c", node=2)
            assert values(2) == [2, 3]
        app.settled()
        written(app, key="d")
        assert values(1) == [4]


def test_presence_survives_a_change_of_leader(victim, app):
    present = [{"account": victim.account, "state": "here"}]
    old = app.replica("leader")
    ok(app.post("/presence", {"state": "here"}))
    kill(old["pid"])
    eventually(lambda: (now := app.status())["leader"] and now["term"] > old["term"])
    for node in range(3):
        assert ok(app.get("/presence", node=node))["present"] == present


def test_a_truncated_store_heals_from_the_others(app):
    written(app, key="a")
    harmed = leader(app.settled())
    store = parts.store_of(app, harmed["node"])
    with paused(harmed["pid"]):
        for file in store.parent.glob("store.db*"):
            file.write_bytes(file.read_bytes()[:100])
        kill(harmed["pid"])
    assert written(app, key="b")["result"] == 2
    eventually(lambda: any("damaged" in (r["problem"] or "") for r in app.status()["replicas"]))
    parts.assert_identical_stores(app)


def assert_kept(app, answer):
    """The write, its event and its idempotency key are all there."""
    again = written(app, key="kept")
    assert (again["index"], again["result"]) == (answer["index"], answer["result"])
    assert read(app) == answer["result"]
    with app.stream(**{"from": answer["index"]}) as blocks:
        assert take(blocks, 1)[0]["data"]["value"] == answer["result"]


def test_an_answered_write_and_a_revocation_survive_the_death_of_every_process(victim, app):
    revoked, victim.key = victim.key, ok(victim.post("/account/keys"))["key"]
    first = ok(victim.get("/account/keys"))["keys"][0]
    ok(victim.request("DELETE", f"/account/keys/{first['id']}"))
    drawn = written(app, "draw", key="before")["result"]
    answer = written(app, key="kept")
    parts.kill_everything(victim)
    victim.start()  # with a new key in its credentials
    assert victim.get("/account", key=revoked).status_code == 401
    assert_kept(app, answer)
    assert not set(drawn) & set(written(app, "draw", key="after")["result"])


def test_the_cluster_comes_back_when_the_raylet_dies_and_refills_a_deleted_node(victim, app):
    answer = written(app, key="kept")
    gateway = whole(victim)["nodes"][0]["pid"]
    (raylet,) = named(victim, "raylet/raylet")
    with paused(victim.process.pid):
        kill(raylet)
        eventually(lambda: not named(victim, "ray::"))
        shutil.rmtree(victim.data / "nodes" / "node0")
    assert whole(victim)["nodes"][0]["pid"] != gateway
    assert_kept(app, answer)
    parts.assert_identical_stores(app)
