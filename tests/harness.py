"""A real cluster, started as a user starts one."""

import contextlib
import io
import itertools
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import httpx
import psutil

from tests.offline import is_offline

APPS = Path(__file__).parent / "apps"
# Leaders stay where they are, as many tests count elections.
STEADY = {"SHOAL_SPREAD_SECONDS": "3600"}
_numbers = itertools.count()


def eventually(probe, timeout_s=30):
    """The first true result of `probe`. A refused connection or a failed assertion is not one."""
    deadline = time.monotonic() + timeout_s
    while True:
        try:
            if result := probe():
                return result
            assert time.monotonic() < deadline, f"it never held; the last result was {result!r}"
        except (httpx.TransportError, AssertionError):
            if time.monotonic() > deadline:
                raise
        time.sleep(0.05)


def free_ports(count):
    """The first of some free ports in a row, below those that the system hands out."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    # Browsers refuse port 10080.
    for first in range(10_100 + worker % 4 * 5_000 + os.getpid() % 200 * 20, 32_000, 10):
        with contextlib.suppress(OSError):
            for port in range(first, first + count):
                socket.create_server(("127.0.0.1", port)).close()
            return first
    raise RuntimeError("no ports are free")


def zipped(source):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zip:
        zip.writestr(zipfile.ZipInfo("app.py"), source)
    return archive.getvalue()


def error_of(response):
    """The status and the code."""
    assert response.is_error, response.text
    return response.status_code, response.json()["error"]["code"]


def ok(response):
    assert response.is_success, response.text
    return response.json() if response.content else None


class Cluster:
    def __init__(self, data, *paths, env=None, command=(sys.executable, "-m", "shoal"), nodes=3):
        self.data, self.port = Path(data), free_ports(nodes)
        self.command = [*command, "up", *paths, "--data", data, "--port", str(self.port)]
        self.command += ["--nodes", str(nodes)]
        self.env = {**os.environ, **STEADY, **(env or {})}
        self.output = self.data.with_name(self.data.name + ".output")
        self.http = httpx.Client(timeout=40, trust_env=False)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        self.http.close()

    def launch(self):
        """Start it, and don't wait."""
        assert os.environ.get("SHOAL_TEST_ONLINE") or is_offline(), "use `make test`"
        assert "PYTEST_XDIST_WORKER" not in os.environ, "mark this test with `ray`"
        (self.data / "credentials.json").unlink(missing_ok=True)
        with self.output.open("ab") as output:
            self.process = subprocess.Popen(
                self.command, env=self.env, cwd=self.data.parent, stdout=output, stderr=output
            )

    def start(self):
        self.launch()
        credentials = self.data / "credentials.json"
        eventually(lambda: credentials.exists() or self.process.poll() is not None, 200)
        assert credentials.exists(), self.output.read_text()
        self._read_credentials()

    def _read_credentials(self):
        found = json.loads((self.data / "credentials.json").read_text())
        self.url, self.urls = found["url"], found["nodes"]
        self.account, self.key, self.ops_key = found["account"], found["key"], found["opsKey"]

    def stop(self):
        self.process.terminate()
        self.process.wait(30)

    def processes(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def scratch(self):
        """Ray's folder."""
        raylet = next(process for process in self.processes() if process.name() == "raylet")
        return Path(re.search(r"(/tmp/shoal\w+)/session_", " ".join(raylet.cmdline()))[1])

    def request(self, method, path, *, node=0, key=None, headers=None, **options):
        """`node` is a number or a name."""
        headers = {"authorization": f"Bearer {key or self.key}", **(headers or {})}
        return self.http.request(method, self.url_of(node) + path, headers=headers, **options)

    def url_of(self, node):
        return self.urls[int(str(node).removeprefix("node"))]

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, body=None, **options):
        return self.request("POST", path, json=body, **options)

    def create(self, source, name=None, *, key=None, **fields):
        """The response to deploying `source`, which is code or a file in tests/apps."""
        code = (APPS / source).read_text() if source.endswith(".py") else source
        bundle = ok(self.post("/bundles", content=zipped(code), key=key))
        name = name or f"app{next(_numbers)}"
        return self.post("/apps", {"name": name, **bundle, **fields}, key=key)

    def deploy(self, source, name=None, **fields):
        return App(self, ok(self.create(source, name, **fields))["name"])

    def new_account(self):
        """Its name and key."""
        made = ok(self.post("/ops/accounts", {"name": f"a{next(_numbers)}"}, key=self.ops_key))
        return made["account"], made["key"]

    def status(self, node=0):
        return ok(self.get("/ops/status", key=self.ops_key, node=node))

    def coordinator_pid(self):
        return eventually(lambda: self.status()["coordinator"]["pid"])


