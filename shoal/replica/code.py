"""An app's bundle lies in its own state, so a replica needs nothing else to run it."""

from typing import TYPE_CHECKING

from shoal import chunks, values
from shoal.directory import DIRECTORY
from shoal.runs import Outcome, State
from shoal.sandbox import Program

if TYPE_CHECKING:
    from shoal.settings import Settings

SPACE = "!bundle"


def stage(args: bytes) -> Outcome:
    """The outcome of `__stage`, which stores one chunk of the bundle."""
    chunk = values.decode(args)
    return Outcome(writes=[(SPACE, f"{chunk['number']:06}", values.encode(chunk["data"]))])


def load(group: str, settings: "Settings", state: State, *, views: bool) -> Program:
    if group == DIRECTORY:
        from shoal.directory.app import app

        return Program.native(app, settings, views=views)
    rows = state.scan(SPACE, "", None, state.count(SPACE), False)
    return Program.load(chunks.join(values.decode(data) for _, data in rows), settings, views=views)
