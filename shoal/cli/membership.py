"""The operator's commands that change where things run. All need the ops key."""

import time

import click
from click import argument, option

from shoal.cli.connection import Result, printed
from shoal.client import Client

POLL_S = 0.2

ops = click.Group("ops", help="Hand over, move replicas and drain nodes. It needs the ops key.")


@ops.command()
@argument("app")
@argument("node")
@printed
def leader(client: Client, app: str, node: str) -> Result:
    """Make the replica on NODE lead APP."""
    return client.hand_over(app, node), [f"{node} leads {app}."]


@ops.command()
@argument("app")
@argument("source", metavar="FROM")
@argument("target", metavar="TO")
@printed
def move(client: Client, app: str, source: str, target: str) -> Result:
    """Move a replica of APP, and wait for it. The move goes on without this command."""
    moving = client.move(app, source, target)
    while any(a["app"] == moving["app"] and not a["settled"] for a in client.status()["apps"]):
        time.sleep(POLL_S)
    return moving | {"leaving": []}, [f"{app} is on {', '.join(moving['replicas'])}."]


@ops.command()
@argument("node")
@option("--undo", is_flag=True, help="Let the node take replicas again.")
@printed
def drain(client: Client, node: str, undo: bool) -> Result:
    """Begin to move all replicas off NODE."""
    if undo:
        client.undrain(node)
        return None, [f"{node} takes replicas again."]
    draining = client.drain(node)
    lines = [f"{node} is draining. It is empty once `shoal status` gives it 0 replicas."]
    if staying := draining["staying"]:
        lines.append(f"These only cease to lead there, until a node is added: {' '.join(staying)}")
    return draining, lines
