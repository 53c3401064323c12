"""Starts the runtime, deploys the first apps, and starts the runtime again if it dies."""

import contextlib
import errno
import hashlib
import json
import os
import pickle
import shutil
import signal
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
from shoal.launch.listening import Listening
from shoal.launch.processes import adopt_orphans, end_session, reap_orphans
from shoal.names import app_name
from shoal.node import FIRST_ACCOUNT, IDENTITY, Node
from shoal.settings import Settings
from shoal.trust.forms import as_text
from shoal.trust.keys import NodeKeys
from shoal.trust.tls import pinned

START_S = 180


def up(paths: list[Path], data: Path, port: int, nodes: int | None, listening: Listening) -> None:
    """Run a cluster until SIGINT or SIGTERM."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)
    os.umask(0o077)  # Ray and every replica inherit it
    os.environ["no_proxy"] = "*"  # this process talks to its own nodes only
    settings, data = _settings(), data.absolute()
    apps = _named(paths)
    with contextlib.suppress(KeyboardInterrupt), _claim(data):
        tls = listening.secure(data)
        cluster = listening.place(open_nodes(data, port, nodes, settings), tls)
        _check_ports(cluster)
        (data / "credentials.json").unlink(missing_ok=True)
        sandbox.prepare(banner.step)
        for path in paths:  # a mistake in an app shows before the long wait for Ray
            _check_app(path, settings)
        with _runtime(data, cluster, settings) as runtime:
            key = _wait_until_serving(runtime, cluster, data)
            _deploy(cluster[0], key, apps)
            _write_credentials(data, cluster, key)
            banner.ready(cluster, data, list(apps))
            banner.step(_wait_for_trouble(runtime, cluster))
        while True:
            if not (data / "nodes").exists():  # or a new cluster would take this one's place
                raise ShoalError("UNAVAILABLE", f"{data / 'nodes'} is gone, so shoal has stopped")
            cluster = listening.place(open_nodes(data, port, nodes, settings), tls)
            with _runtime(data, cluster, settings) as runtime:
                try:
                    _wait_until_serving(runtime, cluster, data)
                except ShoalError as error:
                    banner.step(error.message)
                    continue
                banner.step("shoal is ready again")
                banner.step(_wait_for_trouble(runtime, cluster))
    banner.step(f"Stopped. The data stays in {data}")


def _named(paths: list[Path]) -> dict[str, Path]:
    apps: dict[str, Path] = {}
    for path in paths:
        name = app_name(path.resolve().stem if path.is_file() else path.resolve().name)
        if (first := apps.setdefault(name, path)).resolve() != path.resolve():
            raise ShoalError("EXISTS", f"{first} and {path} would both be {name!r}: rename one")
    return apps


def _check_app(path: Path, settings: Settings) -> None:
    bundle = bundles.pack(path)
    try:
        sandbox.Program.load(bundle, settings, views=True)
    except ShoalError as error:
        raise ShoalError(error.code, f"{path}: {error.message}") from None


def _wait_for_trouble(runtime: subprocess.Popen[bytes], cluster: list[Node]) -> str:
    """Why Ray must start again."""
    while runtime.poll() is None:
        for node in cluster:
            # Its replicas would go on vouching for writes, in files that no longer have a name.
            if not (node.folder / IDENTITY).exists():
                return f"{node.name} has lost its folder"
        time.sleep(0.2)
    return "Ray has stopped"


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
            node.listen().close()
        except (OSError, OverflowError) as error:
            if isinstance(error, OSError) and error.errno not in (errno.EADDRINUSE, errno.EACCES):
                message = f"can't listen on {node.host} ({error.strerror}): choose another --host"
                raise ShoalError("BAD_REQUEST", message) from None
            reason = os.strerror(error.errno or 0) if isinstance(error, OSError) else error
            message = f"port {node.port} can't be used ({reason}): choose another with --port"
            raise ShoalError("EXISTS", message) from None


@contextlib.contextmanager
def _runtime(
    data: Path, cluster: list[Node], settings: Settings
) -> Iterator[subprocess.Popen[bytes]]:
    count = "1 node" if len(cluster) == 1 else f"{len(cluster)} nodes"
    banner.step(f"Starting Ray with {count}, which takes some seconds")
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


def _wait_until_serving(runtime: subprocess.Popen[bytes], cluster: list[Node], data: Path) -> str:
    """Returns the first account's key, which a node knows once the directory has a leader."""
    identity = cluster[0].identity()
    waiting, deadline = list(cluster), time.monotonic() + START_S
    headers = {"authorization": f"Bearer {identity.key('ops')}"}
    tls = pinned(cluster[0].certificate)
    with httpx.Client(headers=headers, timeout=10, trust_env=False, verify=tls) as http:
        while waiting:
            if runtime.poll() is not None or time.monotonic() > deadline:
                raise ShoalError(
                    "UNAVAILABLE", f"the cluster did not start: see {data / 'shoal.log'}"
                )
            with contextlib.suppress(httpx.TransportError):
                generation = http.get(f"{waiting[0].direct_url}/ops/node").json()["keyGeneration"]
                if generation is not None:
                    waiting.pop(0)
                    continue
            time.sleep(0.05)
    return identity.first_key(generation)


def _deploy(node: Node, key: str, apps: dict[str, Path]) -> None:
    with connect(node.direct_url, key, ca=pinned(node.certificate)) as client:
        running = {app["name"]: app["bundle"] for app in client.apps()}
        for name, path in apps.items():
            if name not in running:
                banner.step(f"Deploying {name}")
                for warning in client.deploy(path, name=name).get("warnings", []):
                    banner.step(f"Warning: {warning}")
            elif running[name] != hashlib.sha256(bundles.pack(path)).hexdigest():
                banner.step(f"Upgrading {name}")
                try:
                    for warning in client.deploy(path, name=name)["warnings"]:
                        banner.step(f"Warning: {warning}")
                except ShoalError as error:
                    banner.not_upgraded(name, path, error.message)


def _write_credentials(data: Path, cluster: list[Node], key: str) -> None:
    identity = cluster[0].identity()
    credentials = {
        "url": cluster[0].url,
        "nodes": [node.url for node in cluster],
        "account": FIRST_ACCOUNT,
        "key": key,
        "opsKey": identity.key("ops"),
        "rootKey": as_text(NodeKeys(identity).root),
    }
    if certificate := cluster[0].certificate:
        credentials["certificate"] = certificate
    write_private(data / "credentials.json", json.dumps(credentials, indent=2).encode() + b"\n")
