"""Calls while something heavy goes on: a snapshot, a search index being rebuilt, and a flood."""

import time
from concurrent.futures import ThreadPoolExecutor

from bench.figures import Figure, flooded
from bench.load import CONNECTIONS, elapsed_ms, load, request, source, wrk
from bench.search import Prose
from tests.harness import eventually, ok

CLUSTER = {"nodes": 4}
NOTES = 100_000
SECONDS = 4
BATCH = 100
FLOOD = 10 * CONNECTIONS


def run(cluster):
    with cluster.deploy(source("notes")) as app:
        yield from _beside_chores(app)
    with cluster.deploy(source("counter")) as app:
        yield from _flooded(app)


def _beside_chores(app):
    cluster, prose = app.cluster, Prose()
    for first in range(0, NOTES, 500):
        app.call("write", texts={str(n): prose.passage() for n in range(first, first + 500)})
    writes = [request(app, "intents", "write", texts={"0": prose.passage()}) for _ in range(999)]
    status = app.settled()
    nodes = {replica["node"] for replica in status["replicas"]}
    (free,) = {node["node"] for node in cluster.status()["nodes"]} - nodes

    def move():
        change = {"from": min(nodes - {status["leader"]}), "to": free}
        ok(cluster.post(f"/ops{app.path}/move", change, key=cluster.ops_key))
        eventually(lambda: time.sleep(0.2) or app.status()["settled"], 120)

    def first_search():
        eventually(lambda: app.viewed("search", {"text": "a"}).is_success, 120)

    for name, chore in [
        ("", None),
        (", while a snapshot goes to a new replica", move),
        (", while the leader builds its search index", first_search),
    ]:
        with ThreadPoolExecutor(1) as thread:
            chore_ms = chore and thread.submit(elapsed_ms, chore)
            yield from flooded(f"Writes{name}", [wrk(writes, cluster.key, seconds=SECONDS)])
        if chore_ms:
            yield Figure("  which took", [chore_ms.result() / 1000], " s")


def _flooded(app):
    """Ten times the callers, who pause only as much as it takes to send ten times the load."""
    cluster, calls = app.cluster, {"calls": [{"method": "add"}] * BATCH}
    batches = [(f"{cluster.url}{app.path}/batch", calls)]
    load(app, [("add", {})])
    usual = wrk(batches, cluster.key, seconds=SECONDS)
    # A quarter of them hold a place in the queue at any time, and the rest are being refused.
    pause_ms = 1000 * (FLOOD * 3 / 4) / (9 * usual.per_second)
    flood = wrk(batches, cluster.key, seconds=3 * SECONDS, connections=FLOOD, pause_ms=pause_ms)
    offered = flood.per_second * (flood.answered + flood.refused) / flood.answered
    yield from flooded(f"Batches of {BATCH}, {CONNECTIONS} connections", [usual])
    yield from flooded(f"The same, {FLOOD} connections", [flood])
    yield Figure("  sent ÷ what it can take", [offered / usual.per_second], "×")
    yield Figure("  answered ÷ what it can take", [flood.per_second / usual.per_second], "×")
