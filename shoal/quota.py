"""How much work may wait for one app, and how much of that may be one caller's."""

from typing import TYPE_CHECKING

from shoal.jobs import Job

if TYPE_CHECKING:
    from shoal.settings import Settings

Share = tuple[str, int]  # a party, and a weight


class Quota:
    """A caller may use half, so a flood is refused while there is still room for the others."""

    def __init__(self, settings: "Settings") -> None:
        # A job's weight is its calls or its bytes, whichever is the larger part of its limit.
        self._call_weight = settings.max_waiting_bytes // settings.max_waiting_calls or 1
        self._limit = self._call_weight * settings.max_waiting_calls
        self._total = 0
        self._by_party: dict[str, int] = {}

    def check(self, job: Job) -> None:
        """Raises OVERLOADED if there is no room for the job, whatever its size."""
        if self._total >= self._limit or 2 * self._by_party.get(job.party, 0) >= self._limit:
            raise job.overloaded()

    def take(self, job: Job) -> Share:
        """What the job uses, which must be given back."""
        self.check(job)
        own = self._by_party.get(party := job.party, 0)
        weight = max(len(job.calls) * self._call_weight, job.size, 1)
        self._total += weight
        self._by_party[party] = own + weight
        return party, weight

    def give_back(self, share: Share) -> None:
        party, weight = share
        self._total -= weight
        if left := self._by_party.pop(party) - weight:
            self._by_party[party] = left
