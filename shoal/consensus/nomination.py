"""The coordinator's choice of who stands. It only saves time: votes decide who leads."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from shoal.consensus.log import Member

Role = Literal["leader", "follower", "candidate", "learner"]


class Report(Struct, array_like=True, gc=False):
    """How one replica sees its group."""

    node: str
    id: str
    term: int
    role: Role
    leader: str | None  # None once it has been silent for `silence_s`
    last_index: int
    last_term: int
    commit: int
    members: list[Member]
    settled: bool = True  # whether those have committed

    @property
    def voters(self) -> list[str]:
        """The voters' nodes."""
        return [member.node for member in self.members if member.voter]

    def differs(self, other: "Report") -> bool:
        """In anything but how far the log has got."""
        names = ("id", "term", "role", "leader", "members", "settled")
        return any(getattr(self, name) != getattr(other, name) for name in names)


def nominee(reports: Sequence[Report], load: Mapping[str, int]) -> Report | None:
    """The voter that should stand, unless a majority of the voters hears a leader.

    `load` counts the groups that each node leads.
    """
    if not reports:
        return None
    # The best log knows the members best: a removed store still believes that it votes.
    best = max(reports, key=lambda report: (report.last_term, report.last_index))
    voter_ids = {member.id for member in best.members if member.voter}
    voters = [report for report in reports if report.id in voter_ids]
    term = max((report.term for report in voters), default=0)
    heard = Counter(report.leader for report in voters if report.leader and report.term == term)
    if any(count > len(voter_ids) // 2 for count in heard.values()):
        return None
    # A leader that no majority hears is likely dead, and its last report has the best log.
    return min(
        (report for report in voters if report.role in ("follower", "candidate")),
        key=lambda r: (-r.last_term, -r.last_index, load.get(r.node, 0), r.node),
        default=None,
    )
