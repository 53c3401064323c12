"""Accounts, their keys, and which apps they reach."""

from shoal.directory.tables import (
    Account,
    Deployment,
    Grant,
    Key,
    accounts,
    app,
    deployments,
    keys,
    members,
    names,
)
from shoal.sdk import AppError, Context, key


@app.transition
def create_account(ctx: Context, name: str, key_hash: str) -> None:
    if name in accounts:
        raise AppError("EXISTS", f"the account {name} exists")
    accounts[name] = Account(ctx.now.timestamp())
    keys[key_hash] = Key(name)


@app.observation
def grant(ctx: Context, key_hash: str, name: str | None) -> Grant | None:
    if not (known := keys.get(key_hash)):
        return None
    found = deployments[names[name]] if name and name in names else None
    return Grant(known.account, found if found and _reaches(known.account, found) else None)


@app.observation
def reachable_apps(ctx: Context) -> list[Deployment]:
    named = (deployments[id] for id in names.values())
    return [deployment for deployment in named if _reaches(ctx.caller, deployment)]


@app.transition
def add_member(ctx: Context, id: str, account: str) -> None:
    if account not in accounts:
        raise AppError("NOT_FOUND", f"there is no account {account}")
    if id in deployments:
        members[key(id, account)] = True


@app.transition
def remove_member(ctx: Context, id: str, account: str) -> None:
    members.pop(key(id, account), None)


def _reaches(account: str | None, deployment: Deployment) -> bool:
    if account is None or deployment.stage != "live":
        return False
    return (
        deployment.access == "accounts"
        or account == deployment.owner
        or key(deployment.id, account) in members
    )
