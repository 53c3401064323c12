"""How one process reaches a replica. Ray provides it in a cluster."""

import asyncio
from typing import Any, Protocol


class Unreachable(Exception):
    """No answer will come. If the request was `sent`, it may have been acted on."""

    def __init__(self, *, sent: bool) -> None:
        self.sent = sent


class Network(Protocol):
    def ask(self, group: str, node: str, method: str, *args: Any) -> asyncio.Future[Any]:
        """Call a method of a `Replica`. The request leaves at once, and has no deadline."""
