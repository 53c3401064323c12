"""Makes the standard library's randomness and clock the same in every attempt of a run.

It changes the whole interpreter, so it is installed only in the sandbox.
"""

import gc
import os
import random
import sys
import time
from datetime import UTC, date, datetime, tzinfo
from typing import Any

from shoal.sdk.attempt import current

_urandom, _seed, _time, _time_ns = os.urandom, random.Random.seed, time.time, time.time_ns


def install() -> None:
    vars(os)["urandom"] = vars(random)["_urandom"] = urandom  # for uuid4 and secrets too
    _set(random.Random, "seed", seed)
    vars(random)["seed"] = vars(random)["_inst"].seed
    vars(time).update(time=seconds, time_ns=nanoseconds)
    _set(datetime, "now", classmethod(now))
    _set(datetime, "utcnow", classmethod(lambda cls: now(cls, UTC).replace(tzinfo=None)))
    _set(date, "today", classmethod(lambda cls: cls.fromtimestamp(seconds())))


def urandom(size: int, /) -> bytes:
    attempt = current.get()
    return attempt.random_bytes(size) if attempt else _urandom(size)


def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
    _seed(self, int.from_bytes(urandom(32)) if a is None else a, version)


def seconds() -> float:
    pinned = _pinned()
    return _time() if pinned is None else pinned


def nanoseconds() -> int:
    pinned = _pinned()
    return _time_ns() if pinned is None else int(pinned * 1e9)


def now(cls: type[datetime], tz: tzinfo | None = None) -> datetime:
    return cls.fromtimestamp(seconds(), tz)


def _pinned() -> float | None:
    attempt = current.get()
    if attempt is None:
        return None
    attempt.read_clock = True
    return attempt.pinned_now


def _set(kind: type, name: str, value: object) -> None:
    # A built-in type refuses setattr, and a subclass in its place would fail exact checks of type.
    [attributes] = gc.get_referents(vars(kind))
    attributes[name] = value
    sys._clear_type_cache()  # or the next look-up could find the old one
