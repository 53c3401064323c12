"""The commands for an app's tokens and secrets."""

import re
import sys

import click
from click import argument, option

from shoal.cli.connection import Result, printed
from shoal.client import Client
from shoal.names import secret_name

token = click.Group("token", help="Credentials for one app.")
secret = click.Group("secret", help="What an app reads from ctx.secrets.")
GROUPS = [token, secret]


@token.command("create")
@argument("app")
@argument("subject", required=False)
@option("--ttl", type=float, default=3600, show_default=True, help="Its life, in seconds.")
@printed
def create_token(client: Client, app: str, subject: str | None, ttl: float) -> Result:
    """Print a token for one of the app's users, or without SUBJECT, for this account."""
    made = client.app(app).token(subject, ttl=ttl)
    return {"token": made}, [made]


@token.command("revoke")
@argument("app")
@argument("subject")
@printed
def revoke_tokens(client: Client, app: str, subject: str) -> Result:
    """End all the tokens that a subject has been given so far."""
    client.app(app).revoke(subject)
    return None, [f"Revoked the tokens of {subject}."]


@secret.command("set", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
@argument("app")
@argument("name")
@printed
def set_secret(client: Client, app: str, name: str) -> Result:
    """Set a secret to what comes on standard input, less one last line break, or ask for it."""
    if click.get_current_context().args:  # click's own error would quote it
        raise click.UsageError("other programs can read arguments: pipe the value in, or type it")
    client.app(app).set_secret(secret_name(name), _value(name))
    return None, [f"Set {name}."]


@secret.command("list")
@argument("app")
@printed
def list_secrets(client: Client, app: str) -> Result:
    """Name the app's secrets."""
    names = client.app(app).secrets()
    return {"secrets": names}, names or [f"{app} has no secrets."]


@secret.command("delete")
@argument("app")
@argument("name")
@printed
def delete_secret(client: Client, app: str, name: str) -> Result:
    """Delete a secret."""
    client.app(app).delete_secret(name)
    return None, [f"Deleted {name}."]


def _value(name: str) -> str:
    if sys.stdin.isatty():
        return str(click.prompt(name, hide_input=True, err=True))
    try:
        return re.sub(r"\r?\n\Z", "", sys.stdin.buffer.read().decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise click.UsageError("a secret is text in UTF-8: encode other bytes as base64") from None
