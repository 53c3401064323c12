"""What a cluster keeps of each time that an app wakes. `WAKINGS` sets how many are measured."""

import contextlib
import os
import time

import psutil

from bench.figures import Figure
from bench.gauges import memory_mib
from bench.load import source
from tests.harness import eventually

WAKINGS = int(os.environ.get("WAKINGS", 100))
IDLE_S = 0.5
CLUSTER = {"env": {"SHOAL_IDLE_SECONDS": str(IDLE_S)}}


def run(cluster):
    app = cluster.deploy(source("counter"))
    _wake(app, WAKINGS // 5)
    memory, files = _memory(cluster), _files(cluster)
    _wake(app, WAKINGS)
    after = _memory(cluster)
    each = [(after[pid] - memory[pid]) * 1024 / WAKINGS for pid in memory.keys() & after.keys()]
    yield Figure("The most that a process grows by, for each waking", [max(each)], " KiB")
    yield Figure("All of them together", [sum(each)], " KiB")
    yield Figure("New files in Ray's folder", [_files(cluster) - files], "")


def _wake(app, times):
    for _ in range(times):
        app.call("add")
        time.sleep(IDLE_S)
        eventually(lambda: app.status()["asleep"])


def _memory(cluster):
    """By pid. An idle worker is left out, as it may still be starting."""
    found = {}
    for process in cluster.processes():
        with contextlib.suppress(psutil.Error):
            if not process.name().startswith("ray::IDLE"):
                found[process.pid] = memory_mib(process.pid)
    return found


def _files(cluster):
    return len(list(cluster.scratch().rglob("*")))
