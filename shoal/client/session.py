"""What a client holds while it runs."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from shoal.client.addresses import Addresses
from shoal.client.calls import Calls
from shoal.client.credentials import Credentials
from shoal.client.nodes import Nodes, Request, Security
from shoal.client.retries import Kind
from shoal.client.verifying import Trust, VerifyingRetries
from shoal.client.wire import Encoder


class Seen:
    """The highest index that a client has seen of one app."""

    def __init__(self) -> None:
        self.index = 0
        self._recounts: list[Seen] = []

    def note(self, index: int) -> None:
        self.index = max(self.index, index)
        for recount in self._recounts:
            recount.note(index)

    @contextmanager
    def recount(self) -> Iterator[None]:
        """If the block succeeds, only what was seen during it counts."""
        self._recounts.append(fresh := Seen())
        try:
            yield
            self.index = fresh.index
        finally:
            self._recounts.remove(fresh)


class Session:
    """The connections and queues, which belong to one event loop of one process."""

    def __init__(self, nodes: Nodes, retry_s: float, trust: Trust) -> None:
        self.loop = asyncio.get_running_loop()
        self.retries = VerifyingRetries(nodes, retry_s, trust)
        self.encoder = Encoder()
        self.opening: defaultdict[str, set[asyncio.Task[None]]] = defaultdict(set)  # streams
        self._calls: dict[str, Calls] = {}

    def calls(self, app: str) -> Calls:
        if app not in self._calls:
            self._calls[app] = Calls(self.retries, app)
        return self._calls[app]

    async def get(self, path: str) -> Any:
        return await self.retries.send(Request("GET", path))

    async def change(self, request: Request, kind: Kind) -> Any:
        """Send what can't be quickly sent again, to a node that has just shown that it answers."""
        await self.get("/healthz")
        return await self.retries.send(request, kind)


class Sessions:
    """Gives a client a new session after a fork, in a new event loop, or after it was closed."""

    def __init__(
        self,
        credentials: Credentials,
        retry_s: float,
        attempt_s: float,
        security: Security,
        trust: Trust,
    ) -> None:
        self._security, self._trust, self._addresses = security, trust, Addresses(credentials)
        self.seen: defaultdict[str, Seen] = defaultdict(Seen)
        self._credentials, self._retry_s, self._attempt_s = credentials, retry_s, attempt_s
        # A child keeps its parent's session untouched: tidying it would upset the parent's sockets.
        self._by_process: dict[int, Session] = {}

    def current(self) -> Session:
        session = self._by_process.get(pid := os.getpid())
        if session is None or session.loop is not asyncio.get_running_loop():
            nodes = Nodes(self._credentials, self._addresses, self._attempt_s, self._security)
            session = self._by_process[pid] = Session(nodes, self._retry_s, self._trust)
        return session

    async def close(self) -> None:
        session = self._by_process.pop(os.getpid(), None)
        if session and session.loop is asyncio.get_running_loop():
            await session.retries.nodes.close()
