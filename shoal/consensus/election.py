"""One attempt to gather a majority."""

from dataclasses import dataclass, field
from math import inf

from shoal.consensus.log import Member


@dataclass(slots=True)
class Ballot:
    # Random, so that a grant from before a pause or a restart counts for nothing after it.
    number: int
    pre: bool
    voters: list[Member]
    granted: set[str] = field(default_factory=set)  # store ids
    asked_at: float = -inf

    @property
    def undecided(self) -> list[Member]:
        return [voter for voter in self.voters if voter.id not in self.granted]

    @property
    def won(self) -> bool:
        return 2 * len(self.undecided) < len(self.voters)
