"""Each system as a context: it starts on a folder, and says which request does which work."""

import base64
import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import httpx

from bench.load import source
from tests.harness import Cluster, eventually, free_ports, ok

HERE = Path(__file__).parent
INSTALLED = HERE / "installed"
BATCH = 100
KEYS = 1000
MARK = "AAA+"  # an event's payload. It is base64, and nothing else in a stream has a plus


@dataclass
class System:
    """A request is a URL and a JSON body, in which "NUMBER" stands for a key of four digits."""

    requests: dict[str, tuple[str, dict]]  # by work
    count: Callable[[], int]  # it grows by one with each answered write
    batch_counts: int = BATCH
    key: str = ""
    stream: tuple[str, str, dict | None] | None = None  # the verb, URL and body that open one
    data: Path | None = None  # for shoal's own client

    def numbered(self, work, keys):
        text = json.dumps(self.requests[work])
        return [json.loads(text.replace("NUMBER", f"{number:04}")) for number in range(keys)]


@contextlib.contextmanager
def shoal(folder):
    with Cluster(folder / "data") as cluster:
        app = cluster.deploy(source("keyed"), "keyed")
        url = cluster.url_of(app.settled()["leader"]) + app.path
        add, read = ({"method": name, "args": {"key": "NUMBER"}} for name in ("add", "read"))
        adds = [{"method": "add", "args": {"key": f"{n:04}"}} for n in range(BATCH)]
        requests = {
            "write": (f"{url}/intents", add),
            "strong": (f"{url}/views", read),
            "stale": (f"{url}/views", read | {"consistency": "stale"}),
            "batch": (f"{url}/batch", {"calls": adds}),
            "tell": (f"{url}/intents", {"method": "tell", "args": {"text": MARK}}),
        }
        stream = ("GET", f"{url}/events", None)
        yield System(requests, lambda: app.view("total"), BATCH, cluster.key, stream, cluster.data)


@contextlib.contextmanager
def etcd(folder):
    port = free_ports(6)
    urls = [f"http://127.0.0.1:{port + k}" for k in range(6)]
    members = ",".join(f"n{k}={urls[k + 3]}" for k in range(3))

    def command(k):
        return [
            *(INSTALLED / "etcd/usr/bin/etcd", f"--name=n{k}", f"--initial-cluster={members}"),
            *(f"--{flag}-client-urls={urls[k]}" for flag in ("listen", "advertise")),
            *(f"--{flag}-peer-urls={urls[k + 3]}" for flag in ("listen", "initial-advertise")),
        ]

    def status(url):
        return _post(f"{url}/v3/maintenance/status", {})

    def leads(url):
        return (said := status(url)).get("leader") == said["header"]["member_id"]

    with _running(folder, map(command, range(3))):
        url = eventually(lambda: next(filter(leads, urls[:3]), None))
        puts = [{"requestPut": {"key": f"{n:04}", "value": "MQ=="}} for n in range(BATCH)]
        told = base64.b64encode(b"told").decode()
        requests = {
            "write": (f"{url}/v3/kv/put", {"key": "NUMBER", "value": "MQ=="}),
            "strong": (f"{url}/v3/kv/range", {"key": "NUMBER"}),
            "stale": (f"{url}/v3/kv/range", {"key": "NUMBER", "serializable": True}),
            "batch": (f"{url}/v3/kv/txn", {"success": puts}),
            "tell": (f"{url}/v3/kv/put", {"key": told, "value": MARK}),
        }
        stream = ("POST", f"{url}/v3/watch", {"create_request": {"key": told}})
        yield System(requests, lambda: int(status(url)["header"]["revision"]), 1, stream=stream)


@contextlib.contextmanager
def workerd(folder):
    address = f"127.0.0.1:{free_ports(1)}"
    command = [_from_npm("workerd"), "serve", HERE / "workerd.capnp"]
    with _running(folder, [[*command, f"-shttp={address}", f"-ddisk={folder}"]]):
        url = f"http://{address}"
        eventually(lambda: _post(f"{url}/total", {}) == 0)
        requests = {"write": (f"{url}/add/NUMBER", {}), "strong": (f"{url}/read/NUMBER", {})}
        yield System(requests, lambda: _post(f"{url}/total", {}))


@contextlib.contextmanager
def restate(folder):
    port = free_ports(10)
    nodes = [f"http://127.0.0.1:{port + k}" for k in range(3)]
    url, admin, service = (f"http://127.0.0.1:{port + k}" for k in (3, 6, 9))
    # By default hypercorn drops a connection after 1,000 requests, which Restate has to retry.
    limits = ("keep_alive_max_requests", "keep_alive_timeout", "h2_max_concurrent_streams")
    (folder / "app.toml").write_text("".join(f"{name} = {2**31 - 1}\n" for name in limits))
    app = [f"{HERE}/restate_app:app", "--bind", service[7:], "--config", "app.toml"]
    commands = [[sys.executable, "-m", "hypercorn", *app]]
    for k in range(3):
        (folder / f"{k}.toml").write_text(
            f"""node-name = "n{k}"
            listen-mode = "tcp"
            bind-address = "127.0.0.1:{port + k}"
            advertised-address = "{nodes[k]}"
            auto-provision = {str(k == 0).lower()}
            default-replication = 2
            disable-telemetry = true
            metadata-client.addresses = {nodes}
            ingress.bind-address = "127.0.0.1:{port + 3 + k}"
            admin.bind-address = "127.0.0.1:{port + 6 + k}"
            """
        )
        commands.append([_from_npm("restate-server"), "--config-file", f"{k}.toml"])

    def count():
        def read(key):
            return eventually(lambda: [ok(http.post(f"{url}/counts/{key:04}/read", json={}))], 120)

        with httpx.Client(trust_env=False) as http, ThreadPoolExecutor(16) as threads:
            return sum(value for (value,) in threads.map(read, range(KEYS)))

    with _running(folder, commands):
        eventually(lambda: _post(f"{admin}/deployments", {"uri": service}), 120)
        eventually(lambda: count() == 0, 120)
        requests = {
            "write": (f"{url}/counts/NUMBER/add", {}),
            "strong": (f"{url}/counts/NUMBER/read", {}),
        }
        yield System(requests, count)


def _from_npm(program):
    return next(INSTALLED.glob(f"node_modules/@*/*-linux-*/bin/{program}"))


def _post(url, body):
    return ok(httpx.post(url, json=body, trust_env=False, timeout=30))


@contextlib.contextmanager
def _running(folder, commands):
    with contextlib.ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("wb"))
        for command in commands:
            process = subprocess.Popen(
                command, cwd=folder, stdout=log, stderr=log, start_new_session=True
            )
            stack.callback(process.wait)
            stack.callback(os.killpg, process.pid, signal.SIGKILL)
        yield
