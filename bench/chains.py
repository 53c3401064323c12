"""A receiver beside its sender, and the cost of an awaited read."""

import time
from functools import partial

from bench.figures import Figure, alternate, ratios
from bench.load import Caller, flood, median_ms, source
from tests.harness import eventually

ROUNDS = 5
SECONDS = 2
TIMES = 100


def run(cluster):
    with (
        cluster.deploy(source("sender"), "sender") as sender,
        cluster.deploy(source("receiver"), "receiver") as receiver,
    ):
        yield from _receiving(sender, receiver)
        yield from _awaiting(Caller(sender), Caller(receiver))


def _receiving(sender, receiver):
    def load(method):
        return flood(sender.cluster, f"{sender.path}/intents", {"method": method}, seconds=SECONDS)

    def heard_rate():
        """Up to the moment at which the receiver has had the last event."""
        before, began = receiver.view("heard"), time.perf_counter()
        load("send")
        sent = sender.call("send")
        eventually(lambda: receiver.view("heard") >= sent)
        taken = time.perf_counter() - began
        assert receiver.view("heard") == sent
        return (sent - before) / taken

    rates = alternate(ROUNDS, {"plain": lambda: load("add")[1], "heard": heard_rate})
    yield Figure("Plain writes", rates["plain"], "/s")
    yield Figure("Events sent and received", rates["heard"], "/s")
    yield Figure(
        "Received ÷ plain writes", ratios(rates["heard"], rates["plain"]), "×", at_least=0.5
    )


def _awaiting(sender, receiver):
    measures = {
        "write": partial(sender.call, "add"),
        "both": partial(sender.call, "add_after_reading"),
        "view": partial(receiver.view, "heard"),
    }
    times = alternate(ROUNDS, {n: partial(median_ms, work, TIMES) for n, work in measures.items()})
    added = [both - write for both, write in zip(times["both"], times["write"], strict=True)]
    yield Figure("What an awaited read adds to a write", added, " ms")
    yield Figure("The same ÷ one strong view", ratios(added, times["view"]), "×", at_most=1)
