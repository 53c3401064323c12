"""One run: rounds of faults under the clients' feet, each followed by recovery, then the checks."""

import contextlib
import itertools
import json
import shutil
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from random import Random

import httpx

from tests.chaos import checks, stores
from tests.chaos.clients import APPS, BUSY, READERS, Clients
from tests.chaos.ground import Target
from tests.chaos.journal import Attempt, Frame, Journal
from tests.chaos.operations import BEAT_S, Operator

# These tell a cluster that is stuck from one on a slow machine. They are no targets.
PROGRESS_S = 60
RECOVERY_S = 240


class Run:
    def __init__(self, ground, folder, seed, *, faults=None, lengths_s=None, nap_s=None):
        self.ground, self.folder, self.seed = ground, folder, seed
        self._faults, self._lengths_s = faults or ground.FAULTS, lengths_s or ground.LENGTHS_S
        self.journal = Journal(folder)
        self._operator = Operator(ground, self.journal)
        self._clients = Clients(ground, self.journal, seed, nap_s or ground.NAP_S)
        self._groups = {}  # the latest status of each, by name, with the directory first
        self.struck, self.counts = Counter(), Counter()

    def go(self, seconds, least_rounds=1):
        try:
            self._operator.deploy()
            with self._clients, self._counting_naps():
                self._recover()
                end = self.journal.now() + seconds
                for number, names in enumerate(self._plan()):
                    if number >= least_rounds and self.journal.now() > end:
                        break
                    self._round(Random(f"{self.seed} {number}"), names)
                endings = self._wind_down()
            self._check(endings)
        except BaseException as error:
            self.journal.note(f"FAILED: {error!r:.300}")
            with contextlib.suppress(AssertionError):
                (self.folder / "status.json").write_text(json.dumps(self.ground.status(), indent=1))
            self.ground.keep_logs(self.folder)
            error.add_note(f"Seed {self.seed}. The history and the logs are in {self.folder}")
            raise
        finally:
            self.journal.close()

    def _plan(self):
        """Each kind of fault in turn, in shuffled order, and some with a second on top."""
        rng, ground = Random(self.seed), self.ground
        mild = [f for f in self._faults if f not in (*ground.DESTRUCTIVE, *ground.TOTAL)]
        while True:
            for first in rng.sample(self._faults, len(self._faults)):
                second = rng.choice([name for name in mild if name != first] or [None])
                doubled = second and first not in ground.TOTAL and rng.random() < 0.35
                yield [first, second] if doubled else [first]

    def _round(self, rng, names):
        ground, journal = self.ground, self.journal
        length_s = rng.choice(self._lengths_s) * rng.uniform(0.8, 1)
        act, act_first = rng.choice(Operator.ACTS), rng.random() < 0.5
        aimed = self._aim(Random(rng.random()), ground.nodes, apps_only=act != "hand_over")
        operate = partial(getattr(self._operator, act), *aimed)
        spared = ground.nodes
        with ThreadPoolExecutor(1) as operator, contextlib.ExitStack() as harming:
            if act_first:  # the fault may then strike in the middle of it
                acting = operator.submit(operate)
                time.sleep(rng.uniform(0, 0.7))
            for name in names:
                target, _ = self._aim(rng, spared)
                spared = [node for node in spared if node != target.node]
                journal.note(f"{name}: {target.node}, {target.app}, with {target.other}")
                if harming.enter_context(getattr(ground, name)(target)) is not False:
                    self.struck[name] += 1
                time.sleep(rng.uniform(0, 0.5))
            began = journal.now()
            if not act_first:
                acting = operator.submit(operate)
            if len(names) == 1 and names[0] not in ground.TOTAL:
                self._until(lambda: self._stalled(began, [spared]), "a majority", PROGRESS_S)
            time.sleep(max(0, began + length_s - journal.now()))
            journal.note("heal")
        acting.result()
        self._recover()
        if set(names) & set(ground.DESTRUCTIVE):  # a sleeping app has yet to notice
            for app in APPS:
                self._until(partial(self._unwell, awake=app), "a refill")

    def _aim(self, rng, nodes, *, apps_only=False):
        """A replica on one of `nodes`, and more often than not a leader."""
        group = rng.choice(list(self._groups.values())[apps_only:])
        holders = [replica["node"] for replica in group["replicas"] if replica["node"] in nodes]
        node, prefers_leader = rng.choice(holders), rng.random() < 0.5
        node = group["leader"] if prefers_leader and group["leader"] in nodes else node
        other = rng.choice(self.ground.others(node))
        return Target(node, group["app"], group["id"], other, rng), holders

    # Progress

    def _until(self, lack, who, patience_s=None):
        """Wait until `lack()` names nothing."""
        began, noted_s, patience_s = time.monotonic(), 0, patience_s or RECOVERY_S
        while missing := lack():
            self._clients.raise_errors()
            waited_s = time.monotonic() - began
            assert waited_s < patience_s, f"{who} was stuck for {patience_s} s: {missing}"
            if waited_s > 2 * noted_s + 4:
                self.journal.note(f"  waiting for {who}: {missing}")
                noted_s = waited_s
            time.sleep(0.2)

    def _stalled(self, since, node_sets):
        """Each busy app must take a new call through one node of each set."""
        written = self._clients.written
        stalled = [
            (app, nodes)
            for app, nodes in itertools.product(BUSY, node_sets)
            if all(written.get((app, node), 0) < since for node in nodes)
        ]
        self._clients.in_doubt = [(app, node) for app, nodes in stalled for node in nodes]
        return [f"no call to {app} succeeds through {' or '.join(ns)}" for app, ns in stalled]

    def _recover(self):
        began = self.journal.now()
        self._until(lambda: self._stalled(began, [[n] for n in self.ground.nodes]), "a node")
        self._until(lambda: self._clients.outstanding(due_by=began)[:9], "a message or a timer")
        self._until(self._unwell, "the cluster")
        self.journal.note("whole")

    def _unwell(self, awake=None):
        """What keeps the cluster from being whole, with the app `awake` woken."""
        ground = self.ground
        try:
            if awake in APPS:
                ground.ask(ground.nodes[0], "POST", f"/apps/{awake}/views", {"method": "read"})
            status = ground.status()
        except (AssertionError, httpx.TransportError) as error:
            return [repr(error)]
        fit = {node["node"] for node in status["nodes"] if node["alive"] and not node["lost"]}
        problems = [f"{node} is down" for node in ground.nodes if node not in fit]
        for node in (node["node"] for node in status["nodes"] if node["drained"]):
            self._operator.undrain(node)
            problems.append(f"{node} is drained")
        problems += ["there is no coordinator"] * (not status["coordinator"]["pid"])
        ours = [app for app in status["apps"] if app["app"] in APPS]
        problems += ["an app is missing"] * (len(ours) < len(APPS))
        self._groups = {group["app"]: group for group in [status["directory"], *ours]}
        for name, group in self._groups.items():
            roles = {replica["node"]: replica["role"] for replica in group["replicas"]}
            size = min(3, len(ground.nodes)) if name in APPS else len(ground.nodes)
            voting = group["leader"] and {*roles.values()} <= {"leader", "follower"}
            resting = group.get("asleep") and name != awake
            if not (len(roles) == size and group.get("settled", True) and (voting or resting)):
                problems.append(f"{name} has not settled: {roles}")
        return problems

    @contextlib.contextmanager
    def _counting_naps(self):
        def count():
            asleep = set()
            while not ended.wait(1):
                with contextlib.suppress(AssertionError):
                    now = {app["app"] for app in self.ground.status()["apps"] if app["asleep"]}
                    self.counts["times an app was seen to fall asleep"] += len(now - asleep)
                    asleep = now

        ended = threading.Event()
        (counter := threading.Thread(target=count)).start()
        try:
            yield
        finally:
            ended.set()
            counter.join()

    # The end

    def _wind_down(self):
        self.journal.note("the callers stop")
        self._clients.stop_calling()
        self._until(lambda: self._clients.outstanding()[:9], "a message or a timer")
        self._until(lambda: self._unwell() or self._sending(), "an outbox")
        endings = {}
        for name in list(self._groups):
            self._until(partial(self._copy_stores, name), "a replica")
            first, *others = sorted((self.folder / "stores" / name).glob("*/store.db"))
            assert others, f"{name} has one store"
            self.counts["rows compared between replicas"] += stores.compare(first, *others)
            if name in APPS:
                endings[name] = stores.ending(first, BEAT_S * (name in BUSY))
        read = self._clients.read_up_to
        readers = list(itertools.product(APPS, range(READERS)))
        self._until(lambda: [r for r in readers if read[r] < endings[r[0]].events], "a stream")
        return endings

    def _sending(self):
        """A call that was never answered may have left messages too."""
        return [app for app in APPS if any(r["outbox"] for r in self._groups[app]["replicas"])]

    def _copy_stores(self, name):
        """Copy a group's stores, at a moment when all have applied the same."""
        if problems := self._unwell(awake=name):
            return problems
        shutil.rmtree(folder := self.folder / "stores" / name, ignore_errors=True)
        nodes = [replica["node"] for replica in self._groups[name]["replicas"]]
        copies = {node: folder / node / "store.db" for node in nodes}
        for path in copies.values():
            path.parent.mkdir(parents=True)
        with ThreadPoolExecutor() as pool:
            id = self._groups[name]["id"]
            list(pool.map(lambda node: self.ground.copy_store(node, id, copies[node]), copies))
        applied = {node: stores.applied(path) for node, path in copies.items()}
        return len({*applied.values()}) > 1 and f"{name} is not level: {applied}"

    def _check(self, endings):
        def frames(app):  # a schedule goes on after the stores were copied
            return (f for f in self.journal.read(app, Frame) if f.serial <= endings[app].events)

        self.counts += checks.check(lambda app: self.journal.read(app, Attempt), frames, endings)
        self.counts += self._operator.done
