"""A cluster of one node on one event loop. It is its own network, and needs no coordinator."""

import asyncio
import secrets
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from shoal.chains import Chain
from shoal.consensus import Member
from shoal.directory import DIRECTORY
from shoal.directory.client import Directory
from shoal.directory.tables import Deployment, KnownNode
from shoal.group import Group
from shoal.installing import Installer
from shoal.jobs import pack, unpack_jobs
from shoal.network import Unreachable
from shoal.node import FIRST_ACCOUNT, Identity, Node
from shoal.replica import Replica
from shoal.replica.service import Service
from shoal.store import Store

if TYPE_CHECKING:
    from shoal.settings import Settings

NODE = "node0"
LOOK_S = 0.001


class HeldReplica(Replica):
    """It sends its messages only while the host lets it."""

    def __init__(self, group: str, app: str, host: "Host") -> None:
        super().__init__(group, app, host.node, host.settings, host)
        self._home = self.home = replace(self._home, sending=host.sending)

    @property
    def service(self) -> Service:
        assert self._service, self._problem
        return self._service

    async def exchange(self, session: bytes, jobs: bytes) -> bytes:
        """A sender reckons deadlines by the clock that it last saw, which may have been moved."""
        settings, given = self._settings, unpack_jobs(jobs)
        for job in given.values():
            allowed_s = settings.message_seconds if job.kind == "mail" else settings.request_seconds
            job.deadline = time.time() + allowed_s
        return await super().exchange(session, pack(given))


class Host:
    def __init__(self, folder: Path, settings: "Settings") -> None:
        self.node, self.settings = Node(NODE, folder, "", 0), settings
        self.sending = asyncio.Event()
        self.directory = Directory(self, [NODE], NODE, settings)
        self.replicas: dict[str, HeldReplica] = {}
        self.groups: dict[str, Group] = {}  # of the apps
        Identity(NODE, [NODE], secrets.token_bytes(32), secrets.token_bytes(32)).write(folder)

    async def open(self) -> None:
        self._found(DIRECTORY, "the directory")
        await self.directory.run("call", "enrol", node=KnownNode(NODE), founders=[NODE])

    async def close(self) -> None:
        await asyncio.gather(*(replica.close() for replica in self.replicas.values()))

    async def reserve(self, name: str, bundle: bytes) -> Deployment:
        """Make an app's group, which is empty until it is installed."""
        reserved = await self.directory.run(
            "call",
            "reserve",
            caller=FIRST_ACCOUNT,
            id=secrets.token_hex(8),
            name=name,
            bundle=await self.directory.put_bundle(bundle, FIRST_ACCOUNT),
            access="anyone",
            organization=None,
            metadata={},
            alive=[NODE],
            replicas=1,
            max_apps=self.settings.max_apps,
        )
        app = msgspec.convert(reserved, Deployment)
        self._found(app.id, name)
        self.groups[app.id] = Group(self, app.id, [NODE], NODE, self.settings)
        return app

    async def install(self, app: Deployment, args: dict[str, Any]) -> list[str]:
        """Returns the warnings."""
        installer = Installer(self.directory, lambda each: self.groups[each.id], self.settings)
        try:
            return await installer.install(app, args)
        except Exception:
            del self.groups[app.id]
            raise

    async def upgrade(self, group: Group, bundle: bytes, drop: list[str]) -> list[str]:
        """Returns the warnings, once the app's new receivers are subscribed."""
        args = {"bundle": await self.directory.put_bundle(bundle, FIRST_ACCOUNT), "drop": drop}
        chain, wait_s = Chain(FIRST_ACCOUNT), self.settings.upgrade_seconds
        _, done = await group.run("call", "__upgrade", args, chain=chain, wait_s=wait_s)
        await group.run("strong", "__told", wait_s=self.settings.deploy_seconds)
        return list(done["warnings"])

    async def settle(self) -> float:
        """Let all apps do all that is due. Returns when one next has something to do."""
        services = [self.replicas[id].service for id in self.groups]
        self.sending.set()
        try:
            while True:
                before = [service.log.raft.last_index for service in services]
                dues = [await service.look_at_clock() for service in services]
                after = [service.log.applied for service in services]
                sent = not any(any(service.reader.outbox.apps()) for service in services)
                if before == after and sent and (due := min(dues, default=inf)) > time.time():
                    return due
                await asyncio.sleep(LOOK_S)
        finally:
            self.sending.clear()

    def _found(self, group: str, app: str) -> None:
        with closing(Store(self.node.group_folder(group), self.settings)) as store:
            store.found([Member(store.id, NODE, voter=True)])
        self.replicas[group] = HeldReplica(group, app, self)

    # As a network

    def ask(self, group: str, node: str, method: str, *args: Any) -> asyncio.Future[Any]:
        return asyncio.create_task(getattr(self.replicas[group], method)(*args))

    def ask_coordinator(self, method: str, *args: Any) -> asyncio.Future[Any]:
        raise Unreachable(sent=False)

    def forget(self, group: str, nodes: Iterable[str]) -> None:
        pass
