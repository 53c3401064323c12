"""An app's life: founding, live, ending, forgotten."""

from collections import Counter
from typing import Any

from shoal.directory.tables import (
    Access,
    Deployment,
    app,
    bundles,
    deployments,
    members,
    names,
    namespaces,
)
from shoal.names import namespace
from shoal.sdk import AppError, Context, key


@app.transition
def reserve(
    ctx: Context,
    id: str,
    name: str,
    bundle: str,
    access: Access,
    metadata: dict[str, Any],
    nodes: list[str],
    replicas: int,
    max_apps: int,
) -> Deployment:
    """Take a name, and place the app on those of `nodes` that have the fewest replicas."""
    assert ctx.caller
    if namespaces.setdefault(namespace(name), ctx.caller) != ctx.caller:
        raise AppError(
            "FORBIDDEN",
            f"the namespace {namespace(name)} belongs to another account: "
            f"deploy under one of your own, as in {ctx.caller}.{name.rpartition('.')[2]}",
        )
    if name in names:
        raise AppError("EXISTS", f"the app {name} exists: choose another name, or delete it first")
    if bundle not in bundles or not bundles[bundle].whole:
        raise AppError("NOT_FOUND", f"there is no bundle {bundle}: upload it with POST /bundles")
    if len(names) >= max_apps:
        raise AppError("OVERLOADED", f"the cluster has {max_apps} apps, which is SHOAL_MAX_APPS")
    load = Counter(node for other in deployments.values() for node in other.nodes)
    chosen = sorted(sorted(nodes, key=load.__getitem__)[:replicas])
    bundles[bundle].apps += 1
    names[name] = id
    deployments[id] = Deployment(
        id, name, bundle, ctx.caller, access, chosen, ctx.now.timestamp(), metadata
    )
    return deployments[id]


@app.transition
def activate(ctx: Context, id: str, first_index: int) -> Deployment:
    deployment = deployments.get(id)
    if not deployment or deployment.stage != "founding":
        raise AppError("UNAVAILABLE", "the deploy took too long, and was undone: try again")
    deployment.stage, deployment.first_index = "live", first_index
    return deployment


@app.transition
def configure(
    ctx: Context, id: str, access: Access | None, metadata: dict[str, Any] | None
) -> Deployment:
    if not (deployment := deployments.get(id)):
        raise AppError("APP_NOT_FOUND", "the app was deleted")
    deployment.access = access or deployment.access
    deployment.metadata = deployment.metadata if metadata is None else metadata
    return deployment


@app.transition
def end(ctx: Context, id: str, stage: str) -> None:
    """Free an app's name, if it is still at `stage`. The coordinator then erases its replicas."""
    if (deployment := deployments.get(id)) and deployment.stage == stage:
        deployment.stage = "ending"
        del names[deployment.name]
        bundles[deployment.bundle].apps -= 1


@app.transition
def forget(ctx: Context, id: str) -> None:
    deployments.pop(id, None)
    for member, _ in members.scan(key(id)):
        del members[member]


@app.observation
def all_apps(ctx: Context) -> list[Deployment]:
    """Without their metadata, which is the owners' business."""
    listed = list(deployments.values())
    for deployment in listed:
        deployment.metadata = {}
    return listed


@app.computation
def nothing(ctx: Context) -> None:
    """A view whose only use is its index."""
