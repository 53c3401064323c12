"""Clocks that differ between hosts, or that are wrong for a while."""

import time
from types import SimpleNamespace

import pytest

from shoal.cli import reports
from shoal.coordination import bedtime, coordinator
from shoal.replica import sleep, timers
from shoal.serve import ops
from tests.harness import LightCluster, eventually

TICKER = """
from shoal.sdk import App
app = App()
runs = app.collection("runs", int)

@app.transition(every=0.1)
def often(ctx): runs["often"] = runs.get("often", 0) + 1

@app.transition(every=3600)
def hourly(ctx): runs["hourly"] = runs.get("hourly", 0) + 1

@app.observation
def count(ctx, of: str): return runs.get(of, 0)
"""


@pytest.fixture
def set_ahead(monkeypatch):
    def for_one(module, seconds):
        clock = SimpleNamespace(time=lambda: time.time() + seconds(), monotonic=time.monotonic)
        monkeypatch.setattr(module, "time", clock)

    return for_one


def test_a_coordinator_whose_clock_is_ahead_undoes_no_deploy(light, set_ahead, monkeypatch):
    set_ahead(coordinator, lambda: 3600)
    monkeypatch.setattr(coordinator, "ROUND_S", 0.01)
    for _ in range(3):
        with light.deploy("counter.py", replicas=1) as app:
            assert app.call("bump", tag="") == 1


@pytest.mark.parametrize("restarts", [False, True])
def test_schedules_go_on_when_a_clock_is_put_right_and_repeat_no_run(light, set_ahead, restarts):
    with light.deploy(TICKER, replicas=1) as app:
        status = app.settled()
        set_ahead(timers, lambda: 5000)
        eventually(lambda: app.view("count", of="hourly"))
        if restarts:
            light.box.kill_replica(
                status["id"], status["leader"], lambda: set_ahead(timers, lambda: 0)
            )
        set_ahead(timers, lambda: 0)
        before = eventually(lambda: app.view("count", of="often"))
        eventually(lambda: app.view("count", of="often") > before + 3)

        set_ahead(timers, lambda: 3600)
        before = app.view("count", of="often")
        eventually(lambda: app.view("count", of="often") > before + 3)
        assert app.view("count", of="hourly") == 1


def test_an_app_that_fell_asleep_by_a_wrong_clock_is_woken(tmp_path, set_ahead, monkeypatch):
    set_ahead(sleep, lambda: 86_400)
    with LightCluster(tmp_path / "data", env={"SHOAL_IDLE_SECONDS": "0.3"}, nodes=1) as cluster:
        app = cluster.deploy("counter.py")
        eventually(lambda: app.status()["asleep"])
        index = app.status()["replicas"][0]["commitIndex"]
        monkeypatch.setattr(bedtime, "CHECK_UP_EVERY_S", 0.2)
        eventually(lambda: (app.status()["replicas"][0]["commitIndex"] or 0) > index)


def test_the_status_tells_of_a_clock_that_is_off(light, set_ahead, capsys):
    def is_told(first_node_ahead_s):
        readings = iter([first_node_ahead_s])
        set_ahead(ops, lambda: next(readings, 0))
        reports.status(light.status())
        return " s ahead of that of node" in capsys.readouterr().out

    eventually(lambda: is_told(40) and not is_told(0))
