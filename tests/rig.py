"""Replicas in one process, with real stores and sandboxes, on a network that a test controls."""

import asyncio
import functools
import time

from shoal import chunks, values
from shoal.chains import Chain
from shoal.consensus import Member
from shoal.directory import DIRECTORY
from shoal.group import Group
from shoal.jobs import Call, Job
from shoal.network import Unreachable
from shoal.node import Identity, Node
from shoal.replica import Replica
from shoal.settings import Settings
from shoal.store import Reader
from tests.harness import APPS, zipped

GROUP = "group"


def in_loop(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return run


async def until(probe, timeout_s=30):
    async with asyncio.timeout(timeout_s):
        while not (result := await probe()):
            await asyncio.sleep(0.02)
    return result


class Wire:
    """The network as one sender has it."""

    def __init__(self, rig, sender):
        self._rig, self._sender = rig, sender

    def ask(self, group, node, method, *args):
        return asyncio.ensure_future(self._ask(node, method, args))

    def forget(self, group, nodes):
        pass

    async def _ask(self, node, method, args):
        rig = self._rig
        if node not in rig.replicas or (self._sender, node) in rig.cut:
            raise Unreachable(sent=False)
        answer = await getattr(rig.replicas[node], method)(*args)
        if (node, self._sender) in rig.cut:
            raise Unreachable(sent=True)
        return answer


class Rig:
    def __init__(self, folder, source="ledger.py", count=3, **settings):
        """With no source, it is the directory."""
        self.id = GROUP if source else DIRECTORY
        self.settings = Settings(**settings)
        self.names = [f"node{k}" for k in range(count)]
        self.nodes = {name: Node(name, folder / name, "", 0) for name in self.names}
        self.replicas = {}
        self.cut = set()  # (from, to)
        self._source = (APPS / source).read_text() if source.endswith(".py") else source

    async def __aenter__(self):
        for name, node in self.nodes.items():
            Identity(name, self.names, b"secret", bytes(32)).write(node.folder)
            self.start(name)
        members = [Member((await r.report(None)).id, n, True) for n, r in self.replicas.items()]
        for replica in self.replicas.values():
            await replica.found(members)
        self.group = self.gateway()
        await self.replicas["node0"].report(None)
        await self.replicas["node0"].nominate(0)
        if self.id == DIRECTORY:
            return self
        for number, data in enumerate(chunks.split(zipped(self._source))):
            await self.group.run("call", "__stage", {"number": number, "data": data}, wait_s=30)
        await self.group.run("call", "__init", wait_s=30)
        return self

    async def __aexit__(self, *_):
        for name in list(self.replicas):
            await self.stop(name)

    def gateway(self, *nodes):
        return Group(Wire(self, "gateway"), self.id, list(nodes or self.names), None, self.settings)

    def start(self, name):
        node = self.nodes[name]
        self.replicas[name] = Replica(self.id, "app", node, self.settings, Wire(self, name))

    async def stop(self, name):
        await self.replicas.pop(name).close()

    def folder(self, name):
        return self.nodes[name].group_folder(self.id)

    def isolate(self, name):
        """Cut a replica off from the others. Gateways still reach it."""
        for other in self.names:
            self.cut |= {(name, other), (other, name)}

    async def leader(self, besides=None):
        async def probe():
            statuses = {n: await r.status() for n, r in self.replicas.items() if n != besides}
            return next((n for n, status in statuses.items() if status["role"] == "leader"), None)

        return await until(probe)

    async def follower(self):
        leader = await self.leader()
        return next(name for name in self.replicas if name != leader)

    async def settle(self):
        """Wait until all that run are voters, with the same entries applied."""

        async def probe():
            reports = [await replica.report(None) for replica in self.replicas.values()]
            statuses = [await replica.status() for replica in self.replicas.values()]
            roles = sorted(status["role"] for status in statuses)
            return (
                all(reports)
                and roles == ["follower"] * (len(roles) - 1) + ["leader"]
                and len({s["appliedIndex"] for s in statuses} | {r.last_index for r in reports})
                == 1
            )

        await until(probe)

    async def make_leader(self, name):
        """Cut off each other leader in turn, until this replica wins."""
        while (leader := await self.leader()) != name:
            await self.settle()
            self.isolate(leader)
            while await self._nominate(name, leader):
                await asyncio.sleep(0.02)
            self.cut.clear()
            await self.settle()

    async def _nominate(self, name, deposed):
        report = await self.replicas[name].report(None)
        await self.replicas[name].nominate(report.term)
        return report.leader in (None, deposed)

    def job(self, kind, method, args=None, key=None, **fields):
        text = values.encode(args or {})
        digest = values.digest(values.encode([method, args]))
        return Job(
            kind, [Call(method, text, key, digest)], Chain("caller"), digest=digest, **fields
        )

    async def send(self, job, via=None, wait_s=20):
        return values.decode(await (via or self.group).send(job, time.monotonic() + wait_s))

    async def call(self, method, /, **args):
        return (await self.send(self.job("call", method, args)))["result"]

    async def view(self, method, /, **args):
        return (await self.send(self.job("strong", method, args)))["result"]

    def contents(self, name):
        """A replica's state and ring."""
        reader = Reader(self.folder(name), self.settings)
        with reader.frozen():
            state = {s: reader.scan(s, "", None, n + 1, False) for s, n, _ in reader.sizes()}
            contents = (state, sorted(reader.sizes()), reader.events(-1))
        reader.close()
        return contents
