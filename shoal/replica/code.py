"""An app's bundle lies in its own state, so a replica needs nothing else to run it."""

import hashlib
import sys
from types import SimpleNamespace
from typing import TYPE_CHECKING, cast

from msgspec import json

from shoal import chunks, values
from shoal.abi import Abi
from shoal.directory import DIRECTORY
from shoal.replica.turns import Home
from shoal.runs import State, Write
from shoal.sandbox import Program

if TYPE_CHECKING:
    from shoal.settings import Settings

SPACE = "!bundle"
# The ABI under which the state was written, so that a bundle that no longer loads can be replaced.
ABI = "!abi"


def stage(args: bytes) -> Write:
    """What `__stage` writes: one chunk of the bundle."""
    return chunk(**values.decode(args))


def chunk(number: int, data: str) -> Write:
    return SPACE, f"{number:06}", values.encode(data)


def declare(abi: Abi) -> Write:
    return ABI, "", values.encode(abi)


def declared(state: State) -> Abi:
    row = state.get(ABI, "")
    assert row, "an app starts by declaring its ABI"
    return json.decode(row, type=Abi)


def bundle(state: State) -> bytes:
    rows = state.scan(SPACE, "", None, state.count(SPACE), False)
    return chunks.join(values.decode(data) for _, data in rows)


def digest(state: State) -> str:
    return hashlib.sha256(bundle(state)).hexdigest()


def load(home: Home, state: State, *, views: bool) -> Program:
    settings = home.settings
    if home.id == DIRECTORY:
        from shoal.directory.app import app

        # Its lists are bounded by the number of apps, and may be longer than any app's view.
        roomy = SimpleNamespace(**vars(settings) | {"max_view_bytes": sys.maxsize})
        return Program.native(app, cast("Settings", roomy), views=views)
    return Program.load(bundle(state), settings, views=views, issuer=(home.id, home.secret))
