"""Deploying an app of bench/apps, and loading it: with wrk, or as one caller."""

import http.client
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

HERE = Path(__file__).parent
CONNECTIONS = 64


def source(name):
    return (HERE / "apps" / f"{name}.py").read_text()


def require_wrk():
    if not shutil.which("wrk"):
        sys.exit(
            "This benchmark needs wrk: install it with `apt install wrk` or `brew install wrk`"
        )


def flood(cluster, path, body=None, *, seconds):
    """How many requests were answered with status 200, and how many of those in a second."""
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=10s"]
    command += ["-s", HERE / "count.lua", cluster.url + path]
    if body:
        command += ["--", cluster.key, json.dumps(body)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    good, bad, microseconds = map(int, output.splitlines()[-1].split())
    if bad:
        print(f"{bad:,} requests to {path} failed, and are not counted", file=sys.stderr)
    return good, good / microseconds * 1e6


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
