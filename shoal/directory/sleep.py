"""Which apps are asleep, and when each must be woken."""

from dataclasses import dataclass, replace
from math import inf

from shoal.directory.tables import (
    Deployment,
    KnownNode,
    Leftover,
    Rest,
    app,
    deployments,
    leftovers,
    nodes,
)
from shoal.schedules import SET_BACK_S
from shoal.sdk import Context

LEFTOVERS_AT_ONCE = 8  # for each node


@dataclass
class Agenda:
    """All that the coordinator has to see to."""

    nodes: list[KnownNode]
    awake: list[Deployment]
    leftovers: list[Leftover]


@app.transition
def fall_asleep(ctx: Context, id: str, revision: int, rest: Rest) -> None:
    """It stays awake if anything has woken or moved it since `revision`."""
    deployment = deployments.get(id)
    if deployment and deployment.revision == revision and deployment.stage == "live":
        deployment.asleep, deployment.rest = True, rest
        deployment.revision += 1


@app.transition
def wake(ctx: Context, id: str, dozing: bool = False) -> Deployment | None:
    """An app that is `dozing` may be about to be marked as asleep, which this prevents."""
    if (deployment := deployments.get(id)) and (deployment.asleep or dozing):
        deployment.wake()
    return deployment and _bare(deployment)


@app.transition
def wake_longest_sleeper(ctx: Context, least_s: float) -> None:
    """One that fell asleep by a clock that was far ahead comes first, as its alarm is wrong."""

    def slept_s(deployment: Deployment) -> float:
        seconds = ctx.now.timestamp() - deployment.rest.since
        return inf if seconds < -SET_BACK_S else seconds

    longest = max((each for _, each in deployments.find(asleep=True)), key=slept_s, default=None)
    if longest and slept_s(longest) > least_s:
        longest.wake()


@app.observation
def alarms(ctx: Context) -> dict[str, float]:
    """When each sleeping app has something due."""
    sleeping = deployments.find(asleep=True)
    return {id: each.rest.due for id, each in sleeping if each.rest.due is not None}


@app.observation
def awake_apps(ctx: Context, also: list[str]) -> list[Deployment]:
    """Its cost does not grow with the number of sleeping apps."""
    asked = {id: deployments[id] for id in also if id in deployments}
    return [_bare(each) for each in (dict(deployments.find(asleep=False)) | asked).values()]


@app.observation
def agenda(ctx: Context) -> Agenda:
    some = [row for name in nodes for _, row in leftovers.find(node=name, limit=LEFTOVERS_AT_ONCE)]
    return Agenda(list(nodes.values()), awake_apps(ctx, []), some)


def _bare(deployment: Deployment) -> Deployment:
    return replace(deployment, metadata={})
