"""What an operator and an app's author do meanwhile. A fault may well make the cluster refuse."""

import contextlib
from collections import Counter
from pathlib import Path

import httpx

from tests.chaos.clients import APPS, BUSY
from tests.harness import ok, zipped

BEAT_S = 5


def source(app, version):
    given = {"NAME": app, "PEERS": APPS, "BEAT_S": BEAT_S * (app in BUSY), "VERSION": version}
    lines = Path(__file__).with_name("tally.py").read_text().splitlines()
    for number, line in enumerate(lines):
        if (name := line.partition(" ")[0].rstrip(":")) in given:
            lines[number] = f"{name} = {given[name]!r}"
    return "\n".join(lines)


class Operator:
    ACTS = ("hand_over", "move", "drain")

    def __init__(self, ground, journal):
        self._ground, self._journal = ground, journal
        self.done = Counter()
        self._versions = Counter()

    def deploy(self):
        ground, node = self._ground, self._ground.nodes[0]
        for app in APPS:
            ok(ground.ask(node, "POST", "/apps", {"name": app, **self._bundle(app, node)}))

    def hand_over(self, target, group):
        node = target.rng.choice(_holders(group))
        self._try("handovers", target, f"/ops/apps/{target.app}/leader", {"node": node})

    def move(self, target, group):
        free = [node for node in self._ground.nodes if node not in _holders(group)]
        if free:
            body = {"from": target.node, "to": target.rng.choice(free)}
            self._try("moves", target, f"/ops/apps/{target.app}/move", body)

    def drain(self, target, _):
        self._try("drains", target, f"/ops/nodes/{target.node}/drain")

    def undrain(self, node):
        with contextlib.suppress(httpx.TransportError):
            self._ground.ask(node, "DELETE", f"/ops/nodes/{node}/drain", ops=True)

    def _try(self, what, target, path, body=None):
        with contextlib.suppress(httpx.TransportError):
            answer = self._ground.ask(target.other, "POST", path, body, ops=path.startswith("/ops"))
            self._journal.note(f"  {path} {body or ''}: {answer.status_code} {answer.text:.100}")
            assert answer.status_code != 500, answer.text
            self.done[what] += answer.is_success

    def _bundle(self, app, node):
        self._versions[app] += 1
        content = zipped(source(app, self._versions[app]))
        cluster = self._ground.cluster
        headers = {"authorization": f"Bearer {cluster.key}"}
        url = f"{self._ground.urls[node]}/bundles"
        return ok(cluster.http.post(url, content=content, headers=headers))


def _holders(group):
    return [replica["node"] for replica in group["replicas"]]
