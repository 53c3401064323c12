"""`shoal up`: starts the runtime, deploys the first apps, and starts it again if it dies."""

import contextlib
import hashlib
import os
import subprocess
import time
from contextlib import AbstractContextManager
from pathlib import Path

from shoal import bundles, sandbox
from shoal.client import connect
from shoal.errors import ShoalError
from shoal.launch import banner
from shoal.launch.checks import check_ports, read_settings
from shoal.launch.environment import new_token
from shoal.launch.folder import open_nodes
from shoal.launch.listening import Listening
from shoal.launch.ready import START_S, Probe, write_credentials
from shoal.launch.supervising import LOG, become_supervisor, claim, run_runtime
from shoal.names import app_name
from shoal.node import IDENTITY, Node
from shoal.settings import Settings
from shoal.trust.tls import pinned


def up(paths: list[Path], data: Path, port: int, nodes: int | None, listening: Listening) -> None:
    """Run a cluster until SIGINT or SIGTERM."""
    become_supervisor()
    os.environ["no_proxy"] = "*"  # this process talks to its own nodes only
    settings, data = read_settings(), data.absolute()
    apps = _named(paths)
    with contextlib.suppress(KeyboardInterrupt), claim(data):
        tls = listening.secure(data)
        cluster = listening.place(open_nodes(data, port, nodes, settings), tls)
        check_ports(cluster)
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


def _runtime(
    data: Path, cluster: list[Node], settings: Settings
) -> AbstractContextManager[subprocess.Popen[bytes]]:
    count = "1 node" if len(cluster) == 1 else f"{len(cluster)} nodes"
    banner.step(f"Starting Ray with {count}, which takes some seconds")
    return run_runtime(data, cluster, settings, new_token())


def _wait_until_serving(runtime: subprocess.Popen[bytes], cluster: list[Node], data: Path) -> str:
    """Returns the first account's key."""
    deadline = time.monotonic() + START_S
    with Probe(cluster[0].identity(), cluster[0].certificate) as probe:
        while not (key := probe.first_key([node.direct_url for node in cluster])):
            if runtime.poll() is not None or time.monotonic() > deadline:
                raise ShoalError("UNAVAILABLE", f"the cluster did not start: see {data / LOG}")
            time.sleep(0.05)
    return key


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
    urls = [node.url for node in cluster]
    write_credentials(data, cluster[0].identity(), urls, key, cluster[0].certificate)
