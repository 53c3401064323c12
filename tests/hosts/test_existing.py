"""`shoal start` on a Ray cluster that is somebody else's."""

import pytest

from shoal.launch.environment import FIXED
from tests.harness import eventually
from tests.hosts.cluster import BIN, CODE, SHOAL, HostCluster
from tests.hosts.writes import Writes, lead_on

pytestmark = [pytest.mark.ray, pytest.mark.long, pytest.mark.timeout(900)]

# Only what keeps Ray from calling out.
QUIET = [f"{name}={value}" for name, value in FIXED.items() if "USAGE" in name]
LOOK = """
import ray
ray.init(logging_level="ERROR")
print(sum(node["Alive"] for node in ray.nodes()), ray.util.list_named_actors(all_namespaces=True))
"""


class Guest(HostCluster):
    def start(self):
        head = self.hosts[0]
        if not (head.home / ".ray").exists():
            for host in self.hosts:
                self._start_ray(host, head)
        printed = head.run(f"{SHOAL} start", timeout_s=300).stdout
        self.data = head.home / "shoal"
        self._read_credentials()
        return printed

    def _start_ray(self, host, head):
        role = (
            "--head --include-dashboard=false" if host is head else f"--address={head.address}:6379"
        )
        host.run(f"""
            rsync --archive {self.laptop.address}:{CODE}/ {CODE}
            mkdir .ray; echo a-token-for-this-test > .ray/auth_token
            echo 'provider: {{type: local}}' > ray_bootstrap_config.yaml
            {" ".join(QUIET)} {BIN}/ray start {role} --node-ip-address={host.address} \
                --num-cpus=1 --object-store-memory=100000000 > ray.log 2>&1
        """)


def test_shoal_comes_and_goes_and_leaves_the_cluster_as_it_was(tmp_path, can_have_hosts):
    with Guest(tmp_path) as cluster:
        head, other, lost = cluster.hosts
        app = cluster.deploy("counter.py")
        cluster.whole()
        before = cluster.pids()
        assert "new cluster" not in cluster.start()
        assert cluster.pids() == before
        refusal = head.run(f"SHOAL_MAX_APPS=5 {SHOAL} start", check=False)
        assert refusal.returncode and "other code or settings" in refusal.stdout

        lead_on(lost, app)
        with Writes(app, [head, other]) as writes:
            lost.pause()
            writes.go_on()
            lost.resume()
        count = app.view("read")

        other.run(f"{SHOAL} stop")
        assert head.run(f"{BIN}/python -c '{LOOK}'").stdout.endswith("3 []\n")
        assert not [p for p in cluster.processes() if "shoal.launch.runtime" in p.cmdline()]
        assert "new cluster" not in cluster.start()
        assert eventually(lambda: app.viewed("read").json().get("result")) == count
