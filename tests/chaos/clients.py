"""Clients that use the apps through every node, and write down all that they are told."""

import contextlib
import itertools
import json
import math
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

import httpx
from msgspec.structs import replace

from tests.chaos.journal import Attempt, Frame

BUSY = ("north", "south")
SLEEPER = "dormouse"
APPS = (*BUSY, SLEEPER)
CALLERS = 8
READERS = 2  # for each app
PAUSE_S = 0.2  # the most between one caller's requests
# A stream that is silent for this long is given up. To open one wakes the sleeper, which would
# hide a lost timer, so this is well above the time between keep-alives.
SILENCE_S = 15
MAX_TRIES = 30


class Clients:
    def __init__(self, ground, journal, seed, nap_s):
        """The sleeper is left alone for about `nap_s`, and its timers take up to thrice that."""
        self._urls, self._journal, self._seed, self._nap_s = ground.urls, journal, seed, nap_s
        self._headers, self._tls = {"authorization": f"Bearer {ground.cluster.key}"}, ground.tls
        self._lock = threading.Lock()
        self._calling, self._reading = [], []
        self._stop_calls, self._stop_streams = threading.Event(), threading.Event()
        self._pool = ThreadPoolExecutor(CALLERS + 2 + READERS * len(APPS))
        self._index = Counter()  # by app: the highest that any client has been told
        self._awaited = {}  # by a message's tag: its callee, and when it is due
        self._shown = set()  # messages that have arrived, as a call may be answered later
        self.written = {}  # by app and node: when the latest call that succeeded began
        self.in_doubt = []  # apps and nodes, through which a patient caller is to try
        self.read_up_to = Counter()  # by app and reader

    def __enter__(self):
        for app, reader in itertools.product(APPS, range(READERS)):
            self._reading.append(self._start(self._read, f"{app}{reader}", app, reader))
        self._calling += [self._start(self._use, f"c{k}") for k in range(CALLERS)]
        self._calling += [self._start(self._visit, "visitor"), self._start(self._probe, "probe")]
        return self

    def __exit__(self, *_):
        self._stop_calls.set()
        self._stop_streams.set()
        self._pool.shutdown()

    def stop_calling(self):
        self._stop_calls.set()
        for caller in self._calling:
            caller.result()

    def raise_errors(self):
        for client in (*self._calling, *self._reading):
            if client.done():
                client.result()

    def outstanding(self, due_by=math.inf, to=APPS):
        """The messages of answered calls that no stream has shown yet."""
        with self._lock:
            return [tag for tag, (app, due) in self._awaited.items() if app in to and due <= due_by]

    def _start(self, work, name, *args):
        def run():
            with httpx.Client(headers=self._headers, trust_env=False, verify=self._tls) as http:
                work(Caller(name, Random(f"{self._seed} {name}"), http), *args)

        return self._pool.submit(run)

    # Calls and views

    def _use(self, caller):
        rng = caller.rng
        while not self._stop_calls.wait(rng.uniform(0, PAUSE_S)):
            self._act(caller, rng.choice(BUSY), to=rng.choice(BUSY))

    def _probe(self, caller):
        while not self._stop_calls.wait(0.02):
            if in_doubt := self.in_doubt:
                app, node = caller.rng.choice(in_doubt)
                self._call(caller, [Attempt(app, "call", node=node)], once="")

    def _visit(self, caller):
        """Nobody touches the sleeper while it owes a timer, so it must wake by itself."""
        rng, nap_s = caller.rng, self._nap_s
        while not self._stop_calls.wait(rng.uniform(nap_s / 2, nap_s)):
            if self.outstanding(to=[SLEEPER]):
                continue
            # A call, a view or another app's message wakes it.
            self._act(caller, rng.choice([SLEEPER, SLEEPER, *BUSY]), to=SLEEPER)
            delay_s = round(rng.uniform(2, 3) * nap_s, 2) if rng.random() < 0.8 else 0.5
            timer = Attempt(SLEEPER, "call", send="delay", to=SLEEPER, delay_s=delay_s)
            self._call(caller, [timer], "key")

    def _act(self, caller, app, to):
        rng = caller.rng
        act = rng.choices(["call", "batch", "strong", "stale"], [6, 1, 2, 2])[0]
        if act in ("strong", "stale"):
            min_index = self._index[app] if act == "stale" and rng.random() < 0.7 else 0
            body = {"method": "read", "consistency": act, "minIndex": min_index}
            self._send(caller, "views", body, [Attempt(app, act, min_index=min_index)])
            return
        calls = []
        for _ in range(1 if act == "call" else rng.randint(2, 6)):
            send = rng.choice(["", "", "task", "delay", "event", "await"])
            delay_s = round(rng.uniform(0, 3), 2) if send == "delay" else 0
            calls.append(Attempt(app, "call", send=send, to=send and to, delay_s=delay_s))
        self._call(caller, calls, rng.choice(["", "key", "ticket"]))

    def _call(self, caller, calls, once):
        rng, first = caller.rng, caller.calls
        caller.calls += len(calls)
        bodies = []
        for number, call in enumerate(calls, first):
            call.tag, call.once = f"{caller.name}-{number}", once
            call.follows = f"{caller.name}-{number - 1}" if number > first else ""
            # In a batch under keys, a call that failed would run again after those that follow it.
            if_even = rng.random() < 0.25 and (len(calls) == 1 or once != "key")
            bodies.append(_body(call, if_even))
        path, body = ("intents", bodies[0]) if len(calls) == 1 else ("batch", {"calls": bodies})
        if once == "ticket":
            body["ticket"] = {"sender": caller.name.rjust(16, "_"), "number": first, "floor": first}
        for _ in range(MAX_TRIES):
            ended = self._send(caller, path, body, calls)
            # Now and then it acts as if the answer had been lost.
            settled = all(end.code in ("OK", "ODD") for end in ended) and rng.random() < 0.85
            if not once or settled or self._stop_calls.wait(rng.uniform(0, PAUSE_S / 2)):
                return
            if once == "ticket":
                body["resent"] = True

    def _send(self, caller, path, body, attempts):
        node, began = caller.rng.choice(sorted(self._urls)), self._journal.now()
        # An impatient client leaves its tries behind, in whatever is paused or cut off.
        patience_s = caller.rng.choices([0.3, 2, 8], [3, 6, 1])[0]
        if attempts[0].node:
            node, patience_s = attempts[0].node, 8
        url = f"{self._urls[node]}/apps/{attempts[0].app}/{path}"
        try:
            answer = caller.http.post(url, json=body, timeout=patience_s).json()
        except (httpx.ConnectError, httpx.ConnectTimeout):
            answer = {"error": {"code": "UNSENT"}}
        except httpx.TransportError:
            answer = {"error": {"code": "BROKEN"}}
        when = {"node": node, "began": began, "ended": self._journal.now()}
        answers = answer.get("answers") or [answer] * len(attempts)
        ended = [replace(a, **when, **_end(b)) for a, b in zip(attempts, answers, strict=True)]
        for attempt in ended:
            self._journal.add(attempt)
            if attempt.code == "OK":
                self._succeeded(attempt)
        return ended

    def _succeeded(self, attempt):
        with self._lock:
            self._index[attempt.app] = max(self._index[attempt.app], attempt.index)
            if attempt.kind == "call":
                self.written[attempt.app, attempt.node] = attempt.began
            if attempt.send and attempt.tag not in self._shown:
                due = attempt.ended + attempt.delay_s
                self._awaited.setdefault(attempt.tag, (attempt.to, due))

    # Streams

    def _read(self, caller, app, reader):
        headers = {}
        while not self._stop_streams.wait(0.1):
            url = f"{self._urls[caller.rng.choice(sorted(self._urls))]}/apps/{app}/events?from=0"
            # The first reader stays for as long as it can. The others move on, even within a call.
            stay = caller.rng.randrange(1, 200) if reader else None
            with (
                contextlib.suppress(httpx.TransportError),
                caller.http.stream("GET", url, headers=headers, timeout=SILENCE_S) as response,
            ):
                assert response.status_code in (200, 503), f"{url}: {response.read()}"
                for event in itertools.islice(self._events(response), stay):
                    if "oldest" in event:
                        self._journal.add(Frame(app, reader, tag=f"a gap up to {event['oldest']}"))
                        continue
                    frame = Frame(app, reader, event["index"], event["seq"], **event["data"])
                    headers = {"last-event-id": f"{frame.index}:{frame.seq}"}
                    self._journal.add(frame)
                    self._arrived(frame)

    def _events(self, response):
        for line in response.iter_lines():
            if self._stop_streams.is_set():
                return
            if line.startswith("data: "):
                yield json.loads(line.removeprefix("data: "))

    def _arrived(self, frame):
        with self._lock:
            self.read_up_to[frame.app, frame.reader] = frame.serial
            if frame.tag.endswith(">"):
                self._awaited.pop(frame.tag[:-1], None)
                self._shown.add(frame.tag[:-1])


class Caller:
    def __init__(self, name, rng, http):
        self.name, self.rng, self.http = name, rng, http
        self.calls = 0


def _body(call, if_even):
    if call.send == "await":
        body = {"method": "relay", "args": {"tag": call.tag, "to": call.to}}
    else:
        message = {"send": call.send, "to": call.to, "delay_s": call.delay_s}
        body = {"method": "bump", "args": {"tag": call.tag, "if_even": if_even, **message}}
    return body | ({"idempotencyKey": call.tag} if call.once == "key" else {})


def _end(answer):
    if not (error := answer.get("error")):
        result = answer["result"]
        value, theirs = result if isinstance(result, list) else (result, None)
        return {"value": value, "theirs": theirs, "index": answer["index"]}
    if error.get("appCode") == "ODD":
        return {"code": "ODD", "value": int(error["message"])}
    message = error.get("message", "")
    code = "CALL_FAILED" if message.startswith("CallFailed") else error["code"]
    return {"code": code, "error": message}
