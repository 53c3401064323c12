"""A whole cluster on one thread of this process, with a plain network in Ray's place."""

import asyncio
import contextlib
import functools
import logging
import os
import pickle
from unittest import mock

from shoal.coordination.coordinator import Coordinator
from shoal.launch import supervisor
from shoal.launch.folder import open_nodes
from shoal.network import Unreachable
from shoal.replica import Replica
from shoal.serve.listener import Listener
from shoal.serve.station import Station
from shoal.settings import Settings
from tests.harness import eventually, free_ports
from tests.processes import Process, loop

# The requests that end with their gateway are no errors.
logging.getLogger("uvicorn.error").addFilter(
    lambda record: not (record.exc_info and record.exc_info[0] is asyncio.CancelledError)
)


def _on_loop(method):
    @functools.wraps(method)
    def run(*args):
        return asyncio.run_coroutine_threadsafe(method(*args), loop()).result(60)

    return run


def _start(work):
    """A task whose error nobody need collect."""
    task = asyncio.ensure_future(work)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task


def _copy(value):
    return pickle.loads(pickle.dumps(value))


class Wire(Process):
    """The network as one process has it. It is the coordinator's hold on the actors too."""

    def __init__(self, box, node=None):
        super().__init__()
        self._box, self._node = box, node
        self.dead = False

    def ask(self, group, node, method, *args):
        return self._send(self._box.replicas.get((group, node)), method, args)

    def ask_coordinator(self, method, *args):
        return self._send(self._box.coordinator, method, args)

    def forget(self, group, nodes):
        pass

    async def start(self, group, app, node):
        if (group, node.name) not in self._box.replicas and node.name in self._box.gateways:
            wire = Wire(self._box, node.name)
            wire.actor = wire.run(Replica, group, app, node, self._box.settings, wire)
            self._box.replicas[group, node.name] = wire

    async def stop(self, group, node):
        if wire := self._box.replicas.pop((group, node), None):
            await wire.close_actor()

    async def close_actor(self):
        self.dead = True
        self.resume()
        await self.actor.close()
        await self.end()

    async def running(self):
        return set(self._box.replicas)

    def _send(self, callee, method, args):
        async def send():
            if self.dead or not callee or self._is_cut(callee):
                raise Unreachable(sent=False)
            sent = _copy(args)
            await self._box.travel(self._node, callee._node)
            if callee.dead:
                raise Unreachable(sent=True)
            work = callee.run(_start, getattr(callee.actor, method)(*sent))
            await asyncio.wait([work])
            await self._box.travel(callee._node, self._node)
            if callee.dead or self._is_cut(callee):
                raise Unreachable(sent=True)
            return _copy(work.result())

        # As with Ray, a caller that gives up, or dies, doesn't stop the callee.
        return asyncio.shield(Process().run(_start, send()))

    def _is_cut(self, callee):
        return self._node != callee._node and bool({self._node, callee._node} & self._box.cut_off)


class Box:
    def __init__(self, data, count, env):
        with mock.patch.dict(os.environ, env):
            self.settings = Settings()
        self.data, self.port = data, free_ports(count + 1)
        data.mkdir(parents=True, exist_ok=True)
        self.nodes = {n.name: n for n in open_nodes(data, self.port, count, self.settings)}
        self.coordinator, self.replicas, self.gateways = None, {}, {}
        self.cut_off = set()  # nodes that reach no other
        self.free_memory_percent = 100

    async def travel(self, source, target):
        """A test may put delays here. The coordinator's node is None."""

    def start(self, paths):
        self.restart_coordinator()
        for name in self.nodes:
            self.start_node(name)
        stations = [gateway.station for gateway in self.gateways.values()]
        eventually(lambda: all(station.key_generation is not None for station in stations))
        nodes = list(self.nodes.values())
        key = nodes[0].identity().first_key(stations[0].key_generation)
        supervisor._deploy(nodes[0], key, supervisor._named(list(paths)))
        supervisor._write_credentials(self.data, nodes, key)

    def stop(self):
        self.stop_coordinator()
        for name in list(self.gateways):
            self.stop_node(name)

    @_on_loop
    async def stop_coordinator(self):
        if wire := self.coordinator:
            self.coordinator = None
            await wire.close_actor()

    def restart_coordinator(self):
        self.stop_coordinator()
        self._start_coordinator()

    @_on_loop
    async def _start_coordinator(self):
        self.coordinator = wire = Wire(self)
        wire.actor = wire.run(Coordinator, wire, wire, self.settings)

    @_on_loop
    async def start_node(self, name):
        wire = Wire(self, name)
        node = self.nodes[name]
        station = wire.run(Station, node, self.settings, wire, lambda: self.free_memory_percent)
        self.gateways[name] = wire.run(Listener, station)

    @_on_loop
    async def stop_gateway(self, name):
        await self._stop_gateway(name)

    async def _stop_gateway(self, name):
        gateway = self.gateways.pop(name)
        gateway.station.network.dead = True
        for server in getattr(gateway, "servers", ()):
            server.close()
        for connection in list(gateway.server_state.connections):
            connection.transport.abort()
        await gateway.station.network.end()

    @_on_loop
    async def stop_node(self, name):
        """Its gateway and its replicas."""
        await self._stop_gateway(name)
        for group, node in list(self.replicas):
            if node == name:
                await Wire(self).stop(group, node)

    @_on_loop
    async def run(self, work):
        """The result of a coroutine of one of the cluster's parts."""
        return await work

    @_on_loop
    async def kill_replica(self, group, node, then=lambda: None):
        """The coordinator starts it again, but not before `then`. `group` is the app's id."""
        gateway = self.gateways.pop(node)
        await Wire(self).stop(group, node)
        then()
        self.gateways[node] = gateway

    @contextlib.contextmanager
    def paused(self, group, *nodes):
        """These replicas take no step, and what is sent to them waits."""
        wires = [self.replicas[group, node] for node in nodes]
        self._each(Wire.pause, wires)
        try:
            yield
        finally:
            self._each(Wire.resume, wires)

    @_on_loop
    async def _each(self, act, wires):
        for wire in wires:
            act(wire)
