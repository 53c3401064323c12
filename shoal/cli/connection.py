"""What every command that talks to a cluster takes."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path

import click
from click import option

from shoal.cli import output
from shoal.client import Client, ShoalError
from shoal.client.wire import Json
from shoal.names import app_name, source_name

# Someone is waiting. This is still long enough to pass one silent node, or an election.
RETRY_SECONDS = 10

Result = tuple[Json | None, list[str]]  # the answer, and the same for people

PATH = click.Path(path_type=Path)


def of_a_cluster(command: Callable[..., None]) -> Callable[..., None]:
    data = option("--data", type=PATH, help="The cluster's data folder, if not the nearest .shoal.")
    as_json = option("--json", "as_json", is_flag=True, help="Print whole answers, as JSON lines.")
    return data(as_json(command))


def connect(data: Path | None) -> Client:
    """A client that is closed when the command ends."""
    return click.get_current_context().with_resource(Client(data=data, retry_seconds=RETRY_SECONDS))


def name_of(path: Path, name: str | None) -> str:
    """The name that was given with --name, or else the file's or the folder's."""
    if name:
        return app_name(name)
    try:
        return app_name(source_name(path))
    except ShoalError as error:
        raise ShoalError(error.code, f"{error.message}. Choose one with --name") from None


def printed(action: Callable[..., Result]) -> Callable[..., None]:
    @of_a_cluster
    @wraps(action)
    def command(data: Path | None, as_json: bool, **given: object) -> None:
        answer, lines = action(connect(data), **given)
        output.for_programs(answer or {}) if as_json else output.line("\n".join(lines))

    return command
