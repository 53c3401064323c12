"""A large app is restored, moved and backed up, the last two while calls go on.

`MIB` sets its size. Up to about 100 MiB memory grows with it, as the log fills.
"""

import contextlib
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import psutil

import shoal
from bench.figures import Figure
from bench.gauges import gateway_pid, memory_mib, stores
from bench.load import Caller, elapsed_ms, source
from shoal import backups
from tests.harness import App, eventually, kill, zipped

MIB = int(os.environ.get("MIB", 1024))
ROW_BYTES = 1024
ROWS = MIB * 2**20 // ROW_BYTES
CLUSTER = {"nodes": 4}
MOST_GROWTH_MIB = 64
PATIENCE_S = 1800


def run(cluster):
    file, app = cluster.data.with_name("large.backup"), App(cluster, "large")
    with file.open("wb") as writing:
        writing.writelines(backups.encode(_parts()))
    with shoal.connect(data=cluster.data) as client:
        with _peaks(app) as peaks:
            taken_ms = elapsed_ms(lambda: client.restore(file))
        yield Figure(f"Restore {MIB:,} MiB", [taken_ms / 1000], " s")
        yield from (Figure(f"  peak memory of {who}", [mib], " MiB") for who, mib in peaks.items())
        for who, mib in _memory(app).items():
            if who not in peaks:  # an app's status shows only once it is live
                yield Figure(f"  memory of {who} at the end", [mib], " MiB")
        file.unlink()

        old = [replica["node"] for replica in app.settled()["replicas"]]
        leaving = app.replica("follower")["node"]
        (new,) = {node["node"] for node in cluster.status()["nodes"]} - set(old)

        def move():
            client.move(app.name, leaving, new)
            eventually(lambda: time.sleep(0.2) or app.status()["settled"], PATIENCE_S)

        yield from _beside_calls("Move a replica", app, move)
        assert app.viewed("size", node=new, consistency="stale").json()["result"] == ROWS
        eventually(lambda: len(stores(app)) == len(old))
        yield from _beside_calls("Back up", app, lambda: client.app(app.name).backup(file))
        assert file.stat().st_size > ROWS * ROW_BYTES

    for replica in app.settled()["replicas"]:
        kill(replica["pid"])
    waited_ms = elapsed_ms(lambda: eventually(lambda: app.view("size") == ROWS, PATIENCE_S))
    yield Figure("From the death of all its replicas to a view", [waited_ms], " ms")


def _parts():
    yield backups.Header("large", "members", None, [], 3, {})
    yield backups.Bundle(zipped(source("rows")))
    rng, page = random.Random(0), backups.PART_BYTES // ROW_BYTES
    for first in range(0, ROWS, page):
        keys = (f"{number:09}" for number in range(first, first + page))
        rows = [(key, f'"{rng.randbytes(ROW_BYTES // 2).hex()}"'.encode()) for key in keys]
        yield backups.Rows("bulk", rows)
    yield backups.End()


def _beside_calls(name, app, work):
    caller, waits_ms = Caller(app), []
    caller.call("add", key="n")
    before, term, held = app.view("total"), app.settled()["term"], _memory(app)

    def call():
        waits_ms.append(elapsed_ms(lambda: caller.call("add", key="n")))

    with _peaks(app) as peaks, _repeated(call):
        taken_ms = elapsed_ms(work)
    assert app.view("total") == before + len(waits_ms)
    yield Figure(name, [taken_ms / 1000], " s")
    yield Figure(f"  one caller's {len(waits_ms):,} writes meanwhile", [median(waits_ms)], " ms")
    yield Figure("  the slowest", [max(waits_ms)], " ms")
    yield Figure("  elections", [app.settled()["term"] - term], "")
    for who, mib in peaks.items():
        if who in held:
            growth = [mib - held[who]]
            yield Figure(f"  memory of {who} grew by", growth, " MiB", at_most=MOST_GROWTH_MIB)
        else:
            yield Figure(f"  peak memory of {who}, which is new", [mib], " MiB")


def _memory(app):
    pids = {"the gateway": gateway_pid(app.cluster), "the client": os.getpid()}
    for each in app.cluster.status()["apps"]:
        if each["app"] == app.name:
            pids |= {f"the replica on {r['node']}": r.get("pid") for r in each["replicas"]}
    found = {}
    for who, pid in pids.items():
        with contextlib.suppress(psutil.Error):
            found |= {who: memory_mib(pid)} if pid else {}
    return found


@contextlib.contextmanager
def _peaks(app):
    peaks = {}

    def sample():
        peaks.update({who: max(mib, peaks.get(who, 0)) for who, mib in _memory(app).items()})
        time.sleep(0.25)

    with _repeated(sample):
        yield peaks


@contextlib.contextmanager
def _repeated(work):
    done = threading.Event()

    def repeat():
        while not done.is_set():
            work()

    with ThreadPoolExecutor() as pool:
        repeating = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
        repeating.result()
