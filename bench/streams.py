"""A node full of readers: how long after its commit the last of them has an event."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor

from bench.figures import Figure
from bench.load import Caller, source
from tests.reading.crowd import Crowd, listen

READERS = 4096
PER_SECOND = 5
EVENTS = 50


def run(cluster):
    with cluster.deploy(source("ticker")) as app, Crowd(app) as crowd:
        app.settled()
        readers = crowd.join("/events?from=0", READERS)
        gc.disable()  # a pause of the readers' own would count against the gateway
        with ThreadPoolExecutor(1) as thread:
            ticking = thread.submit(_tick, Caller(app))
            listen(readers, lambda reader: len(reader.frames) == EVENTS)
            ticking.result()
        gc.enable()

    events = readers[0].data()
    assert [event["data"]["number"] for event in events] == list(range(EVENTS))
    assert all(reader.data() == events for reader in readers)
    # An event carries the time of its run, which is a little before its commit.
    times = [event["data"]["time"] for event in events]
    delays = [
        sorted((reader.frames[number][0] - ran_at) * 1000 for reader in readers)
        for number, ran_at in enumerate(times)
    ]
    last = [each[-1] for each in delays]
    yield Figure("Events sent", [(EVENTS - 1) / (times[-1] - times[0])], "/s")
    yield Figure(f"To the first of {READERS:,} readers", [each[0] for each in delays], " ms")
    yield Figure("To the last", last, " ms", at_most=250)
    yield Figure(f"To the last, in the worst of {EVENTS} events", [max(last)], " ms", at_most=250)


def _tick(caller):
    began = time.monotonic()
    for number in range(EVENTS):
        time.sleep(max(0, began + number / PER_SECOND - time.monotonic()))
        caller.call("tick", number=number)
