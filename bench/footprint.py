"""What a cluster costs while it does little: time to start, a command, memory and CPU."""

import contextlib
import subprocess
import sys
import time

import psutil

from bench.figures import Figure
from bench.gauges import memory_mib
from bench.load import elapsed_ms, source

APPS = 10
IDLE_S = 10


def run(cluster):
    empty = _idle_percent(cluster)
    apps = [cluster.deploy(source("counter")) for _ in range(APPS)]
    for app in apps:
        app.call("add")
    yield Figure("CPU of an idle cluster with no app", [empty], "% of a core")
    added = _idle_percent(cluster) - empty
    yield Figure(f"  what {APPS} awake apps add", [added], "% of a core", at_most=10)
    replicas = [replica for app in apps for replica in app.settled()["replicas"]]
    for role in ("leader", "follower"):
        sizes = [memory_mib(replica["pid"]) for replica in replicas if replica["role"] == role]
        yield Figure(f"Memory of a {role}", sizes, " MiB")

    command = [sys.executable, "-m", "shoal", "call", apps[0].name, "add"]
    env = cluster.env | {"SHOAL_URL": cluster.url, "SHOAL_KEY": cluster.key}
    times = [
        elapsed_ms(lambda: subprocess.run(command, env=env, check=True, capture_output=True))
        for _ in range(9)
    ]
    assert apps[0].view("read") == 1 + len(times)
    yield Figure("`shoal call`", times, " ms", at_most=400)

    for app in apps[1:]:
        cluster.request("DELETE", app.path)
    yield Figure("`shoal up`", [_restart_s(cluster) for _ in range(3)], " s", at_most=15)
    cluster.env["SHOAL_CACHE"] = str(cluster.data.with_name("cache"))
    yield Figure("  when it has to build the sandbox", [_restart_s(cluster)], " s")


def _restart_s(cluster):
    cluster.stop()
    return elapsed_ms(cluster.start) / 1000


def _idle_percent(cluster):
    def used_s():
        used = {}
        for process in [psutil.Process(cluster.process.pid), *cluster.processes()]:
            with contextlib.suppress(psutil.Error):
                used[process.pid] = sum(process.cpu_times()[:2])
        return used

    time.sleep(IDLE_S)
    before = used_s()
    time.sleep(IDLE_S)
    return sum(now - before.get(pid, 0) for pid, now in used_s().items()) / IDLE_S * 100
