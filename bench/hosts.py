"""Three test hosts: for how long writes pause when one of them vanishes, and when it returns."""

import shutil
import time

from bench.figures import Figure
from tests.hosts.cluster import HostCluster
from tests.hosts.writes import Writes, lead_on

KIND = HostCluster
ROUNDS = 3
GONE_S = 15


def run(cluster):
    head, _, worker = cluster.hosts
    with cluster.deploy("counter.py") as app:
        workers = [_lose(app, worker) for _ in range(ROUNDS)]
        heads = [_lose(app, head) for _ in range(ROUNDS)]
        forgetful = [_lose(app, head, forget=True) for _ in range(ROUNDS)]
    figures = []
    for name, rounds in (("a worker", workers), ("the head", heads)):
        lost, returned, whole = zip(*rounds, strict=True)
        figures += [
            Figure(f"Pause in writes when {name} that leads vanishes", lost, " s", at_most=2),
            Figure(f"Longest pause as {name} returns", returned, " s"),
            Figure(f"From the boot of {name} until all replicas vote", whole, " s"),
        ]
    pauses = [returned for _, returned, _ in forgetful]
    return [*figures, Figure("Longest pause as the head returns without its tables", pauses, " s")]


def _lose(app, host, forget=False):
    cluster = app.cluster
    cluster.whole()
    lead_on(host, app)
    with Writes(app, [other for other in cluster.hosts if other is not host]) as writes:
        writes.go_on(50)
        vanished = time.monotonic()
        host.crash()
        time.sleep(GONE_S)
        writes.go_on()
        lost = writes.longest_pause_s(vanished)
        if forget:
            shutil.rmtree(host.home / "shoal/head")
        booted = time.monotonic()
        host.boot()
        cluster.whole()
        whole = time.monotonic() - booted
        writes.go_on(50)
        return lost, writes.longest_pause_s(booted), whole
