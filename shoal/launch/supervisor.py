"""Starts the runtime, deploys the first apps, and starts the runtime again if it dies."""

import contextlib
import hashlib
import json
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import httpx
from filelock import FileLock, Timeout
from pydantic import ValidationError

from shoal import bundles, sandbox
from shoal.client import connect
from shoal.disk import make_folder, write_private
from shoal.errors import ShoalError
from shoal.launch import banner
from shoal.launch.environment import ray_environment
from shoal.launch.folder import open_nodes
from shoal.launch.processes import adopt_orphans, end_session, reap_orphans
from shoal.names import app_name
from shoal.node import FIRST_ACCOUNT, Node
from shoal.settings import Settings

START_S = 180


def up(paths: list[Path], data: Path, port: int, nodes: int | None) -> None:
    """Run a cluster until SIGINT or SIGTERM."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)
    settings, data = _settings(), data.absolute()
    apps = {
        app_name(path.resolve().stem if path.is_file() else path.resolve().name): path
        for path in paths
    }
    with contextlib.suppress(KeyboardInterrupt), _claim(data):
        cluster = open_nodes(data, port, nodes, settings)
        _check_ports(cluster)
        (data / "credentials.json").unlink(missing_ok=True)
        sandbox.prepare(banner.step)
        for path in paths:  # a mistake in an app shows before the long wait for Ray
            sandbox.Program.load(bundles.pack(path), settings, views=True)
        while True:
            banner.step(f"Starting Ray with {len(cluster)} nodes, which takes some seconds")
            with _runtime(data, cluster, settings) as runtime:
                _wait_until_serving(runtime, cluster, data)
                _deploy(cluster[0], apps)
                _write_credentials(data, cluster)
                banner.ready(cluster, data, list(apps))
                apps = {}
                runtime.wait()
            banner.step("Ray has stopped")
    banner.step(f"Stopped. The data stays in {data}")


def _stop(*_: object) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # a second signal must not cut the clean-up short
    raise KeyboardInterrupt


def _settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        first = error.errors()[0]
        raise ShoalError(
            "BAD_REQUEST", f"SHOAL_{str(first['loc'][0]).upper()}: {first['msg']}"
        ) from None


@contextlib.contextmanager
def _claim(data: Path) -> Iterator[None]:
    lock = FileLock(data / "lock")
    try:
        make_folder(data)
        lock.acquire(blocking=False)
    except Timeout:
        raise ShoalError("EXISTS", f"{data} is in use by another `shoal up`") from None
    except OSError as error:
        raise ShoalError(
            "BAD_REQUEST", f"{data} can't be a data folder: {error.strerror}"
        ) from None
    try:
        yield
    finally:
        lock.release()


def _check_ports(cluster: list[Node]) -> None:
    for node in cluster:
        try:
            socket.create_server((node.host, node.port)).close()
        except (OSError, OverflowError) as error:
            reason = os.strerror(error.errno or 0) if isinstance(error, OSError) else error
            message = f"port {node.port} can't be used ({reason}): choose another with --port"
            raise ShoalError("EXISTS", message) from None


@contextlib.contextmanager
def _runtime(
    data: Path, cluster: list[Node], settings: Settings
) -> Iterator[subprocess.Popen[bytes]]:
    # Ray's sockets need a short path, which the data folder may not have.
    scratch = tempfile.mkdtemp(prefix="shoal", dir="/tmp")
    home = data / "ray"
    adopt_orphans()
    environment = ray_environment(home)
    with (data / "shoal.log").open("ab") as log:
        runtime = subprocess.Popen(
            [sys.executable, "-m", "shoal.launch.runtime"],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            cwd=home,  # it goes on every worker's import path
            env=environment,
            start_new_session=True,
        )
    assert runtime.stdin
    try:
        pickle.dump((cluster, settings, scratch), runtime.stdin)
        runtime.stdin.flush()
        yield runtime
    finally:
        end_session(runtime.pid)
        runtime.communicate()
        reap_orphans()
        shutil.rmtree(scratch, ignore_errors=True)


def _wait_until_serving(runtime: subprocess.Popen[bytes], cluster: list[Node], data: Path) -> None:
    identity = cluster[0].identity()
    waiting, deadline = list(cluster), time.monotonic() + START_S
    headers = {"authorization": f"Bearer {identity.key(FIRST_ACCOUNT)}"}
    with httpx.Client(headers=headers, timeout=10, trust_env=False) as http:
        while waiting:
            if runtime.poll() is not None or time.monotonic() > deadline:
                raise ShoalError(
                    "UNAVAILABLE", f"the cluster did not start: see {data / 'shoal.log'}"
                )
            with contextlib.suppress(httpx.TransportError):
                if http.get(f"{waiting[0].url}/account").is_success:
                    waiting.pop(0)
                    continue
            time.sleep(0.05)


def _deploy(node: Node, apps: dict[str, Path]) -> None:
    with connect(node.url, node.identity().key(FIRST_ACCOUNT)) as client:
        running = {app["name"]: app["bundle"] for app in client.apps()}
        for name, path in apps.items():
            if name not in running:
                banner.step(f"Deploying {name}")
                client.deploy(path, name=name)
            elif running[name] != hashlib.sha256(bundles.pack(path)).hexdigest():
                banner.changed(name, path)


def _write_credentials(data: Path, cluster: list[Node]) -> None:
    identity = cluster[0].identity()
    credentials = {
        "url": cluster[0].url,
        "nodes": [node.url for node in cluster],
        "account": FIRST_ACCOUNT,
        "key": identity.key(FIRST_ACCOUNT),
        "opsKey": identity.key("ops"),
    }
    write_private(data / "credentials.json", json.dumps(credentials, indent=2).encode() + b"\n")