class LightCluster(Cluster):
    """The same over HTTP, but in this process and without Ray. `env` holds SHOAL_ settings."""

    def __init__(self, data, *paths, env=None, nodes=3):
        super().__init__(data, env=env, nodes=nodes)
        self._paths, self._count = paths, nodes
        self._settings = {**STEADY, **(env or {})}

    def start(self):
        from tests.light import Box

        self.box = Box(self.data, self._count, self._settings)
        self.port = self.box.port
        self.box.start(self._paths)
        self._read_credentials()

    def stop(self):
        self.box.stop()


class App:
    """A deployed app, over plain HTTP. As a context manager it is deleted at the end."""

    def __init__(self, cluster, name):
        self.cluster, self.name, self.path = cluster, name, f"/apps/{name}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cluster.request("DELETE", self.path)

    def get(self, path="", **options):
        return self.cluster.get(self.path + path, **options)

    def post(self, path, body=None, **options):
        return self.cluster.post(self.path + path, body, **options)

    def intent(self, method, args=None, *, node=0, key=None, **fields):
        return self.post("/intents", {"method": method, "args": args, **fields}, node=node, key=key)

    def viewed(self, method, args=None, *, node=0, key=None, **fields):
        return self.post("/views", {"method": method, "args": args, **fields}, node=node, key=key)

    def call(self, method, /, **args):
        return ok(self.intent(method, args))["result"]

    def view(self, method, /, **args):
        return ok(self.viewed(method, args))["result"]

    def status(self):
        return next(app for app in self.cluster.status()["apps"] if app["app"] == self.name)

    def settled(self):
        """Its status, once all replicas vote and have applied all there is."""

        def probe():
            status = self.status()
            replicas = status["replicas"]
            voting = all(replica["role"] in ("leader", "follower") for replica in replicas)
            level = len({replica["appliedIndex"] for replica in replicas}) == 1
            return status["leader"] and voting and level and status

        return eventually(probe, 60)

    def replica(self, role):
        return eventually(
            lambda: next((r for r in self.status()["replicas"] if r["role"] == role), 0)
        )

    @contextlib.contextmanager
    def stream(self, path="/events", *, node=0, key=None, headers=None, **params):
        """The blocks of a stream, each a dict of its fields. Comments are left out."""
        headers = {"authorization": f"Bearer {key or self.cluster.key}", **(headers or {})}
        url = self.cluster.url_of(node) + self.path + path
        with self.cluster.http.stream("GET", url, headers=headers, params=params) as response:
            assert response.status_code == 200, response.read()
            yield _blocks(response.iter_lines())


def _blocks(lines):
    block = {}
    for line in lines:
        name, _, value = line.partition(": ")
        if line and not line.startswith(":"):
            block[name] = json.loads(value) if name == "data" else value
        elif not line and block:
            yield block
            block = {}


def take(blocks, count):
    """The data of the next blocks that have some."""
    return list(itertools.islice((block["data"] for block in blocks if "data" in block), count))


def kill(pid):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


@contextlib.contextmanager
def paused(*pids):
    try:
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        yield
    finally:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)
