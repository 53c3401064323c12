"""Faults for a cluster in this process. It has no Ray, and finds mistakes of logic far sooner."""

import asyncio
import logging
import random
import shutil
import sqlite3
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest import mock

from shoal.launch.folder import open_nodes
from shoal.store import Store
from tests.chaos import stores
from tests.chaos.ground import SETTINGS, Ground
from tests.harness import LightCluster


@contextmanager
def in_process(folder, nodes=4):
    handler = logging.FileHandler(folder / "shoal.log")
    handler.setFormatter(logging.Formatter("%(asctime)s %(name)s %(message)s"))
    logging.root.addHandler(handler)
    try:
        env = SETTINGS | {"SHOAL_IDLE_SECONDS": "0.6"}  # waking costs little here
        with LightCluster(folder / "data", env=env, nodes=nodes) as cluster:
            yield InProcess(cluster)
    finally:
        logging.root.removeHandler(handler)
        handler.close()


class InProcess(Ground):
    FAULTS = (*Ground.FAULTS, "slow_network")
    NAP_S = 2

    def __init__(self, cluster):
        self._box = box = cluster.box
        super().__init__(cluster, {name: node.url for name, node in box.nodes.items()})
        self._cuts, self._latency_s = Counter(), 0
        box.travel = self._travel

    def folder(self, node):
        return self._box.nodes[node].folder

    def copy_store(self, node, group, target):
        stores.copy(self.folder(node) / "groups" / group / "store.db", target)

    def keep_logs(self, folder):
        """They are there already."""

    async def _travel(self, source, target):
        """As with TCP, what a cut holds up arrives once it has healed."""
        head = self.nodes[0]  # where the coordinator is
        if self._latency_s:
            await asyncio.sleep(random.uniform(0, self._latency_s))
        while self._cuts[source or head, target or head]:
            await asyncio.sleep(random.uniform(0.05, 0.3))

    @contextmanager
    def cut(self, links):
        self._cuts.update(links)
        yield
        self._cuts.subtract(links)

    @contextmanager
    def slow_network(self, target):
        self._latency_s = target.rng.choice([0.02, 0.1])
        yield
        self._latency_s = 0

    @contextmanager
    def kill_replica(self, target, then=lambda: None):
        found = (target.group, target.node) in self._box.replicas
        self._box.kill_replica(target.group, target.node, then)
        yield found

    @contextmanager
    def pause_replica(self, target):
        with ExitStack() as pausing:
            try:
                pausing.enter_context(self._box.paused(target.group, target.node))
                found = True
            except KeyError:  # the app sleeps
                found = False
            yield found

    @contextmanager
    def kill_gateway(self, target):
        self._box.stop_gateway(target.node)
        self._box.start_node(target.node)
        yield

    @contextmanager
    def kill_coordinator(self, _):
        self._box.stop_coordinator()
        yield
        self._box.restart_coordinator()

    @contextmanager
    def crash(self, target):
        self._box.stop_node(target.node)
        yield
        self._box.start_node(target.node)

    @contextmanager
    def wipe(self, target):
        box = self._box
        with self.crash(target):
            shutil.rmtree(self.folder(target.node))
            yield
            open_nodes(box.data, box.port, None, box.settings)

    @contextmanager
    def cut_power(self, _):
        self._box.stop()
        yield
        self._box.restart_coordinator()
        for node in self.nodes:
            self._box.start_node(node)

    @contextmanager
    def fill_disk(self, target):
        """Only a likeness: no transaction on that node commits."""
        transaction, folder = Store._transaction, self.folder(target.node)

        @contextmanager
        def failing(store, **options):
            with transaction(store, **options) as db:
                yield db
                if store.folder.is_relative_to(folder):
                    raise sqlite3.OperationalError("database or disk is full")

        with mock.patch.object(Store, "_transaction", failing):
            yield
