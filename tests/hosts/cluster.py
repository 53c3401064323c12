"""shoal on test hosts, brought up by `ray up` from a copy of this checkout."""

import json
import shlex
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

import httpx
import yaml

from shoal.sandbox import cache_folder
from shoal.trust.tls import trusting
from tests.harness import STEADY, Cluster, eventually
from tests.hosts.lab import CHECKOUT, HOME, Lab

CODE = "shoal/code"  # in a host's home
BIN = Path(sys.executable).parent
SHOAL = f"{CODE}/.venv/bin/shoal"


class HostCluster(Cluster):
    """A node on each of `hosts`, of which the first is Ray's head. `laptop` runs `ray up`.

    `env` holds SHOAL_ settings. A node is named by its host's address. A host that is booted
    starts its node by itself. `data` is a folder with the credentials, as a user would fetch them.
    """

    def __init__(self, folder, *, env=None, nodes=3, disk_bytes=None):
        variables = {"PYTHONPATH": HOME / CODE, "SHOAL_CACHE": cache_folder()}
        self.lab = Lab(Path(folder) / "lab", variables, shared=[cache_folder()])
        self.settings, self.hosts = {**STEADY, **(env or {})}, []
        self._count, self._disk_bytes = nodes, disk_bytes
        self.http = httpx.Client()

    def __enter__(self):
        self.lab.__enter__()
        try:
            self.laptop = self.lab.add()
            self._copy_checkout()
            self.data = self.laptop.home / CODE / ".shoal"
            for _ in range(self._count):
                self.add_host()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.http.close()
        self.lab.__exit__()

    def add_host(self):
        """A host that the next `start` makes a node of."""
        self.hosts.append(host := self.lab.add(self._disk_bytes))
        # It can reach no package index, so it gets this environment as if it had been installed.
        (venv := host.home / CODE / ".venv").mkdir(parents=True)
        (venv / "bin").symlink_to(BIN)
        (venv / "installed").touch()
        return host

    def start(self):
        """Returns what `ray up` printed."""
        self._write_cluster_file()
        printed = self.ray("up", "--yes", "--log-style=pretty")
        self.ray("rsync-down", "~/shoal/credentials.json", ".shoal/")
        self._read_credentials()
        return printed

    def stop(self):
        return self.ray("exec", f"~/{SHOAL} stop")

    def ray(self, command, *arguments):
        words = shlex.join([str(BIN / "ray"), command, "cluster.yaml", *arguments])
        script = f"cd {CODE}; RAY_USAGE_STATS_ENABLED=0 {words}"
        done = self.laptop.run(script, check=False, timeout_s=240)
        assert not done.returncode, done.stdout + self.logs()
        return done.stdout

    def logs(self):
        logs = {host: host.home / "shoal/shoal.log" for host in self.hosts}
        return "".join(
            f"\n{h}:\n{log.read_text()[-6000:]}" for h, log in logs.items() if log.exists()
        )

    def processes(self):
        return [process for host in self.hosts if host.is_up for process in host.processes()]

    def pids(self, hosts=None):
        """Of the gateway and the directory's replica on each host. They change when it rejoins."""
        status = self.whole()
        replicas = {replica["node"]: replica["pid"] for replica in status["directory"]["replicas"]}
        pids = {node["node"]: (node["pid"], replicas[node["node"]]) for node in status["nodes"]}
        return {host: pids[host.address] for host in hosts or self.hosts}

    def host_of(self, node):
        """`node` is a number, a name or a host."""
        if isinstance(node, int):
            return self.hosts[node]
        return next(host for host in self.hosts if node in (host, host.address))

    def url_of(self, node):
        return self.urls[self.hosts.index(self.host_of(node))]

    def whole(self, timeout_s=120):
        """Its status, once every node is up and every awake replica votes."""

        def probe():
            response = self.get("/ops/status", key=self.ops_key)
            assert response.is_success, response.text
            status = response.json()
            groups = [status["directory"], *(app for app in status["apps"] if not app["asleep"])]
            roles = {replica["role"] for group in groups for replica in group["replicas"]}
            assert sum(node["alive"] for node in status["nodes"]) == len(self.hosts), status
            assert roles <= {"leader", "follower"} and status["coordinator"]["pid"], status
            return all(group["leader"] for group in groups) and status

        return eventually(probe, timeout_s)

    def _read_credentials(self):
        super()._read_credentials()
        self.certificate = json.loads((self.data / "credentials.json").read_text())["certificate"]
        self.tls = trusting(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), self.certificate)
        self.http.close()
        # A connection to a host that has vanished would hang, so none is kept.
        self.http = httpx.Client(
            timeout=httpx.Timeout(40, connect=3),
            limits=httpx.Limits(max_keepalive_connections=0),
            trust_env=False,
            verify=self.tls,
        )

    def _copy_checkout(self):
        (code := self.laptop.home / CODE).mkdir(parents=True)
        rules = ["--exclude=.git", "--filter=:- .gitignore"]
        subprocess.run(["rsync", "--archive", *rules, f"{CHECKOUT}/", code], check=True)
        shutil.copy(self.laptop.home / ".ssh/id_ed25519", self.laptop.home / ".ssh/shoal")

    def _write_cluster_file(self):
        config = yaml.safe_load((CHECKOUT / "cluster.yaml").read_text())
        head, *workers = (host.address for host in self.hosts)
        config["provider"] |= {"head_ip": head, "worker_ips": workers}
        config["auth"]["ssh_user"] = "root"
        settings = [f"{name}={shlex.quote(value)}" for name, value in self.settings.items()]
        (command,) = config["head_start_ray_commands"]
        config["head_start_ray_commands"] = [" ".join([*settings, command])]
        (self.laptop.home / CODE / "cluster.yaml").write_text(yaml.safe_dump(config))
