"""Runs a group through random faults, and then requires it to recover. A seed replays a run."""

import argparse
import heapq
from collections import Counter
from itertools import count
from random import Random

from shoal.consensus import Member, Timing, nominee
from shoal.consensus.messages import Handover
from tests.consensus.checker import Checker, is_majority, require
from tests.consensus.machine import CRASH_POINTS, Disk, Machine

NODES = "abcde"
FAULTS_S = 12.0
RECOVERY_S = 20.0
TICK_S = 0.05


class Simulation:
    def __init__(self, seed, trace=False):
        self.rng = rng = Random(seed)
        self.trace = trace
        self.now = 0.0
        self._events = []
        self._order = count()

        # Each seed draws its own weather, since some bugs need a calm network and some a wild one.
        self.loss = rng.choice([0, 0.02, 0.2])
        self.repeats = rng.choice([0, 0.02, 0.2])
        self.latency_s = rng.choice([0.01, 0.01, 0.15])
        self.lateness = rng.choice([0, 0.02, 0.2])
        self.fault_gap_s = rng.choice([0.15, 0.4, 1.0])
        self.client_gap_s = rng.choice([0.02, 0.1, 0.4])
        faults = [self.crash, self.crash_in_write, self.pause, self.isolate, self.split]
        faults += [self.compact, self.hand_over, self.move, self.wipe, self.cut_power]
        faults += [self.jump_clocks]
        self.faults = rng.choices(faults, weights=[3, 3, 3, 4, 3, 3, 2, 2, 2, 1, 3], k=8)
        timing = Timing(
            window=rng.choice([1, 2, 4]),
            max_append_bytes=rng.choice([1, 60, 1 << 20]),
            chunk_bytes=rng.choice([8, 1 << 20]),
            max_apply_entries=rng.choice([1, 2_000]),
        )

        self.wanted = self._draw_nodes()
        founders = [Member(f"{node}0", node, voter=True) for node in self.wanted]
        self.checker = Checker(founders)
        self.counts, self.struck = self.checker.counts, Counter()
        self.machines = {}
        for node in NODES:
            disk = Disk(f"{node}0", founders if node in self.wanted else [])
            self.machines[node] = Machine(node, disk, timing, rng, self.checker, self._send)
        self._paused = {}  # by node, what waits for it to wake
        self._lag_s = dict.fromkeys(NODES, 0.0)  # how far each node's clock is behind
        self._cuts = []  # sets of (from, to) that are blocked
        self._calm = False
        self._heirs = set()  # each a store that was told to take over, and the term for that

    def run(self):
        for node in NODES:
            self._start(node)
            self._repeat(TICK_S, self._on, node, self._housekeep)
        for _ in range(self.rng.choice([0, 2, 2])):
            self._repeat(0.1, self._coordinate, {})
        self._repeat(self.client_gap_s, self._use)
        self._repeat(self.fault_gap_s, self._inject)
        self._run_until(FAULTS_S)
        self._recover()
        self.counts["handovers"] += len(self._heirs & self.checker.reigns)
        return self.counts

    # Time and the network.

    def _after(self, delay_s, action, *args):
        heapq.heappush(self._events, (self.now + delay_s, next(self._order), action, args))

    def _repeat(self, gap_s, action, *args):
        self._after(gap_s * self.rng.uniform(0.5, 1.5), self._repeat, gap_s, action, *args)
        action(*args)

    def _run_until(self, end):
        while self._events[0][0] < end:
            self.now, _, action, args = heapq.heappop(self._events)
            action(*args)

    def _log(self, *words):
        if self.trace:
            print(f"{self.now:8.4f}", *words)

    def _chance(self, probability):
        return not self._calm and self.rng.random() < probability

    def _delay_s(self):
        usual_s = 0.01 if self._calm else self.latency_s
        return self.rng.uniform(0, 2.5 if self._chance(self.lateness) else usual_s)

    def _send(self, packet):
        message = packet.message
        if isinstance(message, Handover):
            self._heirs.add((message.to_id, message.term + 1))
        lost = self._chance(self.loss) or any((message.sender, message.to) in c for c in self._cuts)
        self._log("lose" if lost else "send", message)
        if not lost:
            for _ in range(1 + self._chance(self.repeats)):
                self._after(self._delay_s(), self._on, message.to, self._deliver, packet)

    def _deliver(self, machine, packet):
        self._log("take", packet.message)
        machine.receive(packet)

    # The hosts.

    def _start(self, node):
        machine = self.machines[node]
        if machine.raft is None:
            self._log("start", node, machine.disk.durable.id)
            machine.start(self.now - self._lag_s[node])
            machine.raft.want(self.wanted)

    def _on(self, node, action, *args):
        """Have a node's process do something, if it is alive, and once it is awake."""
        machine = self.machines[node]
        if node in self._paused:
            self._paused[node].append((action, args))
        elif machine.raft:
            machine.tick(self.now - self._lag_s[node])
            action(machine, *args)
            # Sometimes several calls come before one drain.
            if machine.raft and not self._chance(0.2):
                machine.drain()
            if machine.raft is None:
                self._log("die in a write", node)
                self._after(self._outage_s(), self._start, node)

    def _housekeep(self, machine):
        if machine.making and not self._chance(0.7):
            machine.finish_snapshot()
        if machine.raft.unannounced:
            machine.raft.announce()

    def _coordinate(self, reports):
        """One coordinator's look at the group. It keeps the last report of a silent replica."""
        for node, machine in self.machines.items():
            if machine.raft and node not in self._paused and not self._chance(self.loss):
                reports[node] = machine.raft.report()
            elif self.rng.random() < 0.2:
                reports.pop(node, None)
        load = {node: self.rng.randrange(3) for node in NODES}
        if (chosen := nominee(list(reports.values()), load)) and not self._chance(self.loss):
            self._log("nominate", chosen.node, "in term", chosen.term)
            self._after(self._delay_s(), self._on, chosen.node, self._nominate, chosen.term)

    def _nominate(self, machine, term):
        machine.raft.nominate(term)

    def _use(self):
        for node, machine in self.machines.items():
            if machine.leads and not self._calm:
                self._on(node, self._call_or_read)

    def _call_or_read(self, machine):
        if machine.leads and not (machine.raft.transferring and self.rng.random() < 0.9):
            if self.rng.random() < 0.5:
                machine.call(*(self.rng.randbytes(4) for _ in range(self.rng.randint(1, 3))))
            else:
                machine.read()

    # Faults. Each takes the node that it strikes.

    def _inject(self):
        if not self._calm:
            leaders = [node for node, machine in self.machines.items() if machine.leads]
            node = self.rng.choice(leaders if leaders and self._chance(0.5) else NODES)
            fault = self.rng.choice(self.faults)
            self._log(fault.__name__, node)
            self.struck[fault.__name__] += 1
            fault(node)

    def _outage_s(self):
        return self.rng.uniform(0, self.rng.choice([0.1, 1.5, 3]))

    def _draw_nodes(self):
        return self.rng.sample(NODES, self.rng.choice([1, 2, 3, 3, 3, 3, 4, 5, 5]))

    def crash(self, node):
        self.machines[node].crash()
        self._after(self._outage_s(), self._start, node)

    def crash_in_write(self, node):
        self.machines[node].crash_point = self.rng.choice(CRASH_POINTS)

    def cut_power(self, _):
        for node in NODES:
            self.crash(node)

    def pause(self, node):
        if node not in self._paused:
            self._paused[node] = []
            pause_s = self._outage_s()
            # A suspended machine's clock stands still with it.
            self._after(pause_s, self._wake, node, self.rng.choice([0, pause_s]))

    def _wake(self, node, lag_s):
        self._log("wake", node)
        self._lag_s[node] += lag_s
        waiting = self._paused.pop(node)
        self.rng.shuffle(waiting)
        for action, args in waiting:
            self._on(node, action, *args)

    def jump_clocks(self, _):
        """Every timer runs out at once, so that elections collide."""
        for node in NODES:
            self._lag_s[node] -= self.rng.uniform(0.5, 2)

    def isolate(self, node):
        self._cut({node})

    def split(self, node):
        self._cut({node, self.rng.choice(NODES)})

    def _cut(self, side):
        outward = {(inner, outer) for inner in side for outer in NODES if outer not in side}
        inward = {(outer, inner) for inner, outer in outward}
        cut = self.rng.choice([outward, inward, outward | inward, outward | inward])
        self._cuts.append(cut)
        self._after(self._outage_s(), self._cuts.remove, cut)

    def compact(self, _):
        for node in NODES:
            self._on(node, self._compact)

    def _compact(self, machine):
        machine.drain()
        if machine.raft:
            index, keep_from = machine.disk.durable.applied, machine.raft.keep_from
            # A host that is short of room cuts the log regardless.
            if keep_from is not None and self._chance(0.7):
                index = min(index, keep_from)
            machine.compact(index)

    def hand_over(self, node):
        self._on(node, lambda machine: machine.raft.transfer(self.rng.choice(NODES)))

    def move(self, _):
        self.wanted = self._draw_nodes()
        self._log("want", self.wanted)
        for node in NODES:
            self._after(self._delay_s(), self._on, node, lambda m: m.raft.want(self.wanted))

    def wipe(self, node):
        if self._has_majority(without=node):
            self.counts["lost disks"] += 1
            self.machines[node].replace_disk(Disk(f"{node}{self.counts['lost disks']}", []))
            self.crash(node)

    def _has_majority(self, without=None):
        """Whether the remaining disks are a majority of every member list that may be in force."""
        machines = [machine for node, machine in self.machines.items() if node != without]
        stores = [machine.disk.durable.id for machine in machines]
        return all(is_majority(stores, members) for members in self.checker.possible_members())

    # Progress.

    def _recover(self):
        self._log("calm")
        self._calm = True
        for machine in self.machines.values():
            machine.crash_point = None
        work = []
        while not self._has_recovered(work):
            if self.now > FAULTS_S + RECOVERY_S:
                # A leader can promote a store, or remove another, just as that disk is lost.
                require(not self._has_majority(), "the group did not recover once faults stopped")
                self.counts["runs that lost a majority of disks"] += 1
                return
            for node, machine in self.machines.items():
                if machine.leads and not self._has_served(work):
                    self._on(node, self._try_out, work)
            self._run_until(self.now + 0.25)

    def _try_out(self, machine, work):
        if machine.leads:
            work.append((machine.call(b"calm"), machine.read()))

    def _has_served(self, work):
        return any(call.answered and read.served for call, read in work)

    def _has_recovered(self, work):
        """Whether it serves again, from exactly the wanted nodes, and all hold the same state."""
        disks = {node: self.machines[node].disk for node in self.wanted}
        members = {Member(disk.durable.id, node, voter=True) for node, disk in disks.items()}
        return (
            self._has_served(work)
            and set(self.checker.members) == members
            and all(disk.state == self.checker.states[-1] for disk in disks.values())
        )


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--seed", type=int, metavar="N", help="replay one run, with its trace")
    which.add_argument("--seeds", type=_seed_range, metavar="A:B", help="run A up to B - 1")
    options = parser.parse_args(arguments)
    seeds = [options.seed] if options.seeds is None else options.seeds
    totals, struck = Counter(), Counter()
    for seed in seeds:
        try:
            simulation = Simulation(seed, trace=options.seeds is None)
            totals += simulation.run()
            struck += simulation.struck
        except Exception as error:
            error.add_note(f"Replay it: python -m tests.consensus.simulator --seed {seed}")
            raise
    print(f"{len(seeds):,} passed: {_listed(totals)}.")
    print(f"{struck.total():,} faults were tried: {_listed(struck)}.")


def _listed(counts):
    return ", ".join(f"{count:,} {what}" for what, count in counts.most_common())


def _seed_range(text):
    first, end = text.split(":")
    return range(int(first), int(end))


if __name__ == "__main__":
    main()
