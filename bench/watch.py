"""What idle watchers cost the writes, and how soon a watcher sees one."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median
from urllib.parse import urlencode

from bench.figures import Figure, alternate, ratios
from bench.load import CONNECTIONS, Caller, flood, median_ms, source
from tests.reading.crowd import Crowd, listen

WATCHERS = 1000
ROUNDS = 5
SECONDS = 2
WRITES = 100
SETTLE_S = 1.5  # for the gateway to tell the replica of those who have come or gone


def run(cluster):
    with cluster.deploy(source("cells")) as app:
        app.settled()
        rounds = alternate(ROUNDS, {count: partial(_writes, app, count) for count in (0, WATCHERS)})
        alone_ms, alone_rate = zip(*rounds[0], strict=True)
        watched_ms, watched_rate = zip(*rounds[WATCHERS], strict=True)
        among = f"with {WATCHERS:,} idle watchers ÷ with none"
        yield Figure("One caller's write", alone_ms, " ms")
        yield Figure(f"The same, {among}", ratios(watched_ms, alone_ms), "×", at_most=1.1)
        yield Figure(f"Writes, {CONNECTIONS} connections", alone_rate, "/s")
        yield Figure(f"The same, {among}", ratios(watched_rate, alone_rate), "×", at_least=0.9)

        with Crowd(app) as crowd:
            _join_idle(crowd, WATCHERS)
            (watcher,) = crowd.join(_path("read", "hot"), 1)
            write_ms, seen_ms = zip(*(_delays(app, watcher) for _ in range(ROUNDS)), strict=True)
        yield Figure("From sending a write to its watcher's result", seen_ms, " ms")
        yield Figure("The same ÷ the write's own time", ratios(seen_ms, write_ms), "×", at_most=2)


def _path(method, key):
    return "/watch?" + urlencode({"method": method, "args": json.dumps({"key": key})})


def _join_idle(crowd, count):
    """Each has a key or a range of its own."""
    paths = [_path(("read", "under")[number % 2], f"cold{number}:") for number in range(count)]
    return [reader for path in paths for reader in crowd.join(path, 1)]


def _writes(app, watchers):
    """One caller's time for a write, and many callers' rate."""
    with Crowd(app) as crowd:
        _join_idle(crowd, watchers)
        time.sleep(SETTLE_S)
        one_ms = median_ms(partial(Caller(app).call, "add"), WRITES)
        _, rate = flood(app.cluster, app.path + "/intents", {"method": "add"}, seconds=SECONDS)
    return one_ms, rate


def _delays(app, watcher):
    """The median times to a write's answer, and to its watcher's result."""
    caller, answered, seen = Caller(app), [], []
    with ThreadPoolExecutor(1) as thread:
        for _ in range(WRITES):
            time.sleep(0.01)
            count = len(watcher.frames) or 1
            hearing = thread.submit(listen, [watcher], lambda r, count=count: len(r.frames) > count)
            began = time.time()
            value = caller.call("add")
            answered.append((time.time() - began) * 1000)
            hearing.result()
            assert [frame["result"] for frame in watcher.data(count)] == [value]
            seen.append((watcher.frames[-1][0] - began) * 1000)
    return median(answered), median(seen)
