"""Which apps an account reaches."""

from shoal.directory.tables import (
    Deployment,
    Grant,
    accounts,
    app,
    deployments,
    keys,
    members,
    names,
    standings,
)
from shoal.sdk import AppError, Context, key

# In place of a key's hash, for callers who come by the app's own leave: with a token of its users',
# or to a route that it has opened. They all share one answer, which names no account.
INVITED = "invited"


@app.observation
def grant(ctx: Context, key_hash: str | None, name: str | None) -> Grant | None:
    """None if there is a key, and it is not known."""
    if key_hash == INVITED:
        found = deployments[names[name]] if name and name in names else None
        return Grant(None, found if found and found.stage == "live" else None)
    if key_hash and key_hash not in keys:
        return None
    account = keys[key_hash].account if key_hash else None
    return _grant(account, deployments[names[name]]) if name and name in names else Grant(account)


@app.observation
def reachable_apps(ctx: Context) -> list[Deployment]:
    grants = (_grant(ctx.caller, deployments[id]) for id in names.values())
    return [each.app for each in grants if each.app]


@app.observation
def list_members(ctx: Context, id: str) -> list[str]:
    return [account for _, account in members.scan(key(id))]


@app.transition
def add_member(ctx: Context, id: str, account: str) -> None:
    if account not in accounts:
        raise AppError("NOT_FOUND", f"there is no account {account}")
    if id in deployments:
        members[key(id, account)] = account


@app.transition
def remove_member(ctx: Context, id: str, account: str) -> None:
    members.pop(key(id, account), None)


def _grant(account: str | None, deployment: Deployment) -> Grant:
    if deployment.stage != "live":
        return Grant(account)
    if account is None:
        return Grant(None, deployment if deployment.access == "anyone" else None)
    standing = standings.get(key(deployment.organization or "", account))
    granted = Grant(account, deployment, standing.role if standing else None)
    reaches = (
        granted.manages
        or deployment.access in ("accounts", "anyone")
        or (deployment.access == "organization" and standing)
        or key(deployment.id, account) in members
    )
    return granted if reaches else Grant(account)
