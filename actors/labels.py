"""How an actor is tied to the host that has its node's folder. Ray's own ids change at a start."""

from typing import Any

from shoal.node import Node

NODE = "shoal/node"


def placement(node: Node) -> dict[str, Any]:
    """The options of an actor that must run on `node`."""
    return {"label_selector": {NODE: node.name}} if node.own_host else {}
