"""An app's group, as seen from outside it. It may move to other nodes, and it may be asleep."""

import asyncio
import contextlib
import time
from math import inf
from typing import TYPE_CHECKING, Any

import msgspec

from shoal.directory.client import Directory
from shoal.directory.tables import Deployment
from shoal.errors import ShoalError
from shoal.group import Group
from shoal.jobs import Job
from shoal.network import Network
from shoal.waiting import Signal, Tasks

if TYPE_CHECKING:
    from shoal.settings import Settings

ASK_AGAIN_S = 0.5
STARTING_S = 4
PAUSE_S = 0.1


class AppGroup(Group):
    """A job wakes the app, and so does a `survey`. `ask` and `poll` don't."""

    def __init__(
        self,
        network: Network,
        directory: Directory,
        app: Deployment,
        here: str | None,
        settings: "Settings",
        window: int = 1,
    ) -> None:
        super().__init__(network, app.id, app.holders, here, settings, window)
        self.app = app
        self.changed = Signal()
        self._directory = directory
        self._roused_at = -inf
        self._tasks = Tasks()

    def follow(self, app: Deployment) -> None:
        """Take a newer record of the app."""
        if app.revision < self.app.revision:
            return
        before, self.app = self.app, app
        if app.revision > before.revision:
            gone = before.holders if app.asleep else {*before.holders} - {*app.holders}
            self._network.forget(self.id, gone)
            self.place(app.holders)
            self.changed.fire()

    def send(self, job: Job, deadline: float) -> asyncio.Future[bytes]:
        if self.app.asleep:
            self.rouse()
        return super().send(job, deadline)

    async def survey(self, method: str, *args: Any, timeout_s: float = 0.5) -> dict[str, Any]:
        answers = {} if self.app.asleep else await self.poll(method, *args, timeout_s=timeout_s)
        if not answers:
            until = time.monotonic() + STARTING_S
            while len(answers) < len(self.nodes) and time.monotonic() < until:
                self.rouse()
                await asyncio.sleep(PAUSE_S)
                answers |= await self.poll(method, *args, timeout_s=timeout_s)
        return answers

    def rouse(self) -> None:
        """Wake the app if it sleeps, and learn where it is now."""
        if time.monotonic() - self._roused_at > ASK_AGAIN_S and len(self._tasks) < 2:
            self._roused_at = time.monotonic()
            self._tasks.start(self._wake())

    async def _wake(self) -> None:
        with contextlib.suppress(ShoalError):
            if found := await self._directory.run("call", "wake", id=self.id):
                self.follow(msgspec.convert(found, Deployment))
