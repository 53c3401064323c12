"""One run: rounds of faults under the clients' feet, each followed by recovery, then the checks."""

import contextlib
import itertools
import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

from tests.chaos import checks, stores
from tests.chaos.clients import APPS, BUSY, READERS, SLEEPER, Clients
from tests.chaos.ground import Target
from tests.chaos.journal import Attempt, Frame, Journal
from tests.chaos.operations import BEAT_S, Operator
from tests.harness import eventually

# These tell a cluster that is stuck from one on a slow machine. They are no targets.
PROGRESS_S = 60
RECOVERY_S = 240


class Run:
    def __init__(self, ground, folder, seed, *, faults=None, lengths_s=None, nap_s=8):
        self.ground, self.folder, self.seed = ground, folder, seed
        self._faults, self._lengths_s = faults or ground.FAULTS, lengths_s or ground.LENGTHS_S
        self.journal = Journal(folder)
        self._operator = Operator(ground, self.journal)
        self._clients = Clients(ground, self.journal, seed, nap_s)
        self.struck, self.counts = Counter(), Counter()

    def go(self, seconds, least_rounds=1):
        try:
            self._operator.deploy()
            with self._clients:
                status = self._recover()
                end = self.journal.now() + seconds
                for number, names in enumerate(self._plan()):
                    if number >= least_rounds and self.journal.now() > end:
                        break
                    status = self._round(Random(f"{self.seed} {number}"), names, status)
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

    def _round(self, rng, names, status):
        ground, journal = self.ground, self.journal
        length_s = rng.choice(self._lengths_s) * rng.uniform(0.8, 1)
        act, act_first = rng.choice([*Operator.ACTS, None]), rng.random() < 0.5
        spared = ground.nodes
        with contextlib.ExitStack() as harming:

            def operate():
                group, target = self._aim(rng, status, ground.nodes, apps_only=act != "hand_over")
                getattr(self._operator, act)(target, group)
                time.sleep(rng.uniform(0, 0.5))

            if act and act_first:
                operate()
            for name in names:
                _, target = self._aim(rng, status, spared)
                spared = [node for node in spared if node != target.node]
                journal.note(f"{name}: {target.node}, {target.app}, with {target.other}")
                if harming.enter_context(getattr(ground, name)(target)) is not False:
                    self.struck[name] += 1
                time.sleep(rng.uniform(0, 0.5))
            began = journal.now()
            if act and not act_first:
                operate()
            if len(names) == 1 and names[0] not in ground.TOTAL:
                self._until(lambda: self._stalled(began, [spared]), "a majority", PROGRESS_S)
            time.sleep(max(0, began + length_s - journal.now()))
            journal.note("heal")
        status = self._recover()
        if set(names) & set(ground.DESTRUCTIVE):  # a sleeping app has yet to notice
            status = self._recover(awake=True)
        return status

    def _aim(self, rng, status, nodes, *, apps_only=False):
        """A replica on one of `nodes`, and more often than not a leader."""
        group = rng.choice(self._groups(status)[apps_only:])
        holders = [replica["node"] for replica in group["replicas"] if replica["node"] in nodes]
        node, prefers_leader = rng.choice(holders), rng.random() < 0.5
        node = group["leader"] if prefers_leader and group["leader"] in nodes else node
        other = rng.choice(self.ground.others(node))
        return group, Target(node, group["app"], group["id"], other, rng)

    def _groups(self, status):
        return [status["directory"], *(app for app in status["apps"] if app["app"] in APPS)]

    # Progress

    def _until(self, lack, who, patience_s=RECOVERY_S):
        """Wait until `lack()` names nothing."""
        began, noted_s = time.monotonic(), 0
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
        return [
            f"no call to {app} succeeds through {' or '.join(nodes)}"
            for app, nodes in itertools.product(BUSY, node_sets)
            if all(written.get((app, node), 0) < since for node in nodes)
        ]

    def _recover(self, *, awake=False):
        began, status = self.journal.now(), None

        def unwell():
            nonlocal status
            if awake:
                self._wake()
            try:
                status = self.ground.status()
            except AssertionError as error:
                return str(error)
            for node in (node["node"] for node in status["nodes"] if node["drained"]):
                self._operator.undrain(node)
                return f"{node} is drained"
            return self._unwell(status, awake)

        self._until(lambda: self._stalled(began, [[n] for n in self.ground.nodes]), "a node")
        self._until(lambda: self._clients.outstanding(due_by=began)[:9], "a message or a timer")
        self._until(unwell, "the cluster")
        asleep = any(group.get("asleep") for group in self._groups(status))
        self.counts["rounds that ended with an app asleep"] += asleep
        self.journal.note(f"whole{', and the sleeper sleeps' * asleep}")
        return status

    def _unwell(self, status, awake):
        fit = {node["node"] for node in status["nodes"] if node["alive"] and not node["lost"]}
        problems = [f"{node} is down" for node in self.ground.nodes if node not in fit]
        problems += ["there is no coordinator"] * (not status["coordinator"]["pid"])
        problems += ["an app is missing"] * (len(self._groups(status)) <= len(APPS))
        for group in self._groups(status):
            roles = {replica["node"]: replica["role"] for replica in group["replicas"]}
            size = min(3, len(self.ground.nodes)) if group["app"] in APPS else len(status["nodes"])
            voting = group["leader"] and {*roles.values()} <= {"leader", "follower"}
            resting = group.get("asleep") and not awake
            if not (len(roles) == size and group.get("settled", True) and (voting or resting)):
                problems.append(f"{group['app']} has not settled: {roles}")
        return problems

    def _wake(self):
        view = {"method": "read"}
        eventually(
            lambda: self.ground.ask(self.ground.nodes[0], "POST", f"/apps/{SLEEPER}/views", view)
        )

    # The end

    def _wind_down(self):
        self.journal.note("the callers stop")
        self._clients.stop_calling()
        self._until(lambda: self._clients.outstanding()[:9], "a message or a timer")
        endings = {}
        for name in [group["app"] for group in self._groups(self.ground.status())]:
            self._until(lambda name=name: self._copy_stores(name), "a replica")
            first, *others = sorted((self.folder / "stores").glob(f"{name}.*.db"))
            assert others, f"{name} has one store"
            self.counts["rows compared between replicas"] += stores.compare(first, *others)
            if name in APPS:
                endings[name] = stores.ending(first, BEAT_S * (name in BUSY))
        read = self._clients.read_up_to
        readers = list(itertools.product(APPS, range(READERS)))
        self._until(lambda: [r for r in readers if read[r] < endings[r[0]].events], "a stream")
        return endings

    def _copy_stores(self, name):
        """Copy a group's stores at a moment when all are level, and no app has mail to send."""
        self._wake()
        status = self.ground.status()
        if problems := self._unwell(status, awake=True):
            return problems
        groups = {group["app"]: group for group in self._groups(status)}
        if busy := [app for app in APPS if any(r["outbox"] for r in groups[app]["replicas"])]:
            return f"{busy} have messages to send"
        (folder := self.folder / "stores").mkdir(exist_ok=True)
        for old in folder.glob(f"{name}.*"):
            old.unlink()
        copies = {r["node"]: folder / f"{name}.{r['node']}.db" for r in groups[name]["replicas"]}
        with ThreadPoolExecutor() as pool:
            id = groups[name]["id"]
            list(pool.map(lambda node: self.ground.copy_store(node, id, copies[node]), copies))
        applied = {node: stores.applied(path) for node, path in copies.items()}
        return len({*applied.values()}) > 1 and f"{name} is not level: {applied}"

    def _check(self, endings):
        def frames(app):  # a schedule goes on after the stores were copied
            return (f for f in self.journal.read(app, Frame) if f.serial <= endings[app].events)

        self.counts += checks.check(lambda app: self.journal.read(app, Attempt), frames, endings)
        self.counts += self._operator.done
