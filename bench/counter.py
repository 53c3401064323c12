"""The smallest app, beside an empty FastAPI route on the same listener."""

import time
from functools import partial

from bench.figures import Figure, alternate, ratios
from bench.load import CONNECTIONS, Caller, elapsed_ms, flood, median_ms, source
from tests.harness import kill

ROUNDS = 5
SECONDS = 2
BATCH = 100


def run(cluster):
    with cluster.deploy(source("counter")) as app:
        app.settled()
        yield from _many_callers(app)
        yield from _one_caller(app)
        for name, rest_s in [("after a rest", 8), ("right after another", 0)]:
            deploys = _rounds(partial(_deploy_ms, rest_s), cluster)
            yield Figure(f"Deploy a new app, {name}", deploys, " ms", at_most=2000)
        failovers = _rounds(_failover_ms, app)
        yield Figure("From the leader's death to a write", failovers, " ms", at_most=2000)


def _rounds(measure, subject):
    return [measure(subject, round) for round in range(ROUNDS)]


def _many_callers(app):
    def rate(path, body=None):
        return flood(app.cluster, path, body, seconds=SECONDS)[1]

    def write_rate(route, body, calls):
        before = app.view("read")
        answered, per_second = flood(app.cluster, app.path + route, body, seconds=SECONDS)
        # This call queues behind those that wrk left unanswered, one on each connection at most.
        added = app.call("add") - 1 - before
        assert answered * calls <= added <= (answered + CONNECTIONS) * calls, (answered, added)
        return per_second * calls

    add, read, views = {"method": "add"}, {"method": "read"}, app.path + "/views"
    measures = {
        "Empty route": partial(rate, "/healthz"),
        "Writes": partial(write_rate, "/intents", add, 1),
        "Strong views": partial(rate, views, read),
        "Stale views": partial(rate, views, read | {"consistency": "stale"}),
        f"Writes in batches of {BATCH}": partial(
            write_rate, "/batch", {"calls": [add] * BATCH}, BATCH
        ),
    }
    rates = alternate(ROUNDS, measures)
    for name, values in rates.items():
        yield Figure(f"{name}, {CONNECTIONS} connections", values, "/s")
    for name, target in [("Writes", 0.45), ("Strong views", 0.55)]:
        relative = ratios(rates[name], rates["Empty route"])
        yield Figure(f"{name} ÷ empty route", relative, "×", at_least=target)


def _one_caller(app):
    caller, before, times = Caller(app), app.view("read"), 100
    measures = {
        "One caller's write": partial(median_ms, partial(caller.call, "add"), times),
        "One caller's strong view": partial(median_ms, partial(caller.view, "read"), times),
    }
    for name, values in alternate(ROUNDS, measures).items():
        yield Figure(name, values, " ms")
    assert app.view("read") == before + ROUNDS * times


def _deploy_ms(rest_s, cluster, round):
    """From the upload of a bundle that is new to the cluster, to the first answered write."""
    time.sleep(rest_s)
    code, name = f"# {rest_s} {round}\n{source('counter')}", f"new{round}"
    taken = elapsed_ms(lambda: cluster.deploy(code, name).call("add"))
    cluster.request("DELETE", f"/apps/{name}")
    return taken


def _failover_ms(app, round):
    app.settled()
    before, pid = app.call("add"), app.replica("leader")["pid"]
    kill(pid)
    taken = elapsed_ms(lambda: app.call("add"))
    assert app.view("read") == before + 1
    return taken
