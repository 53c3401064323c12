"""Which nodes should hold each app. Its group then gets there by itself, a member at a time."""

from collections import Counter
from collections.abc import Iterable

from shoal.directory.nodes import known_node
from shoal.directory.tables import Deployment, Leftover, app, deployments, leftovers, names, nodes
from shoal.sdk import AppError, Context, key

# Each copies an app's whole state, and may have to wake the app first.
MOVES_AT_ONCE = 4


def choose(alive: list[str], replicas: int) -> list[str]:
    """The nodes for a new app: those that have the fewest replicas."""
    if not (fit := _fit(alive)):
        raise AppError("UNAVAILABLE", "no node takes replicas now: see `shoal status`")
    return sorted(sorted(fit, key=_load().__getitem__)[:replicas])


def leave_behind(deployment: Deployment, holders: Iterable[str]) -> None:
    for node in holders:
        leftovers[key(deployment.id, node)] = Leftover(deployment.id, node)


@app.transition
def move(ctx: Context, name: str, source: str, target: str, alive: list[str]) -> Deployment:
    deployment = _live(name)
    _check_holds(deployment, source)
    if known_node(target).name in deployment.nodes:
        raise AppError("EXISTS", f"{target} has a replica of {name} already")
    if target not in _fit(alive):
        raise AppError("CONFLICT", f"{target} is drained or down, and takes no replicas")
    _place(deployment, [target if node == source else node for node in deployment.nodes])
    return deployment


@app.transition
def prefer_leader(ctx: Context, name: str, node: str) -> Deployment:
    deployment = _live(name)
    _check_holds(deployment, node)
    if nodes[node].drained:
        raise AppError("CONFLICT", f"{node} is drained, and is to lead nothing")
    deployment.leader = node
    return deployment


@app.transition
def rearrange(ctx: Context, alive: list[str], stalled: list[str]) -> None:
    """Begin the next moves: off drained and lost nodes, and up to each app's number of replicas.

    A replica stays where it is until there is another node for it. A group moves only while it
    has a majority, so one without doesn't begin, and one that has `stalled` holds up no other.
    """
    live = [deployment for deployment in deployments.values() if deployment.stage == "live"]
    moving = {each.id for each in live if not each.settled}
    room = MOVES_AT_ONCE - len(moving - {*stalled})
    load, fit = _load(), _fit(alive)
    for deployment in live:
        under_way = deployment.id in moving
        has_majority = 2 * sum(name in alive for name in deployment.nodes) > len(deployment.nodes)
        if not under_way and not (room > 0 and has_majority):
            continue
        staying = [name for name in deployment.nodes if nodes[name].fit]
        free = sorted((name for name in fit if name not in staying), key=load.__getitem__)
        added = free[: deployment.replicas - len(staying)]
        # One that was leaving stays after all, if the node that was to relieve it is down.
        holders = [*deployment.nodes, *(name for name in deployment.leaving if name in alive)]
        unfit = [name for name in holders if not nodes[name].fit]
        unfit.sort(key=lambda name: name not in alive)
        wanted = sorted([*staying, *added, *unfit][: deployment.replicas])
        can_refill = not under_way and any(name in alive for name in deployment.refilling)
        if wanted != deployment.nodes or can_refill:
            _place(deployment, wanted)
            load.update(added)
            room -= not under_way


@app.transition
def settle(ctx: Context, id: str, revision: int, unheard: list[str]) -> None:
    """The group's voters are the nodes that it should have. Some may be down, and so `unheard`."""
    if (deployment := deployments.get(id)) and deployment.revision == revision:
        leave_behind(deployment, deployment.leaving)
        deployment.leaving, deployment.settled = [], True
        deployment.refilling = [name for name in deployment.refilling if name in unheard]
        deployment.revision += 1


@app.transition
def erased(ctx: Context, leftover: Leftover) -> None:
    leftovers.pop(key(leftover.group, leftover.node), None)


def _place(deployment: Deployment, wanted: list[str]) -> None:
    deployment.leaving = sorted({*deployment.holders} - {*wanted})
    deployment.nodes, deployment.settled = sorted(wanted), False
    deployment.wake()
    for node in wanted:
        leftovers.pop(key(deployment.id, node), None)


def _fit(alive: list[str]) -> list[str]:
    return [name for name, node in nodes.items() if node.fit and name in alive]


def _load() -> Counter[str]:
    return Counter(node for deployment in deployments.values() for node in deployment.nodes)


def _live(name: str) -> Deployment:
    if name not in names or deployments[names[name]].stage != "live":
        raise AppError("APP_NOT_FOUND", f"there is no app {name!r}")
    return deployments[names[name]]


def _check_holds(deployment: Deployment, node: str) -> None:
    if known_node(node).name not in deployment.nodes:
        held = ", ".join(deployment.nodes)
        raise AppError("BAD_REQUEST", f"{deployment.name} has no replica on {node}, but on {held}")
