"""A group that a test drives step by step, under the same checker as the simulator."""

from random import Random

from shoal.consensus import Member, Timing, nominee
from tests.consensus.checker import Checker
from tests.consensus.machine import Disk, Machine

TICK_S = 0.05
# The scripts are written for these. The simulator has the defaults.
TIMES = {"heartbeat_s": 0.15, "silence_s": 0.6, "election_s": 1.0}


class Group:
    """Messages arrive at once, but for those that `loses` picks and those to a paused node."""

    def __init__(self, founders="abc", spare="", **timing):
        members = [Member(f"{node}0", node, voter=True) for node in founders]
        self.now = 0.0
        self.checker = Checker(members)
        self.loses = lambda message: False
        self.paused = set()
        self.in_flight = []
        self.sent = []
        self.machines = {}
        timing = Timing(**TIMES | timing)
        for node in founders + spare:
            disk = Disk(f"{node}0", members if node in founders else [])
            machine = Machine(node, disk, timing, Random(node), self.checker, self._send)
            self.machines[node] = machine
            machine.start(self.now)
        self[founders[0]].raft.nominate(0)
        self.run(0.2)

    def __getitem__(self, node):
        return self.machines[node]

    def _send(self, packet):
        self.sent.append(packet.message)
        if not self.loses(packet.message):
            self.in_flight.append(packet)

    @property
    def awake(self):
        return [m for node, m in self.machines.items() if m.raft and node not in self.paused]

    @property
    def leaders(self):
        return [machine.node for machine in self.awake if machine.leads]

    def isolate(self, node):
        self.loses = lambda message: node in (message.sender, message.to)

    def heal(self):
        self.loses = lambda message: False

    def wipe(self, node):
        self[node].replace_disk(Disk(f"{node}{len(self.checker.disks)}", []))
        self[node].start(self.now)

    def exchange(self):
        """Deliver what is in flight, but not yet the replies. Returns whether there was any."""
        for machine in self.awake:
            machine.drain()
        packets = [p for p in self.in_flight if p.message.to not in self.paused]
        self.in_flight = [p for p in self.in_flight if p.message.to in self.paused]
        for packet in packets:
            if (machine := self[packet.message.to]).raft:
                machine.receive(packet)
                machine.drain()
        return bool(packets)

    def settle(self):
        """Exchange messages until there are none, with no time passing."""
        while self.exchange():
            pass

    def tick(self):
        self.now += TICK_S
        for machine in self.awake:
            machine.tick(self.now)
            if machine.making:
                machine.finish_snapshot()

    def run(self, seconds):
        for _ in range(round(seconds / TICK_S)):
            self.tick()
            self.settle()

    def run_until(self, condition, limit_s=10):
        deadline = self.now + limit_s
        while not condition():
            assert self.now < deadline, "the group did not get there in time"
            self.tick()
            while not condition() and self.exchange():
                pass

    def nominee(self, **load):
        return nominee([machine.raft.report() for machine in self.awake], load)

    def members(self):
        """The committed members: whether each store votes."""
        return {member.id: member.voter for member in self.checker.members}

    def agree(self, nodes):
        return all(self[node].disk.state == self.checker.states[-1] for node in nodes)
