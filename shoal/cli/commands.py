"""Each command: what it takes, and what it asks of the client."""

import sys
from collections.abc import Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import click
from click import argument, option

from shoal import values
from shoal.cli import (
    arguments,
    backups,
    chains,
    credentials,
    dev,
    hosts,
    membership,
    new,
    output,
    people,
    reports,
)
from shoal.cli.connection import PATH, connect, name_of, of_a_cluster
from shoal.client import Answer, App, AppError, EventGap, ShoalError, Update

NUMBER = click.IntRange(min=0)
ARGS = "ARGS are name=value and name:=json pairs, or one JSON object."


@click.group(
    commands=[*hosts.COMMANDS, *people.GROUPS, *credentials.GROUPS, membership.ops],
    context_settings={"help_option_names": ["-h", "--help"]},
)
def commands() -> None:
    """Stateful Python apps, sandboxed in WebAssembly and replicated on Ray."""


commands.add_command(backups.backup)
commands.add_command(backups.restore)


@commands.command()
@argument("paths", metavar="[PATH]...", type=PATH, nargs=-1)
@option(
    "--data",
    type=PATH,
    default=".shoal",
    envvar="SHOAL_DATA",
    show_default=True,
    help="Where the cluster keeps everything.",
)
@option(
    "--port",
    type=click.IntRange(1, 65535),
    default=8400,
    show_default=True,
    help="The first node's port.",
)
@option("--nodes", type=int, help="How many nodes. A new cluster gets 3.")
@option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@option("--tls-cert", type=PATH, help="The certificate and its chain, in PEM.")
@option("--tls-key", type=PATH, help="The certificate's key, in PEM.")
@option("--behind-proxy", is_flag=True, help="Listen beyond loopback without TLS: a proxy ends it.")
@option("--url", multiple=True, help="Where clients reach a node. Give it once for each node.")
def up(
    paths: Sequence[Path],
    data: Path,
    port: int,
    nodes: int | None,
    host: str,
    tls_cert: Path | None,
    tls_key: Path | None,
    behind_proxy: bool,
    url: Sequence[str],
) -> None:
    """Run a cluster here until Ctrl-C, and deploy each PATH."""
    from shoal import launch  # it loads Ray

    listening = launch.Listening(host, tls_cert, tls_key, behind_proxy, url)
    launch.up(list(paths), data, port, nodes, listening)


@commands.command(epilog="ARGS go to the app's init: name=text and name:=json, or one JSON object.")
@argument("path", type=PATH)
@argument("args", nargs=-1)
@option("--name", help="By default, the file's or the folder's name.")
@option("--replicas", type=int, help="By default 3, or every node if there are fewer.")
@option("--access", help="Who reaches the app. By default, members.")
@option("--organization", help="The organization that the app belongs to.")
@option(
    "--allow-fetch",
    metavar="HOST[:PORT]",
    multiple=True,
    help="Let the app fetch from this host. It needs the ops key, and may be repeated.",
)
@option(
    "--drop",
    metavar="NAME",
    multiple=True,
    help="Let an upgrade lose this collection, or collection.field. It may be repeated.",
)
@of_a_cluster
def deploy(
    path: Path,
    args: Sequence[str],
    name: str | None,
    replicas: int | None,
    access: str | None,
    organization: str | None,
    allow_fetch: Sequence[str],
    drop: Sequence[str],
    data: Path | None,
    as_json: bool,
) -> None:
    """Make an app of a .py file, a folder, a .zip or a .wasm, or upgrade the one there is."""
    given = arguments.parse(args, is_text=lambda *_: True)  # there is no ABI to ask yet
    record = connect(data).deploy(
        path, name_of(path, name), given, replicas, access, allow_fetch, organization, drop
    )
    if as_json:
        output.for_programs(record)
    else:
        reports.deployed(record)


commands.add_command(dev.dev)
commands.add_command(new.new)


@commands.command(epilog=ARGS)
@argument("app")
@argument("method")
@argument("args", nargs=-1)
@option("--idempotency-key", help="Calls with the same key take effect once.")
@of_a_cluster
def call(
    app: str,
    method: str,
    args: Sequence[str],
    idempotency_key: str | None,
    data: Path | None,
    as_json: bool,
) -> None:
    """Run a method, commit its changes, and print its result."""
    target = connect(data).app(app).options(idempotency_key=idempotency_key)
    _show(target.intent(method, **_parsed(target, method, args)), as_json)


@commands.command(epilog=ARGS)
@argument("app")
@argument("method")
@argument("args", nargs=-1)
@option("--stale", is_flag=True, help="Read one replica: it needs no majority, but may be behind.")
@option("--min-index", type=NUMBER, help="Read no state older than this entry.")
@option("--node", help="Read the replica on this node. The view is then stale.")
@of_a_cluster
def view(
    app: str,
    method: str,
    args: Sequence[str],
    stale: bool,
    min_index: int | None,
    node: str | None,
    data: Path | None,
    as_json: bool,
) -> None:
    """Run a method without changes, and print its result."""
    target = connect(data).app(app)
    target = target.options(consistency="stale" if stale else None, min_index=min_index, node=node)
    _show(target.observe(method, **_parsed(target, method, args)), as_json)


