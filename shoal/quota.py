"""How much work may wait for one app, and how much of that may be one caller's."""

from collections import Counter
from typing import TYPE_CHECKING

from shoal.jobs import Job

if TYPE_CHECKING:
    from shoal.settings import Settings


class Quota:
    """A caller may use half, so a flood is refused while there is still room for the others."""

    def __init__(self, settings: "Settings") -> None:
        # A job's weight is its calls or its bytes, whichever is the larger part of its limit.
        self._call_weight = settings.max_waiting_bytes // settings.max_waiting_calls or 1
        self._limit = self._call_weight * settings.max_waiting_calls
        self._total = 0
        self._by_caller: Counter[str] = Counter()

    def take(self, job: Job) -> int:
        """The job's weight, which must be given back. Raises OVERLOADED."""
        party = job.party
        if self._total >= self._limit or 2 * self._by_caller[party] >= self._limit:
            raise job.overloaded()
        weight = max(len(job.calls) * self._call_weight, job.size, 1)
        self._total += weight
        self._by_caller[party] += weight
        return weight

    def give_back(self, job: Job, weight: int) -> None:
        self._total -= weight
        self._by_caller[job.party] -= weight
        if not self._by_caller[job.party]:
            del self._by_caller[job.party]
