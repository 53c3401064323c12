"""A steady caller of tests/apps/counter.py, and what the tests of faults ask of an app."""

import threading
import time
import uuid
from itertools import pairwise

import httpx

from tests.harness import eventually, ok

PAUSE_S = 0.02


class Writes:
    """Bumps the counter through these hosts in turn, and sends each call until it is answered.

    On leaving, it checks that every call took effect once, and that none was lost.
    """

    def __init__(self, app, hosts):
        self.answered_at, self.failures = [], []
        self._app, self._hosts, self._counts = app, hosts, []
        self._ending, self._given_up = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._write)

    def __enter__(self):
        self._first = self._read() + 1
        self._thread.start()
        return self

    def __exit__(self, error, *_):
        self._ending.set()
        self._thread.join(0 if error else 60)
        self._given_up.set()
        self._thread.join()
        if not error:
            assert self._counts == list(range(self._first, self._first + len(self._counts)))
            assert self._read() == self._first + len(self._counts) - 1

    def go_on(self, count=10, timeout_s=60):
        """Wait until so many more are answered."""
        wanted = len(self.answered_at) + count
        eventually(lambda: len(self.answered_at) >= wanted, timeout_s)

    def longest_pause_s(self, since):
        times = [since, *(at for at in self.answered_at if at > since)]
        return max(later - earlier for earlier, later in pairwise(times))

    def _read(self):
        return eventually(lambda: ok(self._app.viewed("read", node=self._hosts[0])))["result"]

    def _write(self):
        while not self._ending.is_set():
            key = uuid.uuid4().hex
            while not self._attempt(key) and not self._given_up.is_set():
                time.sleep(PAUSE_S)
            time.sleep(PAUSE_S)

    def _attempt(self, key):
        host = self._hosts[(len(self._counts) + len(self.failures)) % len(self._hosts)]
        try:
            answer = self._app.intent("bump", {"tag": key}, node=host, idempotencyKey=key)
        except httpx.TransportError as error:
            self.failures.append(repr(error))
            return False
        if answer.is_error:
            self.failures.append(answer.text)
            return False
        self._counts.append(answer.json()["result"])
        self.answered_at.append(time.monotonic())
        return True


def lead_on(host, app):
    """Have the replica on `host` lead."""
    cluster = app.cluster

    def probe():
        path = f"/ops/apps/{app.name}/leader"
        cluster.post(path, {"node": host.address}, key=cluster.ops_key)
        return app.status()["leader"] == host.address

    eventually(probe)