@commands.command(epilog=ARGS)
@argument("app")
@argument("method")
@argument("args", nargs=-1)
@option("--count", type=NUMBER, help="Stop after this many results.")
@of_a_cluster
def watch(
    app: str, method: str, args: Sequence[str], count: int | None, data: Path | None, as_json: bool
) -> None:
    """Print a view's result, and again whenever it changes, until Ctrl-C."""
    target = connect(data).app(app)
    with target.watch(method, **_parsed(target, method, args)) as stream:
        while True:
            try:
                for update in islice(stream, count):
                    _show(update, as_json)
                    count = count and count - 1
                return
            except (AppError, ShoalError) as error:
                if stream.failed:
                    raise
                output.error(str(error))


@commands.command()
@argument("app")
@option("--from", "start", type=NUMBER, help="Begin at this entry, and not from now.")
@option("--kind", multiple=True, help="Only this kind. It may be repeated.")
@option("--count", type=NUMBER, help="Stop after this many events.")
@of_a_cluster
def events(
    app: str,
    start: int | None,
    kind: Sequence[str],
    count: int | None,
    data: Path | None,
    as_json: bool,
) -> None:
    """Follow an app's events, until Ctrl-C."""
    show = output.for_programs if as_json else reports.event
    with connect(data).app(app).events(start, kind=kind) as stream:
        while True:
            try:
                for event in islice(stream, count):
                    show(event)
                    count = count and count - 1
                return
            except EventGap as gap:
                output.error(str(gap))


@commands.command()
@of_a_cluster
def apps(data: Path | None, as_json: bool) -> None:
    """List the apps that this account reaches."""
    records = connect(data).apps()
    if as_json:
        output.for_programs({"apps": records})
    else:
        reports.apps(records)


@commands.command()
@argument("app")
@of_a_cluster
def methods(app: str, data: Path | None, as_json: bool) -> None:
    """List an app's public methods, with their arguments."""
    public = [each for each in connect(data).app(app).abi()["methods"] if each["public"]]
    output.for_programs({"methods": public}) if as_json else reports.methods(public)


@commands.command()
@of_a_cluster
def console(data: Path | None, as_json: bool) -> None:
    """Print a link that signs a browser in to the console: once, within 15 minutes."""
    link = connect(data).console_link()
    output.for_programs({"link": link}) if as_json else output.line(link)


@commands.command()
@of_a_cluster
def status(data: Path | None, as_json: bool) -> None:
    """Show the nodes, and each app's replicas."""
    show = output.for_programs if as_json else reports.status
    show(connect(data).status())


@commands.command()
@argument("app")
@of_a_cluster
def logs(app: str, data: Path | None, as_json: bool) -> None:
    """Show what an app has printed or logged lately."""
    lines = connect(data).app(app).logs()
    if as_json:
        output.for_programs({"lines": lines})
    else:
        reports.logs(lines)


@commands.command()
@argument("app")
@option("--yes", "-y", is_flag=True, help="Don't ask first, even in a terminal.")
@of_a_cluster
def delete(app: str, yes: bool, data: Path | None, as_json: bool) -> None:
    """Delete an app and all its data."""
    target = connect(data).app(app)
    if not yes and sys.stdin.isatty():
        click.confirm(f"Delete {target.name} and all its data?", abort=True, err=True)
    target.delete()
    if as_json:
        output.for_programs({"deleted": target.name})
    else:
        output.line(f"Deleted {target.name}.")


@commands.command()
@argument("app", required=False)
@option("--replay", metavar="ID", help="Try a message again, with a fresh trail.")
@option("--discard", metavar="ID", help="Drop a message for good.")
@of_a_cluster
def parked(
    app: str | None, replay: str | None, discard: str | None, data: Path | None, as_json: bool
) -> None:
    """List parked messages: those that APP sent, with payloads, or all, with the ops key."""
    client = connect(data)
    if replay:
        client.replay(replay, app)
    if discard:
        client.discard(discard, app)
    if not (replay or discard):
        messages = client.parked(app)
        output.for_programs({"parked": messages}) if as_json else chains.parked(messages)
    elif as_json:
        output.for_programs({"replayed": replay, "discarded": discard})
    else:
        output.line(f"Replayed {replay}." if replay else f"Discarded {discard}.")


@commands.command()
@option("--mermaid", is_flag=True, help="Print a Mermaid flowchart.")
@of_a_cluster
def graph(mermaid: bool, data: Path | None, as_json: bool) -> None:
    """Show which receivers hear which apps, and the circles that they could close."""
    show = output.for_programs if as_json else chains.mermaid if mermaid else chains.graph
    show(connect(data).graph())


def _parsed(app: App, method: str, words: Sequence[str]) -> dict[str, Any]:
    @cache
    def schema() -> arguments.Schema:
        return next((each["args"] for each in app.abi()["methods"] if each["name"] == method), {})

    def is_text(name: str, text: str) -> bool:
        return values.takes_text(schema().get("properties", {}).get(name, {}), text)

    return arguments.parse(words, is_text)


def _show(answer: Answer | Update, as_json: bool) -> None:
    if as_json:
        output.for_programs(answer)
    else:
        output.line(output.readable(answer["result"], indent=2))
