"""Organizations, and each member's role."""

from shoal.directory.tables import Role, Standing, accounts, app, organizations, standings
from shoal.sdk import AppError, Context, key

MAX_FOUNDED = 100  # by one account


@app.transition
def create_organization(ctx: Context, name: str) -> None:
    assert ctx.caller
    if name in organizations:
        raise AppError("EXISTS", f"the organization {name} exists")
    if len(own_organizations(ctx)) >= MAX_FOUNDED:
        raise AppError("TOO_LARGE", f"an account in {MAX_FOUNDED} organizations can found no more")
    organizations[name] = ctx.caller
    standings[key(name, ctx.caller)] = Standing(name, ctx.caller, "owner")


@app.observation
def own_organizations(ctx: Context) -> dict[str, Role]:
    return {each.organization: each.role for _, each in standings.find(account=ctx.caller)}


@app.observation
def organization_members(ctx: Context, name: str) -> dict[str, Role]:
    own_role(ctx, name)
    return {each.account: each.role for _, each in standings.scan(key(name))}


@app.observation
def role_in(ctx: Context, name: str | None) -> Role | None:
    standing = standings.get(key(name, ctx.caller)) if name and ctx.caller else None
    return standing.role if standing else None


@app.transition
def set_role(ctx: Context, name: str, account: str, role: Role | None) -> None:
    """Owners manage everybody, admins manage plain members, and anybody may leave."""
    own, current = own_role(ctx, name), standings.get(key(name, account))
    involved = {role, current.role if current else None} - {None}
    leaving = role is None and account == ctx.caller
    if not (own == "owner" or (own == "admin" and involved <= {"member"}) or leaving):
        raise AppError("FORBIDDEN", "admins manage plain members, and only owners manage the rest")
    if role is None:
        standings.pop(key(name, account), None)
    elif account in accounts:
        standings[key(name, account)] = Standing(name, account, role)
    else:
        raise AppError("NOT_FOUND", f"there is no account {account}")
    if "owner" in involved and not any(s.role == "owner" for _, s in standings.scan(key(name))):
        raise AppError("CONFLICT", "an organization needs an owner: name another one first")


def own_role(ctx: Context, name: str) -> Role:
    """To an outsider, an organization looks like one that doesn't exist."""
    if not (role := role_in(ctx, name)):
        raise AppError("NOT_FOUND", f"this account is in no organization {name!r}")
    return role
