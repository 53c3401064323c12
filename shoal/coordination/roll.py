"""The nodes, as the coordinator hears them. Ray would take up to a minute to miss one."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from shoal.directory.tables import KnownNode
from shoal.roster import Hello

if TYPE_CHECKING:
    from shoal.settings import Settings

HELLO_S = 1
SILENT_S = 5
LEAST_DIRECTORY = 3


class Roll:
    def __init__(self, settings: "Settings") -> None:
        self.known: dict[str, KnownNode] = {}  # as the directory has them
        self.hellos: dict[str, Hello] = {}
        self._settings = settings
        self._heard_at: dict[str, float] = {}

    def hear(self, hello: Hello) -> None:
        self.hellos[hello.node.name] = hello
        self._heard_at[hello.node.name] = time.monotonic()

    def silence_s(self, name: str) -> float:
        """A node that this coordinator has never heard counts as silent only from now."""
        return time.monotonic() - self._heard_at.setdefault(name, time.monotonic())

    def is_up(self, name: str) -> bool:
        return name in self.hellos and self.silence_s(name) < SILENT_S

    @property
    def alive(self) -> list[str]:
        return [name for name in self.known if self.silence_s(name) < SILENT_S]

    @property
    def free_memory_percent(self) -> float:
        """On the node that has least."""
        up = [hello for name, hello in self.hellos.items() if self.is_up(name)]
        return min((hello.free_memory_percent for hello in up), default=100)

    @property
    def directory(self) -> list[str]:
        """The nodes that should hold the directory: all that are fit, and others to make three."""
        ranked = sorted(self.known.values(), key=lambda node: (node.lost, node.drained))
        count = max(LEAST_DIRECTORY, sum(node.fit for node in ranked))
        return sorted(node.name for node in ranked[:count])

    def news(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """The calls that would bring the directory up to date."""
        for name, hello in list(self.hellos.items()):
            node, known = hello.node, self.known.get(name)
            heard = KnownNode(name, node.url, node.direct_url, node.certificate, hello.disk)
            if self.is_up(name) and (not known or replace(known, drained=False) != heard):
                yield "enrol", {"node": heard, "founders": hello.founders}
        for name, known in self.known.items():
            gone = self.silence_s(name) > max(SILENT_S, self._settings.replace_seconds)
            if gone and (known.drained or not known.lost):
                yield "give_up", {"name": name}
