"""Faults for a real cluster on test hosts. The first host is Ray's head, and is spared nothing."""

import contextlib
import errno
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.chaos.ground import SETTINGS, Ground
from tests.hosts.cluster import HostCluster

DISK_BYTES = 512 << 20
COPY = "import sqlite3; sqlite3.connect('file:{}?mode=ro', uri=True).backup(sqlite3.connect('{}'))"


@contextmanager
def on_hosts(folder, nodes):
    with HostCluster(folder, env=SETTINGS, nodes=nodes, disk_bytes=DISK_BYTES) as cluster:
        yield OnHosts(cluster)


class OnHosts(Ground):
    FAULTS = (*Ground.FAULTS, "pause", "kill_raylet", "kill_ray_head")
    LENGTHS_S = (*Ground.LENGTHS_S, 4, 12, 30, 80)  # Ray gives its head a minute

    def __init__(self, cluster):
        self._hosts = {host.address: host for host in cluster.hosts}
        super().__init__(cluster, {node: cluster.url_of(node) for node in self._hosts}, cluster.tls)
        self._head = cluster.hosts[0]

    def folder(self, node):
        return self._hosts[node].data

    def copy_store(self, node, group, target):
        """Only on its host does SQLite find the file, and the locks that go with it."""
        host = self._hosts[node]
        script = COPY.format(host.DATA / "groups" / group / "store.db", "copy.db")
        host.run(f'{sys.executable} -c "{script}"')
        shutil.move(host.home / "copy.db", target)

    def keep_logs(self, folder):
        for node, host in self._hosts.items():
            with contextlib.suppress(OSError):
                shutil.copy(host.home / "shoal/shoal.log", folder / f"{node}.log")
            with contextlib.suppress(OSError):  # its disk ends with the run
                shutil.copytree(host.data, folder / node, ignore=shutil.ignore_patterns("ballast"))

    @contextmanager
    def cut(self, links):
        for source, target in links:
            self.cluster.lab.cut(self._hosts[source], self._hosts[target], one_way=True)
        try:
            yield
        finally:
            self.cluster.lab.heal()

    @contextmanager
    def kill_replica(self, target, then=lambda: None):
        with self.pause(target):
            for process in (found := self._replica(target)):
                process.kill()
            then()
        yield bool(found)

    def kill_gateway(self, target):
        return _killed(self._hosts[target.node], "ray::ServeReplica")

    def kill_raylet(self, target):
        return _killed(self._hosts[target.node], "raylet/raylet")

    def kill_coordinator(self, _):
        return _killed(self._head, "ray::CoordinatorActor")

    def kill_ray_head(self, _):
        return _killed(self._head, "gcs/gcs_server")

    @contextmanager
    def pause(self, target):
        (host := self._hosts[target.node]).pause()
        try:
            yield
        finally:
            host.resume()

    @contextmanager
    def pause_replica(self, target):
        for process in (found := self._replica(target)):
            process.suspend()
        try:
            yield bool(found)
        finally:
            for process in found:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.resume()

    def crash(self, target):
        return _down([self._hosts[target.node]])

    def cut_power(self, _):
        return _down(self._hosts.values())

    @contextmanager
    def wipe(self, target):
        with self.crash(target):
            for path in self.folder(target.node).iterdir():
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            yield

    @contextmanager
    def fill_disk(self, target):
        folder = self.folder(target.node)
        assert shutil.disk_usage(folder).total <= DISK_BYTES, "it is not a disk of its own"
        with (folder / "ballast").open("wb", buffering=0) as ballast:
            try:
                while True:
                    ballast.write(bytes(1 << 20))
            except OSError as error:
                assert error.errno == errno.ENOSPC
        try:
            yield
        finally:
            (folder / "ballast").unlink()

    def _replica(self, target):
        """The process that holds the store's lock, unless the app sleeps."""
        lock = self._hosts[target.node].DATA / "groups" / target.group / "lock"
        return [p for p in self._hosts[target.node].processes() if lock in _open_files(p)]


@contextmanager
def _killed(host, title):
    found = False
    for process in host.processes():
        with contextlib.suppress(psutil.NoSuchProcess):
            if title in " ".join(process.cmdline()[:1]):
                process.kill()
                found = True
    yield found


@contextmanager
def _down(hosts):
    for host in hosts:
        host.crash()
    try:
        yield
    finally:
        for host in hosts:
            host.boot()


def _open_files(process):
    with contextlib.suppress(OSError):
        for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                yield descriptor.readlink()
