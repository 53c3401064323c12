"""How one process reaches the actors. Ray provides it in a cluster."""

import asyncio
from collections.abc import Iterable
from typing import Any, Protocol

from shoal.node import Node


class Unreachable(Exception):
    """No answer will come. If the request was `sent`, it may have been acted on."""

    def __init__(self, *, sent: bool) -> None:
        self.sent = sent


class Network(Protocol):
    def ask(self, group: str, node: str, method: str, *args: Any) -> asyncio.Future[Any]:
        """Call a method of a `Replica`. The request leaves at once, and has no deadline."""

    def ask_coordinator(self, method: str, *args: Any) -> asyncio.Future[Any]: ...

    def forget(self, group: str, nodes: Iterable[str]) -> None:
        """These replicas' actors have ended."""


class Actors(Protocol):
    """The coordinator's hold on the replicas' actors. Each call may raise `Unreachable`."""

    async def start(self, group: str, app: str, node: Node) -> None:
        """Start one, unless it exists. It is started again whenever it dies."""

    async def stop(self, group: str, node: str) -> None: ...

    async def running(self) -> set[tuple[str, str]]:
        """The group and the node of each."""
