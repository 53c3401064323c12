"""The command that starts a new app."""

import shlex
from importlib.resources import files
from pathlib import Path

import click
from click import argument

from shoal.cli import output
from shoal.cli.connection import PATH
from shoal.errors import ShoalError
from shoal.names import app_name

FILES = ("app.py", "test_app.py")


@click.command()
@argument("folder", metavar="NAME", type=PATH)
def new(folder: Path) -> None:
    """Write a small app with a test into the folder NAME."""
    name, path = app_name(folder.resolve().name), shlex.quote(str(folder))
    if taken := [folder / file for file in FILES if (folder / file).exists()]:
        raise ShoalError("EXISTS", f"{taken[0]} exists: choose another name")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file in FILES:
            (folder / file).write_bytes(files("shoal.starter").joinpath(file).read_bytes())
    except OSError as error:
        raise ShoalError("BAD_REQUEST", f"can't write {error.filename}: {error.strerror}") from None
    output.line(f"Wrote {' and '.join(str(folder / file) for file in FILES)}.")
    output.line(f"  Test it:  pytest {path}")
    output.line(f"  Run it:   shoal dev {path}")
    output.line(f'  Call it:  shoal call {name} add text="Water the plants"')
