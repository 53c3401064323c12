"""Clients that use the counter app through every node, and record what they are told."""

import contextlib
import itertools
import random
import re
import threading
import time

import httpx

from tests.faults.history import Operation


class Workload:
    def __init__(self, app):
        self.app, self.history, self.events = app, [], []
        self.keyed = set()  # the tags of the calls that had a key
        self.stream_node, self.stream_opens = 0, 0
        self.stopping, self.abandoned = threading.Event(), threading.Event()

    def answered(self):
        return sum(op.kind == "write" for op in self.history)

    def client(self, seed):
        rng = random.Random(seed)
        for number in itertools.count():
            if self.stopping.wait(rng.uniform(0, 0.02)):
                return
            act = rng.choice([self._keyed_call, self._call, self._view])
            began = time.monotonic()
            kind, tag, value = act(rng, f"{seed}-{number}")
            self.history.append(Operation(kind, began, time.monotonic(), tag, value))

    def follow(self):
        """Read events up to the one tagged "last", moving to the next node when one fails."""
        headers = {}
        while not self.abandoned.is_set():
            with (
                contextlib.suppress(httpx.TransportError, _Refused),
                self._stream(headers) as blocks,
            ):
                self.stream_opens += 1
                for block in blocks:
                    assert "event" not in block, block
                    headers = {"last-event-id": block["id"]}
                    self.events.append(block["data"]["data"])
                    if self.events[-1]["tag"] == "last":
                        return
            self.stream_node = (self.stream_node + 1) % 3
            time.sleep(0.05)

    @contextlib.contextmanager
    def _stream(self, headers):
        with contextlib.ExitStack() as stack:
            try:
                opening = self.app.stream(node=self.stream_node, headers=headers, **{"from": 0})
                blocks = stack.enter_context(opening)
            except AssertionError as error:
                assert "UNAVAILABLE" in str(error)
                raise _Refused from None
            yield blocks

    def _keyed_call(self, rng, tag):
        self.keyed.add(tag)
        body = {"method": "bump", "args": {"tag": tag}, "idempotencyKey": tag}
        while not self.abandoned.is_set():
            code, value = self._send(rng, "/intents", body)
            assert code in ("OK", "TIMEOUT", "UNAVAILABLE", "BROKEN"), code
            # Now and then it acts as if the answer had been lost.
            if code == "OK" and rng.random() < 0.8:
                return "write", tag, value
        return "open", tag, None

    def _call(self, rng, tag):
        args = {"tag": tag, "only_if_even": rng.random() < 0.5}
        code, value = self._send(rng, "/intents", {"method": "bump", "args": args})
        kinds = {"OK": "write", "TIMEOUT": "open", "BROKEN": "open"}
        assert code in (*kinds, "APP_ERROR", "UNAVAILABLE"), code
        return kinds.get(code, "refused"), tag, value

    def _view(self, rng, _):
        code, value = self._send(rng, "/views", {"method": "read"})
        assert code in ("OK", "UNAVAILABLE", "BROKEN"), code
        return "read", None, value

    def _send(self, rng, path, body):
        """How it ended, and the count if the answer tells it."""
        try:
            # An impatient client leaves attempts behind in whatever is paused.
            patience_s = rng.choices([0.3, 1.5, 10], [10, 10, 1])[0]
            answer = self.app.post(path, body, node=rng.randrange(3), timeout=patience_s).json()
        except httpx.TransportError:
            return "BROKEN", None
        if not (error := answer.get("error")):
            return "OK", answer["result"]
        odd = error.get("appCode") == "ODD"
        return error["code"], int(re.search(r"\d+", error["message"])[0]) if odd else None


class _Refused(Exception):
    pass
