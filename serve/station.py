"""All that a gateway holds. None of it is more than a cache."""

import asyncio
import contextlib
import hashlib
from collections.abc import Callable
from dataclasses import dataclass

from starlette.datastructures import URL

from shoal.abi_copy import AbiCopy
from shoal.app_group import AppGroup
from shoal.directory.client import Directory
from shoal.directory.tables import Deployment
from shoal.errors import ShoalError
from shoal.names import key_hash
from shoal.network import Network, Unreachable
from shoal.node import FIRST_ACCOUNT, Identity, Node
from shoal.passkeys import Passkeys
from shoal.roster import Hello, Roster
from shoal.serve.feed import Feed
from shoal.serve.gate import Gate, app_not_found
from shoal.serve.live import Live
from shoal.serve.revoked import Revoked
from shoal.serve.room import Room
from shoal.serve.streams import Streams
from shoal.settings import Settings
from shoal.waiting import Tasks, within

HELLO_PATIENCE_S = 3
PAUSE_S = 0.1


@dataclass(slots=True)
class Line:
    """This gateway's connections to one app."""

    group: AppGroup
    feed: Feed
    room: Room
    revoked: Revoked
    live: Live
    code: AbiCopy

    @property
    def app(self) -> Deployment:
        return self.group.app


class Station:
    def __init__(
        self, node: Node, settings: Settings, network: Network, free_memory: Callable[[], float]
    ) -> None:
        self.node, self.settings, self.network = node, settings, network
        identity = node.identity()
        self.ops_key_hash = key_hash(identity.key("ops"))
        self.app_secret = identity.app_secret
        self.key_generation: int | None = None
        self.roster = Roster()
        self.passkeys = Passkeys(identity.key("passkeys").encode(), settings.rp_id, self.origins)
        self.directory = Directory(network, identity.first_nodes, node.name, settings)
        self.gate = Gate(self.directory, settings, lambda app: self.line(app).revoked)
        self.streams = Streams(self.gate, settings)
        self.codes: dict[str, tuple[float, str | None]] = {}  # see links.py
        self.tasks = Tasks()
        self._lines: dict[str, Line] = {}
        self._enrolled = asyncio.Event()
        for work in (self.gate.follow(), self.streams.police(), self._follow_apps()):
            self.tasks.start(work)
        self.tasks.start(self._say_hello(identity, free_memory))
        self.tasks.start(self._offer_first_key(identity))

    def line(self, app: Deployment) -> Line:
        if not (line := self._lines.get(app.id)):
            group = AppGroup(self.network, self.directory, app, self.node.name, self.settings)
            room, revoked = Room(group, self.settings), Revoked(group, self.settings)
            line = self._lines[app.id] = Line(
                group, Feed(group), room, revoked, Live(group), AbiCopy(group)
            )
        elif app is not line.group.app:
            line.group.follow(app)
        return line

    def origins(self) -> list[str]:
        """Where a page that uses a passkey, or MCP, may come from."""
        domain, ports = self.settings.rp_id, {URL(n.direct_url).port for n in self.roster.nodes}
        own = [f"{s}://{domain}:{port}" for s in ("http", "https") for port in ports if port]
        return [*own, f"https://{domain}", *self.settings.cors_origins]

    async def _say_hello(self, identity: Identity, free_memory: Callable[[], float]) -> None:
        disk = hashlib.sha256(identity.receipt_seed).hexdigest()[:16]
        while True:
            hello = Hello(self.node, disk, identity.first_nodes, free_memory())
            try:
                asked = self.network.ask_coordinator("hello", hello, self.roster)
                roster: Roster = await within(asked, HELLO_PATIENCE_S)
            except (Unreachable, TimeoutError):
                await asyncio.sleep(PAUSE_S)
                continue
            if roster.nodes:
                self.roster = roster
                self.directory.group.place(roster.directory)
            else:  # the coordinator has yet to read the directory
                await asyncio.sleep(PAUSE_S)
            if roster.nodes and all(n.url for n in roster.nodes if n.name in roster.alive):
                self._enrolled.set()

    async def _offer_first_key(self, identity: Identity) -> None:
        """Find the first of the first account's keys that has not been revoked."""
        await self._enrolled.wait()  # the launcher takes the key as a sign that all is ready
        generation = 0
        while self.key_generation is None:
            with contextlib.suppress(ShoalError):
                hashed = key_hash(identity.first_key(generation))
                if await self.directory.run(
                    "call", "offer_first_key", name=FIRST_ACCOUNT, key_hash=hashed
                ):
                    self.key_generation = generation
                generation += 1

    async def _follow_apps(self) -> None:
        """A sleeping app's line is left as it is until it is used, unless it has a stream."""
        seen = (0, 0)
        while True:
            await self.gate.polled()
            if seen == (now := (self.directory.index, len(self._lines))):
                continue
            with contextlib.suppress(ShoalError):
                crowded = len(self._lines) > self.settings.max_apps  # so some were deleted asleep
                asked = {id for id, line in self._lines.items() if crowded or not line.app.asleep}
                asked |= self.streams.apps() & self._lines.keys()
                apps = {app.id: app for app in await self.directory.awake_apps(list(asked))}
                for id in apps.keys() & self._lines.keys():
                    self.line(apps[id])
                for id in asked - apps.keys():
                    line = self._lines.pop(id)
                    line.group.close(app_not_found(line.app.name))
                    self.network.forget(id, line.app.holders)
                seen = now
