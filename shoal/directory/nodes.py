"""The cluster's nodes: joining, being drained, and being given up as lost."""

from shoal.directory.tables import KnownNode, app, deployments, nodes
from shoal.sdk import AppError, Context

# Every node holds the directory, and each of its writes waits for half of them.
MAX_NODES = 15


@app.transition
def enrol(ctx: Context, node: KnownNode, founders: list[str]) -> None:
    """Note a node that has been heard from."""
    if not nodes:  # or the directory would leave the founders that are slow to start
        nodes.update({name: KnownNode(name) for name in founders})
    known = nodes.get(node.name)
    if not known and len(nodes) >= MAX_NODES:
        if not (gone := [name for name, each in nodes.items() if each.lost and _is_empty(name)]):
            raise AppError("OVERLOADED", f"a cluster has {MAX_NODES} nodes at most: drain one")
        del nodes[gone[0]]
    node.drained = bool(known and known.drained)
    nodes[node.name] = node
    if known and known.disk not in ("", node.disk):  # its replicas are gone, the sleeping ones too
        for _, deployment in deployments.find(nodes=node.name):
            if len(deployment.nodes) > 2:  # or no majority is left to refill it
                deployment.refilling = sorted({*deployment.refilling, node.name})
                deployment.revision += 1


@app.transition
def give_up(ctx: Context, name: str) -> None:
    """Replace a silent node's replicas. One that was drained, and holds none, is forgotten.

    Its leftovers are not, so that they are erased if it ever comes back.
    """
    node = known_node(name)
    node.lost = True
    if node.drained and _is_empty(name):
        del nodes[name]


@app.transition
def drain(ctx: Context, name: str, drained: bool) -> None:
    node = known_node(name)
    if drained and not any(other.fit for other in nodes.values() if other.name != name):
        raise AppError("CONFLICT", f"{name} is the last node that takes replicas: add one first")
    node.drained = drained


def known_node(name: str) -> KnownNode:
    if name not in nodes:
        raise AppError("NOT_FOUND", f"there is no node {name!r}: the nodes are {', '.join(nodes)}")
    return nodes[name]


def _is_empty(name: str) -> bool:
    """An app that is moving is awake."""
    leaving = (name in each.leaving for _, each in deployments.find(asleep=False))
    return not any(deployments.find(nodes=name, limit=1)) and not any(leaving)
