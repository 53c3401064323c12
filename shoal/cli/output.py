"""Printing. Whatever an app or its users wrote is shown as text, and can't steer the terminal."""

import json
import re
import sys
from collections.abc import Iterable, Sequence

# Control characters other than tab and newline, and those that reorder or break a line.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def safe(text: str) -> str:
    """The escapes are JSON's, so a JSON text keeps its meaning."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def one_line(text: str) -> str:
    return safe(text).replace("\n", "\\n")


def line(text: str) -> None:
    print(safe(text), flush=True)


def error(text: str) -> None:
    print(f"shoal: {one_line(text)}", file=sys.stderr)


def readable(value: object, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False)


def for_programs(value: object) -> None:
    """One line of JSON, in ASCII, which any locale can print."""
    line(json.dumps(value))


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    # Loading rich takes longer than a call does.
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    grid = Table(*(Column(name, overflow="fold") for name in columns), box=None, pad_edge=False)
    for row in rows:
        grid.add_row(*(Text("-" if cell is None else one_line(str(cell))) for cell in row))
    # A pipe has no width to fit, and what reads it wants one line for each row.
    Console(width=None if sys.stdout.isatty() else 10_000).print(grid)
