"""What gateways and replicas hear from the coordinator, and what a gateway tells it."""

from dataclasses import dataclass, field

from shoal.directory.tables import KnownNode
from shoal.node import Node

REPORT_EVERY_S = 5  # from a replica that has no news for the coordinator


@dataclass(slots=True)
class Hello:
    """A node's sign of life."""

    node: Node
    disk: str  # it changes when the node's data is lost
    founders: list[str]
    free_memory_percent: float


@dataclass(slots=True)
class Roster:
    nodes: list[KnownNode] = field(default_factory=list)
    alive: list[str] = field(default_factory=list)
    directory: list[str] = field(default_factory=list)  # the nodes on which to look for it


@dataclass(slots=True)
class Orders:
    """For a replica. Of two that differ, the one from the later index of the directory holds."""

    index: int = 0
    wanted: list[str] = field(default_factory=list)  # the nodes that should hold its group
    directory: list[str] = field(default_factory=list)
