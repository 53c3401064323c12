"""What a run stands on: a cluster, and the ways to harm it that both kinds share.

A fault is a context manager, which heals what it can on the way out. The rest is the cluster's job.
It gives False if it found nothing to strike.
"""

import contextlib
from dataclasses import dataclass
from random import Random

import httpx

from shoal.directory import DIRECTORY
from tests.chaos import stores

# Each is low enough to be reached in a short run.
SETTINGS = {
    "SHOAL_IDLE_SECONDS": "3",
    "SHOAL_LOG_ENTRIES": "200",
    "SHOAL_SPREAD_SECONDS": "10",
    "SHOAL_REPLACE_SECONDS": "8",
}


@dataclass
class Target:
    """A replica. A fault takes what it needs of it."""

    node: str
    app: str
    group: str
    other: str  # another node
    rng: Random


class Ground:
    FAULTS = ("kill_replica", "kill_gateway", "kill_coordinator", "pause_replica", "isolate")
    FAULTS += ("cut_link", "cut_inward", "cut_outward", "crash", "cut_power")
    FAULTS += ("fill_disk", "damage_store", "wipe")
    # No two of these overlap, and all is refilled before the next.
    DESTRUCTIVE = ("damage_store", "wipe")
    # While one of these lasts, no call has to succeed.
    TOTAL = ("cut_power",)
    LENGTHS_S = (1, 2, 4, 12)
    NAP_S = 6  # for which the sleeper is left alone

    def __init__(self, cluster, urls, tls=False):
        self.cluster, self.urls, self.tls = cluster, urls, tls
        self.nodes = sorted(urls)

    def ask(self, node, method, path, body=None, *, ops=False, **options):
        cluster, url = self.cluster, self.urls[node] + path
        headers = {"authorization": f"Bearer {cluster.ops_key if ops else cluster.key}"}
        return cluster.http.request(method, url, json=body, headers=headers, **options)

    def status(self):
        """From the first node that gives one."""
        for node in self.nodes:
            with contextlib.suppress(httpx.TransportError):
                answer = self.ask(node, "GET", "/ops/status", ops=True, timeout=8)
                if answer.is_success:
                    status = answer.json()
                    status["directory"] |= {"app": "(directory)", "id": DIRECTORY}
                    return status
        raise AssertionError("no node gives a status")

    def others(self, node):
        return [other for other in self.nodes if other != node]

    def isolate(self, target):
        links = [(target.node, other) for other in self.others(target.node)]
        return self.cut([*links, *(link[::-1] for link in links)])

    def cut_link(self, target):
        return self.cut([(target.node, target.other), (target.other, target.node)])

    def cut_inward(self, target):
        return self.cut([(other, target.node) for other in self.others(target.node)])

    def cut_outward(self, target):
        return self.cut([(target.node, other) for other in self.others(target.node)])

    @contextlib.contextmanager
    def damage_store(self, target):
        folder = self.folder(target.node) / "groups" / target.group
        with self.kill_replica(target, lambda: stores.damage(folder, target.rng)):
            yield
