"""Where a client knows its cluster to be. It outlasts forks and event loops."""

import time
from math import inf

from shoal.client.credentials import Credentials

# Nodes come and go, and a client may outlive all that it began with.
FRESH_S = 60


class Addresses:
    def __init__(self, credentials: Credentials) -> None:
        self.urls = list(dict.fromkeys([credentials.url, *credentials.nodes]))
        self.current = credentials.url
        self.ask_in(inf if not credentials.key else FRESH_S if credentials.nodes else 0)

    @property
    def are_old(self) -> bool:
        return self._ask_at <= time.monotonic()

    def ask_in(self, seconds: float) -> None:
        self._ask_at = time.monotonic() + seconds

    def learn(self, urls: list[str]) -> None:
        self.ask_in(FRESH_S)
        # Behind a proxy or a tunnel, the nodes' own addresses may lead somewhere else.
        if self.current in urls:
            self.urls = urls

    def leave(self, url: str) -> None:
        """Go on to the next node, unless another request has done so."""
        if url == self.current:
            self.current = self.urls[(self.urls.index(url) + 1) % len(self.urls)]
