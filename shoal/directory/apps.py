"""An app's life: founding, live, deleted."""

from dataclasses import replace
from typing import Any

from shoal.directory.bundles import release, uploaded_by, whole_bundle
from shoal.directory.organizations import own_role, role_in
from shoal.directory.placement import choose, leave_behind
from shoal.directory.tables import (
    Access,
    Deployment,
    Grant,
    Receiver,
    app,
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
    organization: str | None,
    metadata: dict[str, Any],
    alive: list[str],
    replicas: int,
    max_apps: int,
) -> Deployment:
    """Take a name, and place the app on some of the nodes that are `alive`."""
    assert ctx.caller
    # An app reaches all others of its organization, hidden methods included.
    if organization and own_role(ctx, organization) == "member":
        raise AppError("FORBIDDEN", f"only owners and admins deploy apps of {organization}")
    _check_access(access, organization)
    holder = f"@{organization}" if organization else ctx.caller
    if namespaces.setdefault(namespace(name), holder) not in (holder, ctx.caller):
        raise AppError(
            "FORBIDDEN",
            f"the namespace {namespace(name)} belongs to another account or organization: "
            f"deploy under one of your own, as in {ctx.caller}.{name.rpartition('.')[2]}",
        )
    if name in names:
        raise AppError("EXISTS", f"the app {name} exists: choose another name, or delete it first")
    whole_bundle(bundle, allowed=uploaded_by(ctx.caller, bundle)).apps += 1
    if len(names) >= max_apps:
        raise AppError("OVERLOADED", f"the cluster has {max_apps} apps, which is SHOAL_MAX_APPS")
    chosen = choose(alive, replicas)
    names[name] = id
    deployments[id] = Deployment(
        id, name, bundle, ctx.caller, access, chosen, ctx.now.timestamp(), metadata
    )
    deployments[id].organization, deployments[id].replicas = organization, replicas
    return deployments[id]


@app.transition
def renew(ctx: Context, id: str) -> None:
    """Give a founding app its time again, as it is getting on."""
    _founding(id).began = ctx.now.timestamp()


@app.transition
def wire(
    ctx: Context, id: str, receivers: list[Receiver], narrower: list[str], has_open_routes: bool
) -> None:
    """Note what an app hears. Of two that are deployed at once, the later then sees the earlier."""
    deployment = _founding(id)
    deployment.receivers, deployment.narrower = receivers, narrower
    deployment.has_open_routes = has_open_routes


@app.observation
def wired(ctx: Context, id: str) -> list[Deployment]:
    """An app, and then its neighbours. They may be too many for a transition's result."""
    deployment = existing(id)
    others = [each for each in _named() if each.id != id]
    return [replace(deployment, metadata={}), *filter(deployment.is_neighbour, others)]


def existing(id: str) -> Deployment:
    if id not in deployments:
        raise AppError("APP_NOT_FOUND", "the app was deleted")
    return deployments[id]


@app.transition
def activate(ctx: Context, id: str, first_index: int) -> Deployment:
    deployment = _founding(id)
    deployment.stage, deployment.first_index = "live", first_index
    return deployment


@app.transition
def configure(
    ctx: Context, id: str, access: Access | None, metadata: dict[str, Any] | None
) -> Deployment:
    deployment = existing(id)
    _check_access(access, deployment.organization)
    deployment.access = access or deployment.access
    deployment.metadata = deployment.metadata if metadata is None else metadata
    return deployment


@app.transition
def allow_fetch(ctx: Context, name: str, hosts: list[str]) -> None:
    if name not in names:
        raise AppError("APP_NOT_FOUND", f"there is no app {name!r}")
    deployments[names[name]].fetch = hosts


@app.transition
def end(ctx: Context, id: str, stage: str) -> None:
    """Delete an app, if it is still at `stage`. The coordinator then erases its replicas."""
    if (deployment := deployments.get(id)) and deployment.stage == stage:
        del deployments[id], names[deployment.name]
        release(ctx, deployment.bundle)
        leave_behind(deployment, deployment.holders)
        for member, _ in members.scan(key(id)):
            del members[member]


@app.observation
def all_apps(ctx: Context) -> list[Deployment]:
    """Without their metadata, which is the owners' business."""
    return [replace(deployment, metadata={}) for deployment in deployments.values()]


@app.observation
def managed_apps(ctx: Context) -> list[Deployment]:
    return [a for a in _named() if Grant(ctx.caller, a, role_in(ctx, a.organization)).manages]


@app.observation
def neighbours(ctx: Context, id: str, wanted: list[str]) -> list[Deployment | None]:
    """For each name, its app if the app `id` may call and hear it."""
    asker = deployments.get(id)
    found = [deployments[names[name]] if name in names else None for name in wanted]
    return [each if each and asker and each.is_neighbour(asker) else None for each in found]


@app.observation
def deleted(ctx: Context, ids: list[str]) -> list[str]:
    return [id for id in ids if id not in deployments]


@app.computation
def nothing(ctx: Context) -> None:
    """A view whose only use is its index."""


def _founding(id: str) -> Deployment:
    deployment = deployments.get(id)
    if not deployment or deployment.stage != "founding":
        raise AppError("UNAVAILABLE", "the deploy took too long, and was undone: try again")
    return deployment


def _named() -> list[Deployment]:
    return [replace(deployments[id], metadata={}) for id in names.values()]


def _check_access(access: Access | None, organization: str | None) -> None:
    if access == "organization" and not organization:
        raise AppError("BAD_REQUEST", "access: the app belongs to no organization")
