"""Whose private rows a guest may read and write."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache

from shoal.errors import ShoalError
from shoal.sandbox.protocol import Broken, GuestRun, GuestWrite
from shoal.sdk.layout import DUE, PRIVATE, split_private


@lru_cache(maxsize=4096)
def prefix(caller: str) -> str:
    """What a caller's spaces begin with. A hash, since a name may be long and hold anything."""
    return f"{PRIVATE}{hashlib.sha256(caller.encode()).hexdigest()[:32]}/"


def check_read(space: str, batch: Sequence[GuestRun]) -> None:
    """The host can't see which run of a batch asks, so it answers for all their callers."""
    owner = split_private(space)[0]
    if not (owner or space == DUE):  # whose keys name the private entities that will expire
        return
    if not any(run.method == "__expire" or run.private == owner for run in batch):
        raise Broken("TRAP", "The app asked for private rows that aren't its caller's")


def check_write(write: GuestWrite, run: GuestRun) -> None:
    owner = split_private(write.key.partition(":")[2] if write.space == DUE else write.space)[0]
    expiring = run.method == "__expire" and not write.value
    if owner and owner != run.private and not expiring:
        raise ShoalError("BAD_RESULT", "A run may write only its own caller's private rows")
