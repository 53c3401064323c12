"""Each command: what it takes, and what it asks of the client."""

import sys
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from shoal.cli import arguments, output, reports
from shoal.client import Answer, App, Client, EventGap

# Someone is waiting. This is still long enough to pass one silent node, or an election.
RETRY_SECONDS = 10

commands = typer.Typer(
    help="Stateful Python apps, sandboxed in WebAssembly and replicated on Ray.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Name = Annotated[str, Argument(metavar="APP", help="The app's name.")]
Method = Annotated[str, Argument(metavar="METHOD", help="The method's name.")]
Words = Annotated[
    list[str] | None,
    Argument(metavar="ARGS", help="name=value and name:=json pairs, or one JSON object."),
]
Data = Annotated[
    Path | None,
    Option(help="The cluster's data folder. Without it: SHOAL_URL, SHOAL_DATA, or .shoal."),
]
AsJson = Annotated[bool, Option("--json", help="Print the whole answer as one line of JSON.")]


@commands.command()
def up(
    paths: Annotated[list[Path] | None, Argument(metavar="PATH", help="Apps to deploy.")] = None,
    data: Annotated[
        Path, Option(envvar="SHOAL_DATA", help="Where the cluster keeps everything.")
    ] = Path(".shoal"),
    port: Annotated[int, Option(min=1, max=65535, help="The first node's port.")] = 8400,
    nodes: Annotated[int | None, Option(help="How many nodes. A new cluster gets 3.")] = None,
) -> None:
    """Run a cluster on this machine, until Ctrl-C."""
    from shoal import launch  # it loads Ray

    launch.up(paths or [], data, port, nodes)


@commands.command()
def deploy(
    path: Annotated[
        Path, Argument(metavar="PATH", help="A .py file, a folder with app.py, a .zip or a .wasm.")
    ],
    words: Words = None,
    name: Annotated[str | None, Option(help="By default, the file's or folder's name.")] = None,
    replicas: Annotated[int | None, Option(help="By default 3, or every node if fewer.")] = None,
    access: Annotated[str | None, Option(help="Who reaches it. By default, members.")] = None,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Make a new app. ARGS go to its init: use name:=json for what isn't text."""
    args = arguments.parse(words or [], is_text=lambda *_: True)  # there is no ABI to ask yet
    with _connect(data) as client:
        record = client.deploy(path, name, args, replicas, access)
    if as_json:
        output.for_programs(record)
    else:
        output.line(f"Deployed {record['name']} on {', '.join(record['replicas'])}.")


@commands.command()
def call(
    name: Name,
    method: Method,
    words: Words = None,
    idempotency_key: Annotated[
        str | None, Option(help="Calls with the same key take effect once.")
    ] = None,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Run a method, commit what it changes, and print its result."""
    with _connect(data) as client:
        app = client.app(name).options(idempotency_key=idempotency_key)
        _show(app.intent(method, **_args(app, method, words)), as_json)


@commands.command()
def view(
    name: Name,
    method: Method,
    words: Words = None,
    stale: Annotated[
        bool, Option("--stale", help="Read one replica, which needs no majority but may be behind.")
    ] = False,
    min_index: Annotated[int | None, Option(help="Read no state older than this entry.")] = None,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Run a method without changing anything, and print its result."""
    with _connect(data) as client:
        app = client.app(name).options(consistency="stale" if stale else None, min_index=min_index)
        _show(app.observe(method, **_args(app, method, words)), as_json)


@commands.command()
def events(
    name: Name,
    start: Annotated[
        int | None, Option("--from", min=0, help="Begin at this entry, and not from now.")
    ] = None,
    kind: Annotated[list[str] | None, Option(help="Only this kind. May be repeated.")] = None,
    count: Annotated[int | None, Option(min=0, help="Stop after this many events.")] = None,
    data: Data = None,
    as_json: Annotated[bool, Option("--json", help="Print each event as a line of JSON.")] = False,
) -> None:
    """Follow an app's events, until Ctrl-C."""
    show = output.for_programs if as_json else reports.event
    with _connect(data) as client, client.app(name).events(start, kind=kind or ()) as stream:
        while True:
            try:
                for event in islice(stream, count):
                    show(event)
                    count = count and count - 1
                return
            except EventGap as gap:
                output.error(str(gap))


@commands.command()
def apps(data: Data = None, as_json: AsJson = False) -> None:
    """List the apps that this account reaches."""
    with _connect(data) as client:
        records = client.apps()
    if as_json:
        output.for_programs({"apps": records})
    else:
        reports.apps(records)


@commands.command()
def status(data: Data = None, as_json: AsJson = False) -> None:
    """Show the nodes, and each app's replicas."""
    with _connect(data) as client:
        (output.for_programs if as_json else reports.status)(client.status())


@commands.command()
def logs(name: Name, data: Data = None, as_json: AsJson = False) -> None:
    """Show what an app has printed or logged lately."""
    with _connect(data) as client:
        lines = client.app(name).logs()
    if as_json:
        output.for_programs({"lines": lines})
    else:
        reports.logs(lines)


@commands.command()
def delete(
    name: Name,
    yes: Annotated[bool, Option("--yes", "-y", help="Don't ask first in a terminal.")] = False,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Delete an app and all its data."""
    with _connect(data) as client:
        app = client.app(name)
        if not yes and sys.stdin.isatty():
            typer.confirm(f"Delete {app.name} and all its data?", abort=True, err=True)
        app.delete()
    if as_json:
        output.for_programs({"deleted": app.name})
    else:
        output.line(f"Deleted {app.name}.")


def _connect(data: Path | None) -> Client:
    return Client(data=data, retry_seconds=RETRY_SECONDS)


def _args(app: App, method: str, words: list[str] | None) -> dict[str, Any]:
    @cache
    def schema() -> arguments.Schema:
        return next((each["args"] for each in app.abi()["methods"] if each["name"] == method), {})

    def is_text(name: str, text: str) -> bool:
        return arguments.takes(schema().get("properties", {}).get(name, {}), text)

    return arguments.parse(words or [], is_text)


def _show(answer: Answer, as_json: bool) -> None:
    if as_json:
        output.for_programs(answer)
    else:
        output.line(output.readable(answer["result"], indent=2))
