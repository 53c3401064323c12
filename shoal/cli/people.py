"""The commands for accounts, keys, organizations and members."""

from datetime import datetime

import click
from click import argument, option

from shoal.cli.connection import Result, printed
from shoal.client import Client
from shoal.names import account_name, app_name

account = click.Group("account", help="Make and show accounts.")
key = click.Group("key", help="This account's API keys.")
org = click.Group("org", help="Organizations and their members.")
member = click.Group("member", help="The accounts that reach an app.")
GROUPS = [account, key, org, member]


@account.command("create")
@argument("name")
@printed
def create_account(client: Client, name: str) -> Result:
    """Make an account, and show its key once. It needs the ops key."""
    made = client.create_account(name)
    return made, [f"The key of {name}, which can't be shown again:", made["key"]]


@account.command("show")
@printed
def show_account(client: Client) -> Result:
    """Name the account whose key is in use."""
    name = client.account()
    return {"account": name}, [name]


@key.command("create")
@printed
def create_key(client: Client) -> Result:
    """Make another key, and show it once."""
    made = client.request("POST", "/account/keys")
    return made, [f"The key {made['id']}, which can't be shown again:", made["key"]]


@key.command("list")
@printed
def list_keys(client: Client) -> Result:
    """Show each key's id, and when it was made."""
    found = client.request("GET", "/account/keys")
    rows = [(each["id"], datetime.fromtimestamp(each["created"])) for each in found["keys"]]
    return found, [f"{id}  {made:%Y-%m-%d %H:%M}" for id, made in rows]


@key.command("revoke")
@argument("id")
@printed
def revoke_key(client: Client, id: str) -> Result:
    """Stop a key from working."""
    return client.request("DELETE", f"/account/keys/{account_name(id, 'a key')}"), [
        f"Revoked {id}."
    ]


@org.command("create")
@argument("name")
@printed
def create_organization(client: Client, name: str) -> Result:
    """Make an organization, with this account as its owner."""
    return client.request("POST", "/organizations", name=name), [f"Created {name}."]


@org.command("list")
@printed
def list_organizations(client: Client) -> Result:
    """Show this account's organizations, with its role in each."""
    found = client.request("GET", "/organizations")
    lines = [f"{each['name']}  {each['role']}" for each in found["organizations"]]
    return found, lines or ["This account is in no organization."]


@org.command("show")
@argument("name")
@printed
def show_organization(client: Client, name: str) -> Result:
    """Show an organization's members."""
    found = client.request("GET", _organization(name))
    return found, [f"{account}  {role}" for account, role in found["members"].items()]


@org.command("add")
@argument("name")
@argument("account")
@option("--role", type=click.Choice(["member", "admin", "owner"]), default="member")
@printed
def add_to_organization(client: Client, name: str, account: str, role: str) -> Result:
    """Add an account, or change its role."""
    path = f"{_organization(name)}/members/{account_name(account)}"
    return client.request("PUT", path, role=role), [f"{account} has the role {role} in {name}."]


@org.command("remove")
@argument("name")
@argument("account")
@printed
def remove_from_organization(client: Client, name: str, account: str) -> Result:
    """Take an account out."""
    path = f"{_organization(name)}/members/{account_name(account)}"
    return client.request("DELETE", path), [f"{account} is not in {name}."]


@member.command("list")
@argument("app")
@printed
def list_members(client: Client, app: str) -> Result:
    """Show an app's members."""
    found = client.request("GET", f"/apps/{app_name(app)}/members")
    return found, found["members"] or [f"{app} has no members."]


@member.command("add")
@argument("app")
@argument("account")
@printed
def add_member(client: Client, app: str, account: str) -> Result:
    """Let an account reach an app."""
    client.app(app).add_member(account)
    return None, [f"{account} is a member of {app}."]


@member.command("remove")
@argument("app")
@argument("account")
@printed
def remove_member(client: Client, app: str, account: str) -> Result:
    """End an account's membership."""
    client.app(app).remove_member(account)
    return None, [f"{account} is no member of {app}."]


def _organization(name: str) -> str:
    return f"/organizations/{account_name(name, 'an organization')}"
