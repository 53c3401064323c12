"""The `shoal` command."""

import io
import sys

from shoal.cli import output
from shoal.errors import ShoalError

INTERRUPTED = 130


def main() -> None:
    try:
        sys.exit(_run())
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def _run() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # httpx would load its own command line, which takes a fifth of the time of ours.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    # These are slow to load, and Ctrl-C must be quiet meanwhile too.
    import typer

    from shoal.cli.commands import commands
    from shoal.sdk import AppError

    try:
        return commands(sys.argv[1:] or ["--help"], "shoal", standalone_mode=False) or 0
    except (ShoalError, AppError) as error:
        output.error(str(error))
        return 1
    except typer.TyperException as error:
        output.error(f"{error.format_message()} (see shoal --help)")
        return 2
    except typer.Abort:
        return 1
