"""The `shoal` command."""

import io
import os
import sys

from shoal.cli import output

INTERRUPTED = 130


def main() -> None:
    try:
        sys.exit(_run())
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def _run() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # httpx would load its own command line, with rich and pygments.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    # These are slow to load, and Ctrl-C must be quiet meanwhile too.
    import click

    from shoal.cli.commands import commands
    from shoal.client import AppError, ShoalError

    try:
        with commands.make_context("shoal", sys.argv[1:] or ["--help"]) as context:
            commands.invoke(context)
    except (ShoalError, AppError) as error:
        output.error(str(error))
        return 1
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "shoal"
        output.error(f"{error.format_message()} (see {command} --help)")
        return error.exit_code
    except click.exceptions.Exit as end:
        return end.exit_code
    except click.Abort:
        return 1
    return 0
