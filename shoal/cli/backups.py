"""The commands that write a backup, and make an app of one."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import click
from click import argument, option

from shoal.cli import output, reports
from shoal.cli.connection import PATH, connect, of_a_cluster
from shoal.client.backups import Progress


@click.command()
@argument("app")
@argument("file", type=PATH, required=False)
@option("--overwrite", is_flag=True, help="Replace FILE if it exists, once the new one is whole.")
@of_a_cluster
def backup(app: str, file: Path | None, overwrite: bool, data: Path | None, as_json: bool) -> None:
    """Write a backup of a running app to FILE.

    If FILE is a folder or is left out, the backup is named after the app and the time.
    """
    target, file = connect(data).app(app), file or Path()
    if file.is_dir():
        file /= f"{target.name}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.backup"
    with _bar("Backing up") as progress:
        made = target.backup(file, overwrite=overwrite, progress=progress)
    if as_json:
        output.for_programs({**made, "file": str(file)})
    else:
        output.line(
            f"Wrote {file}: {made['app']} at index {made['index']}, {made['bytes']:,} bytes."
        )


@click.command()
@argument("file", type=PATH)
@option("--name", help="By default, the name that the app had.")
@option("--replicas", type=int, help="By default as many as it had, or every node if fewer.")
@option("--access", help="Who reaches the app. By default, members.")
@option("--organization", help="The organization that the app belongs to.")
@option("--park", is_flag=True, help="Park its pending messages, and don't deliver them.")
@of_a_cluster
def restore(
    file: Path,
    name: str | None,
    replicas: int | None,
    access: str | None,
    organization: str | None,
    park: bool,
    data: Path | None,
    as_json: bool,
) -> None:
    """Make a new app of a backup. Its name must be free."""
    with _bar("Restoring") as progress:
        record = connect(data).restore(
            file,
            name,
            replicas=replicas,
            access=access,
            organization=organization,
            park=park,
            progress=progress,
        )
    if as_json:
        output.for_programs(record)
    else:
        output.line(f"Restored {record['name']} on {', '.join(record['replicas'])}.")
        reports.warnings(record)


@contextmanager
def _bar(title: str) -> Iterator[Progress | None]:
    """A bar on the terminal, if there is one, which goes when the work ends."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.DownloadColumn(), progress.TimeRemainingColumn())
    with progress.Progress(title, *columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
