"""The leader's own work on blobs: the steps of an upload, and dropping what is due.

They read what runs write, so each takes its turn in the writer's queue.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from math import inf
from typing import TYPE_CHECKING

from msgspec import msgpack

from shoal import blobs, values
from shoal.errors import ShoalError
from shoal.runs import Outcome, Run, State, Write

if TYPE_CHECKING:
    from shoal.settings import Settings

SWEEP = "__sweep_blobs"
# Their arguments are a list in MessagePack, so a chunk travels as it is.
STEPS = frozenset(("__begin_upload", "__add_chunk", "__finish_upload", "__abandon_upload", SWEEP))


def step(run: Run, state: State, settings: "Settings") -> Outcome:
    changes, result = blobs.Changes(state, settings, time.time()), None
    try:
        match run.method:
            case "__begin_upload":
                result = changes.begin()
            case "__add_chunk":
                changes.add(*msgpack.decode(run.args))
            case "__finish_upload":
                upload, id, size = msgpack.decode(run.args)
                changes.finish(upload, id, size)
                changes.hold(id)
            case "__abandon_upload":
                changes.abandon(*msgpack.decode(run.args))
            case _:
                changes.sweep()
    except ShoalError as error:
        return Outcome(failure=error.failure)
    return Outcome(values.encode(result), changes.writes())


def entries(staged: list[Write], limit: int) -> Iterator[list[Write]]:
    """The writes in order, in lists of at most `limit` bytes, or of one write."""
    some: list[Write] = []
    size = 0
    for write in staged:
        more = len(write[0]) + len(write[1]) + len(write[2] or b"")
        if some and size + more > limit:
            yield some
            some, size = [], 0
        some.append(write)
        size += more
    if some:
        yield some


async def collect(
    applied: State, sweep: Callable[[], Awaitable[bool]], settings: "Settings"
) -> None:
    """Sweep whenever something is due. `sweep` says whether it succeeded."""
    # Only an abandoned upload comes due sooner than this, and that one can wait.
    longest_s = min(settings.upload_seconds, settings.blob_linger_seconds)
    while True:
        due = blobs.next_due(applied)
        if (wait_s := (inf if due is None else due) - time.time()) > 0:
            await asyncio.sleep(min(wait_s, longest_s))
        elif not await sweep():
            await asyncio.sleep(longest_s)
