"""All that a gateway holds. None of it is more than a cache."""

import contextlib
from dataclasses import dataclass

import msgspec

from shoal.abi import Abi
from shoal.actors.network import RayNetwork
from shoal.directory.client import Directory
from shoal.directory.tables import Deployment
from shoal.errors import ShoalError
from shoal.group import Group
from shoal.names import key_hash
from shoal.node import FIRST_ACCOUNT, Identity, Node
from shoal.passkeys import Passkeys
from shoal.serve.feed import Feed
from shoal.serve.gate import Gate, app_not_found
from shoal.serve.room import Room
from shoal.serve.streams import Streams
from shoal.settings import Settings
from shoal.waiting import Tasks


@dataclass(slots=True)
class Line:
    """This gateway's connections to one app."""

    app: Deployment
    group: Group
    feed: Feed
    room: Room
    _abi: Abi | None = None

    async def abi(self, min_index: int) -> Abi:
        if self._abi is None:
            _, found = await self.group.run("stale", "__abi", min_index=min_index)
            self._abi = msgspec.convert(found, Abi)
        return self._abi


class Station:
    def __init__(self, node: Node, nodes: list[Node], settings: Settings) -> None:
        self.node, self.nodes, self.settings = node, nodes, settings
        identity = node.identity()
        self.ops_key_hash = key_hash(identity.key("ops"))
        self.key_generation: int | None = None
        origins = [f"{s}://{settings.rp_id}:{n.port}" for s in ("http", "https") for n in nodes]
        origins += [f"https://{settings.rp_id}", *settings.cors_origins]
        self.passkeys = Passkeys(identity.key("passkeys").encode(), settings.rp_id, origins)
        self.network = RayNetwork()
        self.directory = Directory(self.network, [n.name for n in nodes], node.name, settings)
        self.gate = Gate(self.directory, settings)
        self.streams = Streams(self.gate, settings)
        self.tasks = Tasks()
        self._lines: dict[str, Line] = {}
        for work in (self.gate.follow(), self.streams.police(), self._drop_deleted()):
            self.tasks.start(work)
        self.tasks.start(self._offer_first_key(identity))

    def line(self, app: Deployment) -> Line:
        if app.id not in self._lines:
            group = Group(self.network, app.id, app.nodes, self.node.name, self.settings)
            self._lines[app.id] = Line(app, group, Feed(group), Room(group, self.settings))
        return self._lines[app.id]

    async def _offer_first_key(self, identity: Identity) -> None:
        """Find the first of the first account's keys that has not been revoked."""
        generation = 0
        while self.key_generation is None:
            with contextlib.suppress(ShoalError):
                hashed = key_hash(identity.first_key(generation))
                if await self.directory.run(
                    "call", "offer_first_key", name=FIRST_ACCOUNT, key_hash=hashed
                ):
                    self.key_generation = generation
                generation += 1

    async def _drop_deleted(self) -> None:
        seen = (0, 0)
        while True:
            await self.gate.polled()
            if seen == (now := (self.directory.index, len(self._lines))):
                continue
            with contextlib.suppress(ShoalError):
                held = set(self._lines)
                apps = await self.directory.all_apps("stale")
                for id in held - {app.id for app in apps if app.stage != "ending"}:
                    line = self._lines.pop(id)
                    line.group.close(app_not_found(line.app.name))
                    self.network.forget(id, line.app.nodes)
                seen = now
