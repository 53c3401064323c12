"""What a leader knows of one other member."""

from dataclasses import dataclass, field
from math import inf

from shoal.consensus.log import Member
from shoal.consensus.messages import Header


@dataclass(slots=True)
class Transfer:
    """A follower's way back through a snapshot. It lasts until the follower has caught up."""

    serial: int
    advanced_at: float
    offset: int = 0
    sent_at: float = -inf


@dataclass(slots=True)
class Peer:
    member: Member
    header: Header
    # The next entry to send. It is a guess, which a rejection corrects.
    next_index: int
    heard_at: float
    # Its stored log agrees with the leader's up to here; -1 until it has said so.
    match: int = -1
    # The last index of each unanswered append with entries.
    in_flight: list[int] = field(default_factory=list)
    sent_at: float = -inf
    sent_commit: int = 0
    sent_round: int = 0
    answered_round: int = 0
    # Rejections up to this round are about a guess that has been corrected since.
    rewound_round: int = 0
    transfer: Transfer | None = None

    def accept(self, index: int, now: float) -> None:
        if index > self.match:
            self.match = index
            self.next_index = max(self.next_index, index + 1)
            self.in_flight = [last for last in self.in_flight if last > index]
            if self.transfer:
                self.transfer.advanced_at = now

    def rewind(self, index: int, latest_round: int) -> None:
        """Send again whatever follows `index`."""
        self.next_index = max(index, self.match) + 1
        self.in_flight.clear()
        self.rewound_round = latest_round
