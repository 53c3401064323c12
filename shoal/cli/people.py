"""The commands for accounts, keys, organizations and members."""

from collections.abc import Callable
from datetime import datetime
from functools import wraps
from pathlib import Path

import click
from click import argument, option

from shoal.cli import output
from shoal.cli.connection import connect, of_a_cluster
from shoal.client import Client
from shoal.client.wire import Json
from shoal.names import account_name, app_name

Result = tuple[Json | None, list[str]]  # the answer, and the same for people

account = click.Group("account", help="Make and show accounts.")
key = click.Group("key", help="This account's API keys.")
org = click.Group("org", help="Organizations and their members.")
member = click.Group("member", help="The accounts that reach an app.")
GROUPS = [account, key, org, member]


def _printed(action: Callable[..., Result]) -> Callable[..., None]:
    @of_a_cluster
    @wraps(action)
    def command(data: Path | None, as_json: bool, **given: str) -> None:
        answer, lines = action(connect(data), **given)
        output.for_programs(answer or {}) if as_json else output.line("\n".join(lines))

    return command


@account.command("create")
@argument("name")
@_printed
def create_account(client: Client, name: str) -> Result:
    """Make an account, and show its key once. It needs the ops key."""
    made = client.create_account(name)
    return made, [f"The key of {name}, which can't be shown again:", made["key"]]


@account.command("show")
@_printed
def show_account(client: Client) -> Result:
    """Name the account whose key is in use."""
    name = client.account()
    return {"account": name}, [name]


@key.command("create")
@_printed
def create_key(client: Client) -> Result:
    """Make another key, and show it once."""
    made = client.request("POST", "/account/keys")
    return made, [f"The key {made['id']}, which can't be shown again:", made["key"]]


@key.command("list")
@_printed
def list_keys(client: Client) -> Result:
    """Show each key's id, and when it was made."""
    found = client.request("GET", "/account/keys")
    rows = [(each["id"], datetime.fromtimestamp(each["created"])) for each in found["keys"]]
    return found, [f"{id}  {made:%Y-%m-%d %H:%M}" for id, made in rows]


@key.command("revoke")
@argument("id")
@_printed
def revoke_key(client: Client, id: str) -> Result:
    """Stop a key from working."""
    return client.request("DELETE", f"/account/keys/{account_name(id, 'a key')}"), [
        f"Revoked {id}."
    ]


@org.command("create")
@argument("name")
@_printed
def create_organization(client: Client, name: str) -> Result:
    """Make an organization, with this account as its owner."""
    return client.request("POST", "/organizations", name=name), [f"Created {name}."]


@org.command("list")
@_printed
def list_organizations(client: Client) -> Result:
    """Show this account's organizations, with its role in each."""
    found = client.request("GET", "/organizations")
    lines = [f"{each['name']}  {each['role']}" for each in found["organizations"]]
    return found, lines or ["This account is in no organization."]


@org.command("show")
@argument("name")
@_printed
def show_organization(client: Client, name: str) -> Result:
    """Show an organization's members."""
    found = client.request("GET", _organization(name))
    return found, [f"{account}  {role}" for account, role in found["members"].items()]


@org.command("add")
@argument("name")
@argument("account")
@option("--role", type=click.Choice(["member", "admin", "owner"]), default="member")
@_printed
def add_to_organization(client: Client, name: str, account: str, role: str) -> Result:
    """Add an account, or change its role."""
    path = f"{_organization(name)}/members/{account_name(account)}"
    return client.request("PUT", path, role=role), [f"{account} has the role {role} in {name}."]


@org.command("remove")
@argument("name")
@argument("account")
@_printed
def remove_from_organization(client: Client, name: str, account: str) -> Result:
    """Take an account out."""
    path = f"{_organization(name)}/members/{account_name(account)}"
    return client.request("DELETE", path), [f"{account} is not in {name}."]


@member.command("list")
@argument("app")
@_printed
def list_members(client: Client, app: str) -> Result:
    """Show an app's members."""
    found = client.request("GET", f"/apps/{app_name(app)}/members")
    return found, found["members"] or [f"{app} has no members."]


@member.command("add")
@argument("app")
@argument("account")
@_printed
def add_member(client: Client, app: str, account: str) -> Result:
    """Let an account reach an app."""
    client.app(app).add_member(account)
    return None, [f"{account} is a member of {app}."]


@member.command("remove")
@argument("app")
@argument("account")
@_printed
def remove_member(client: Client, app: str, account: str) -> Result:
    """End an account's membership."""
    client.app(app).remove_member(account)
    return None, [f"{account} is no member of {app}."]


def _organization(name: str) -> str:
    return f"/organizations/{account_name(name, 'an organization')}"
