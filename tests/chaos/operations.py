"""What an operator and an app's author do meanwhile. A fault may well make the cluster refuse."""

import contextlib
from collections import Counter
from functools import partial
from pathlib import Path

import httpx

from tests.chaos.clients import APPS, BUSY
from tests.harness import eventually, ok, zipped

BEAT_S = 5
PATIENCE_S = 10


def source(app, version):
    given = {"NAME": app, "PEERS": APPS, "BEAT_S": BEAT_S * (app in BUSY), "VERSION": version}
    lines = Path(__file__).with_name("tally.py").read_text().splitlines()
    for number, line in enumerate(lines):
        if (name := line.partition(" ")[0].rstrip(":")) in given:
            lines[number] = f"{name} = {given[name]!r}"
    return "\n".join(lines)


class Operator:
    """Each act takes a replica, and the nodes that hold its group."""

    ACTS = ("hand_over", "move", "drain", "upgrade")

    def __init__(self, ground, journal):
        self._ground, self._journal = ground, journal
        self.done = Counter()
        self._versions = Counter()

    def deploy(self):
        ground, node = self._ground, self._ground.nodes[0]
        for app in APPS:
            bundle = ok(ground.ask(node, "POST", "/bundles", content=zipped(source(app, 0))))
            create = partial(ground.ask, node, "POST", "/apps", {"name": app, **bundle})
            eventually(lambda create=create: ok(create()), 100)  # a slow machine may undo it

    def hand_over(self, target, holders):
        body = {"node": target.rng.choice(holders)}
        self.done["handovers"] += bool(self._try(target, f"/ops/apps/{target.app}/leader", body))

    def move(self, target, holders):
        if free := [node for node in self._ground.nodes if node not in holders]:
            body = {"from": target.node, "to": target.rng.choice(free)}
            self.done["moves"] += bool(self._try(target, f"/ops/apps/{target.app}/move", body))

    def drain(self, target, _):
        self.done["drains"] += bool(self._try(target, f"/ops/nodes/{target.node}/drain"))

    def undrain(self, node):
        with contextlib.suppress(httpx.TransportError):
            self._ground.ask(node, "DELETE", f"/ops/nodes/{node}/drain", ops=True)

    def upgrade(self, target, _):
        """One whose outcome is open is sent again next time, so versions only go up."""
        app = target.app
        content = zipped(source(app, self._versions[app] + 1))
        bundle = self._try(target, "/bundles", content=content)
        if bundle and self._try(target, f"/apps/{app}/upgrade", bundle):
            self._versions[app] += 1
            self.done["upgrades"] += 1

    def _try(self, target, path, body=None, **options):
        """The answer, if it succeeded."""
        options |= {"ops": path.startswith("/ops"), "timeout": PATIENCE_S}
        try:
            answer = self._ground.ask(target.other, "POST", path, body, **options)
        except httpx.TransportError as error:
            self._journal.note(f"  {path}: {error!r}")
            return None
        self._journal.note(f"  {path}: {answer.status_code} {answer.text:.150}")
        # A replica may have moved since the target was chosen.
        assert answer.is_success or answer.status_code in (400, 409, 503), answer.text
        return answer.json() if answer.is_success else None
