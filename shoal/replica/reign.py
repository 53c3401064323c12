"""What a leader may do with the log, and for how long."""

import contextlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from shoal.jobs import Elsewhere
from shoal.waiting import Signal

if TYPE_CHECKING:
    from shoal.replica.log import Log


class Reign:
    """One term as leader, or the part of it between upgrades.

    Whatever waits on it when it is over gets `Elsewhere`."""

    def __init__(self, log: "Log") -> None:
        self.term = log.raft.term
        self.first_index = log.raft.last_index  # its own entries come after this one
        self.over = False
        self._log = log
        self._rounds: dict[int, Signal] = {}

    @property
    def applied(self) -> int:
        return self._log.applied

    @property
    def last_index(self) -> int:
        return self._log.raft.last_index

    def propose(self, data: Sequence[bytes]) -> None:
        self._log.flush_soon()
        self._log.raft.propose(data)

    def end(self) -> None:
        """Make way for a new reign in the same term."""
        if not self.over:
            self.over, self._log.reign = True, None
            self._log.flush_soon()

    async def reach(self, index: int) -> None:
        """Wait until this term's log is applied up to `index`."""
        await self._until(lambda: self._log.applied >= index)

    async def steady(self) -> None:
        """Wait while a handover is being tried, which needs the log at rest."""
        await self._until(lambda: not self._log.raft.transferring)

    async def confirm(self) -> None:
        """Wait until the applied state holds all that any leader committed before now."""
        await self.outlast(await self.ask())

    async def ask(self) -> int:
        """Begin a round, and return its number once all that is committed here has been applied.

        If this reign `outlast`s the round, no other leader had committed anything before now.
        """
        if self.over:
            raise Elsewhere(ran=True)
        raft = self._log.raft
        number = raft.read()
        if number not in self._rounds:  # only one task waits for each round
            self._rounds[number] = Signal()
            self._log.tasks.start(self._see_through(number))
            self._log.flush_soon()
        if self._log.applied < (known := max(raft.commit, self.first_index)):
            await self.reach(known)
        return number

    async def outlast(self, number: int) -> None:
        if round := self._rounds.get(number):
            await round.wait()
        if self.over:
            raise Elsewhere(ran=True)

    async def _see_through(self, number: int) -> None:
        try:
            with contextlib.suppress(Elsewhere):
                await self._until(lambda: self._log.raft.confirmed >= number)
        finally:
            self._rounds.pop(number).fire()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not (self.over or condition()):
            await self._log.progress.wait()
        if self.over:
            raise Elsewhere(ran=True)
