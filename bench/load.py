"""Deploying an app of bench/apps, and loading it: with wrk, or as one caller."""

import http.client
import json
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

from tests.harness import ok

HERE = Path(__file__).parent
CONNECTIONS = 64


def source(name):
    return (HERE / "apps" / f"{name}.py").read_text()


def require_wrk():
    if not shutil.which("wrk"):
        sys.exit(
            "This benchmark needs wrk: install it with `apt install wrk` or `brew install wrk`"
        )


@dataclass
class Flood:
    answered: int  # with status 200, which alone count
    refused: int
    per_second: float
    median_ms: float
    p99_ms: float


def wrk(requests, key="", *, seconds, connections=CONNECTIONS, pause_ms=0):
    """`requests` take turns. Each is a URL on the same host, and a body to post or None."""
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=10s"]
    with tempfile.NamedTemporaryFile("w") as file:
        for url, body in requests:
            text = "" if body is None else json.dumps(body)
            print(urlsplit(url).path, text, sep="\t", file=file, flush=True)
        command += ["-s", HERE / "count.lua", url, "--", key, file.name, f"{pause_ms:.0f}"]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    good, bad, duration, middle, slow = map(int, output.splitlines()[-1].split())
    return Flood(good, bad, good / duration * 1e6, middle / 1000, slow / 1000)


def request(app, route, method, /, **args):
    return f"{app.cluster.url}{app.path}/{route}", {"method": method, "args": args}


def load(app, calls):
    """Make many calls, each a method and its arguments, in batches."""
    calls = iter(calls)
    while batch := [{"method": method, "args": args} for method, args in islice(calls, 1000)]:
        answers = ok(app.post("/batch", {"calls": batch}))["answers"]
        assert not any("error" in answer for answer in answers), answers


def flood(cluster, path, body=None, *, seconds):
    """How many requests were answered with status 200, and how many of those in a second."""
    done = wrk([(cluster.url + path, body)], cluster.key, seconds=seconds)
    if done.refused:
        print(f"{done.refused:,} requests to {path} failed, and are not counted", file=sys.stderr)
    return done.answered, done.per_second


class Caller:
    """One connection. httpx takes about as long as a view does, which would flatter every ratio."""

    def __init__(self, app):
        self._path, self._headers = app.path, {"authorization": f"Bearer {app.cluster.key}"}
        self._connection = http.client.HTTPConnection(urlsplit(app.cluster.url).netloc, timeout=30)

    def call(self, method, /, **args):
        return self._post("/intents", method, args)

    def view(self, method, /, **args):
        return self._post("/views", method, args)

    def _post(self, route, method, args):
        body = json.dumps({"method": method, "args": args}).encode()
        self._connection.request("POST", self._path + route, body, self._headers)
        response = self._connection.getresponse()
        text = response.read()
        assert response.status == 200, text
        return json.loads(text)["result"]


def elapsed_ms(work):
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def median_ms(work, times):
    return median(elapsed_ms(work) for _ in range(times))
