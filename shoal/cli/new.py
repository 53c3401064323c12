"""The command that starts a new app."""

import re
import shlex
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

import click
from click import argument

from shoal.cli import output
from shoal.cli.connection import PATH
from shoal.errors import ShoalError
from shoal.names import app_name


@click.command()
@argument("folder", metavar="NAME", type=PATH)
def new(folder: Path) -> None:
    """Write a small app with a test into the folder NAME."""
    name, path = app_name(folder.resolve().name), shlex.quote(str(folder))
    # pytest can't collect two test files of one name, so each app's has its own.
    test = re.sub(r"\W", "_", f"test_{name}")
    copies = {folder / "app.py": "app.py", folder / f"{test}.py": "test_app.py"}
    if taken := [copy for copy in copies if copy.exists()]:
        raise ShoalError("EXISTS", f"{taken[0]} exists: choose another name")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for copy, original in copies.items():
            copy.write_bytes(files("shoal.starter").joinpath(original).read_bytes())
    except OSError as error:
        raise ShoalError("BAD_REQUEST", f"can't write {error.filename}: {error.strerror}") from None
    output.line(f"Wrote {' and '.join(map(str, copies))}.")
    install = "" if find_spec("pytest") else "pip install pytest && "
    output.line(f"  Test it:  {install}pytest {path}")
    output.line(f"  Run it:   shoal dev {path}")
    output.line(f'  Call it:  shoal call {name} add text="Water the plants"')
