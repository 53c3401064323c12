"""A call's cost may grow with what it touches, and with nothing else."""

import random
from functools import partial

from bench.figures import Figure, alternate, flooded, ratios
from bench.load import CONNECTIONS, request, source, wrk

ROUNDS = 3
SECONDS = 2
VALUES = {"100 B": 100, "10 KB": 10_000, "500 KB": 500_000}
FEW_KEYS, MANY_KEYS = 1000, 1_000_000
FILLED_AT_ONCE = 1000


def run(cluster):
    few, many = (filled(cluster, keys) for keys in (FEW_KEYS, MANY_KEYS))
    for kind, works in [("Write", _writes), ("Strong view", _views)]:
        measures = {
            keys: partial(wrk, works(app, keys), cluster.key, seconds=SECONDS)
            for keys, app in [(FEW_KEYS, few), (MANY_KEYS, many)]
        }
        floods = alternate(ROUNDS, measures)
        for keys, rounds in floods.items():
            yield from flooded(f"{kind}, {keys:,} keys", rounds)
        small, large = ([flood.per_second for flood in rounds] for rounds in floods.values())
        yield Figure(f"{kind}, {MANY_KEYS:,} ÷ {FEW_KEYS:,} keys", ratios(large, small), "×")
    for name, size in VALUES.items():
        for kind, requests in [
            ("Write", _writes(few, 8, size, 63)),
            ("Strong view", _views(few, 8)),
        ]:
            flood = partial(wrk, requests, cluster.key, seconds=SECONDS)
            yield from flooded(f"{kind}, {name}", [flood() for _ in range(ROUNDS)])
            alone = [flood(connections=1).median_ms]
            yield Figure(f"  one caller, and not {CONNECTIONS}", alone, " ms")


def filled(cluster, keys):
    app = cluster.deploy(source("texts"))
    for first in range(0, keys, FILLED_AT_ONCE):
        app.call("fill", first=first, count=FILLED_AT_ONCE)
    app.settled()
    return app


def _writes(app, keys, size=100, count=20_000):
    """Each text is new, as a write that changes nothing is not logged."""
    rng = random.Random(0)
    return [
        request(
            app, "intents", "put", key=str(rng.randrange(keys)), text=rng.randbytes(size // 2).hex()
        )
        for _ in range(count)
    ]


def _views(app, keys):
    rng = random.Random(1)
    return [request(app, "views", "get", key=str(rng.randrange(keys))) for _ in range(20_000)]
