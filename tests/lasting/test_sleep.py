import time

import pytest

from shoal.coordination.bedtime import ASK_S
from shoal.directory.tables import Rest
from tests.harness import LightCluster, eventually, ok, take


@pytest.fixture(scope="module")
def drowsy(tmp_path_factory):
    data = tmp_path_factory.mktemp("drowsy") / "data"
    with LightCluster(data, env={"SHOAL_IDLE_SECONDS": "0.3"}) as running:
        yield running


@pytest.fixture
def app(drowsy):
    with drowsy.deploy("alarm.py") as deployed:
        yield deployed


def has_actors(app):
    id = app.status()["id"]
    return any(group == id for group, _ in list(app.cluster.box.replicas))


def sleep(app):
    eventually(lambda: app.status()["asleep"] and not has_actors(app))


def test_every_kind_of_request_wakes_an_app_with_all_that_it_had(app):
    app.call("ring", name="a")
    for request, expected in [
        (lambda: app.view("rung"), {"a": 1}),
        (lambda: ok(app.viewed("rung", consistency="stale", node=1))["result"], {"a": 1}),
        (lambda: [line["text"] for line in ok(app.get("/logs"))["lines"]], ["rang a"]),
        (lambda: bool(ok(app.get("/attestation", node=2))["replicas"]), True),
        (lambda: ok(app.intent("ring", {"name": "b"}, node=2))["events"][0]["data"], "b"),
    ]:
        sleep(app)
        assert request() == expected


def test_the_operators_questions_wake_nothing(app):
    sleep(app)
    cluster = app.cluster
    metrics = cluster.get("/ops/metrics", key=cluster.ops_key).text
    assert f'shoal_asleep{{app="{app.name}"}} 1.0' in metrics
    assert ok(cluster.get("/ops/parked", key=cluster.ops_key)) == {"parked": [], "unreachable": []}
    assert ok(app.get("/presence")) == {"present": []}
    assert {replica["role"] for replica in app.status()["replicas"]} == {"asleep"}


def test_open_streams_let_an_app_sleep_and_go_on_when_it_wakes(app):
    with app.stream(node=1) as events, app.stream("/presence/stream", node=2) as presence:
        assert take(presence, 1) == [{"present": []}]
        for name in "ab":
            sleep(app)
            app.call("ring", name=name)
            assert take(events, 1)[0]["data"] == name
        sleep(app)
        ok(app.post("/presence", {"state": 1}))
        assert take(presence, 1)[0]["changed"] == [{"account": "owner", "state": 1}]
    sleep(app)
    with app.stream(**{"from": 0}) as events:
        assert [event["data"] for event in take(events, 2)] == ["a", "b"]


def test_a_timer_wakes_an_app_after_the_coordinator_has_restarted(app):
    with app.stream() as events:
        app.call("ring_later", name="a", seconds=5)
        sleep(app)
        app.cluster.box.restart_coordinator()
        assert take(events, 1)[0]["data"] == "a"
    assert app.view("rung") == {"a": 1}


def test_an_entity_expires_in_an_app_that_nobody_wakes(app):
    index = ok(app.intent("note"))["index"]
    keys = ok(app.get("/storage"))["keys"]

    def slept_on():
        status = app.status()
        return status["asleep"] and status["replicas"][0]["appliedIndex"] > index + 1

    eventually(slept_on)
    assert (keys, ok(app.get("/storage"))["keys"]) == (1, 0)


def test_messages_and_awaited_calls_wake_their_callee(app, drowsy):
    with drowsy.deploy("alarm.py") as callee, callee.stream() as events:
        endpoint = f"{callee.name}.ring"
        sleep(callee)
        app.call("ring_later", name="a", seconds=0, endpoint=endpoint)
        assert take(events, 1)[0]["data"] == "a"
        sleep(callee)
        app.call("ring_now", name="b", endpoint=endpoint)
        assert callee.view("rung") == {"a": 1, "b": 1}


def test_deleting_a_sleeping_app_frees_its_disk(drowsy):
    with drowsy.deploy("alarm.py") as app:
        id = app.status()["id"]
        sleep(app)
    eventually(lambda: not list(drowsy.data.glob(f"nodes/*/groups/{id}*")))


def test_a_call_under_a_new_leader_keeps_a_dozing_app_from_being_marked_asleep(light):
    with light.deploy("alarm.py") as app:
        box, status = light.box, app.settled()
        directory, id = box.gateways["node0"].station.directory, status["id"]
        revision = box.run(directory.run("call", "wake", id=id))["revision"]
        leader = box.replicas[id, status["leader"]].actor
        rest = eventually(lambda: box.run(leader.doze(0)))
        assert rest == Rest(None, rest.index, since=rest.since)
        box.kill_replica(id, status["leader"])
        app.call("ring_later", name="a", seconds=3600)
        box.run(directory.run("call", "fall_asleep", id=id, revision=revision, rest=rest))
        assert not app.status()["asleep"]


def test_the_longest_idle_sleep_first_when_too_many_are_awake_or_memory_is_short(tmp_path):
    with LightCluster(tmp_path / "data", env={"SHOAL_MAX_AWAKE_APPS": "2"}) as cluster:
        first, second = cluster.deploy("alarm.py"), cluster.deploy("alarm.py")
        later = time.monotonic() + 2 * ASK_S  # idle times are told apart no more finely
        eventually(lambda: time.monotonic() > later)
        first.view("rung")
        third = cluster.deploy("alarm.py")
        sleep(second)
        assert not first.status()["asleep"] and not third.status()["asleep"]
        cluster.box.free_memory_percent = 10
        eventually(lambda: third.view("rung") == {} and first.status()["asleep"])
        assert second.view("rung") == {}


def test_a_gateway_forgets_apps_that_were_deleted_in_their_sleep(drowsy, monkeypatch):
    station = drowsy.box.gateways["node0"].station
    with drowsy.deploy("alarm.py") as app:
        id = app.status()["id"]
        eventually(lambda: station._lines[id].app.asleep)
    monkeypatch.setattr(station, "settings", station.settings.model_copy(update={"max_apps": 0}))
    ok(drowsy.post("/organizations", {"name": "news"}))
    eventually(lambda: id not in station._lines, 10)
