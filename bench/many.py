"""Many apps, nearly all asleep. `APPS` sets how many."""

import contextlib
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from bench.figures import Figure
from bench.load import elapsed_ms, source
from tests.harness import eventually, kill, take

APPS = int(os.environ.get("APPS", 500))
WAKINGS = 15
# The default would only make the wait longer.
CLUSTER = {"env": {"SHOAL_IDLE_SECONDS": "3"}}


def run(cluster):
    with ThreadPoolExecutor(3) as threads:
        apps = list(threads.map(cluster.deploy, [source("counter")] * APPS))
    _all_asleep(cluster)
    yield Figure(f"Memory with {APPS} idle apps", [_memory_gib(cluster)], " GiB", at_most=4)
    for name, rest_s in [("after a rest", 5), ("right after another", 0)]:
        waits = [_waking_ms(app, rest_s) for app in random.sample(apps, min(APPS, WAKINGS))]
        yield Figure(f"A sleeping app's first write, {name}", waits, " ms", at_most=1500)
        _all_asleep(cluster)
    yield Figure("A sleeper's timer is late, with a new coordinator", [_late_ms(cluster)], " ms")


def _all_asleep(cluster):
    eventually(lambda: all(app["asleep"] for app in cluster.status()["apps"]), 120)
    time.sleep(5)


def _memory_gib(cluster):
    """The resident sets of all its processes, in which shared pages count many times."""
    total = 0
    for process in [psutil.Process(cluster.process.pid), *cluster.processes()]:
        with contextlib.suppress(psutil.Error):
            total += process.memory_info().rss
    return total / 2**30


def _waking_ms(app, rest_s):
    time.sleep(rest_s)
    return elapsed_ms(lambda: app.call("add"))


def _late_ms(cluster, seconds=20):
    app = cluster.deploy("alarm.py")
    with app.stream() as events:
        due = time.monotonic() + seconds
        app.call("ring_later", name="a", seconds=seconds)
        eventually(lambda: app.status()["asleep"])
        kill(cluster.coordinator_pid())
        assert take(events, 1)[0]["data"] == "a"
    return (time.monotonic() - due) * 1000
