"""The main module of the Python runtime. It runs only inside WebAssembly.

Its top level runs once, when the runtime is built, and every instance starts from a copy of the
memory that it leaves. There are no files by then, so all that apps may import is imported here.
"""

import asyncio
import gc
import importlib
import io
import logging
import os
import pkgutil
import random
import sys
import time
import warnings
import zoneinfo
from collections.abc import Iterable
from contextlib import suppress
from importlib import resources
from typing import Any, NoReturn

import wit_world  # type: ignore[import-not-found]

from shoal.sdk import failures, repeatable
from shoal.sdk.attempt import current
from shoal.sdk.errors import NO_ASYNCIO
from shoal.sdk.guest import VERSION, Guest
from shoal.sdk.host import dumps, loads
from shoal.sdk.importer import Importer

# Programs, and tools for a terminal or a desktop. Some of them act when they are imported.
LEFT_OUT = {
    *("__main__", "_pyrepl", "antigravity", "ensurepip", "idlelib", "pydoc_data", "test"),
    *("this", "tkinter", "turtle", "turtledemo", "venv"),
}


def import_all(names: Iterable[str]) -> None:
    for name in names:
        if name.rpartition(".")[2] not in LEFT_OUT:
            with suppress(ImportError, AttributeError):  # it needs what WebAssembly lacks
                path = getattr(importlib.import_module(name), "__path__", [])
                import_all(module.name for module in pkgutil.iter_modules(path, f"{name}."))


def keep_time_zones() -> None:
    data = resources.files("tzdata")
    names = data.joinpath("zones").read_text().split()
    zones = {name: data.joinpath(f"zoneinfo/{name}").read_bytes() for name in names}

    def load(key: str) -> io.BytesIO:
        if key not in zones:
            raise zoneinfo.ZoneInfoNotFoundError(f"No time zone found with key {key}")
        return io.BytesIO(zones[key])

    zoneinfo.reset_tzpath([])
    vars(sys.modules["zoneinfo._common"])["load_tzdata"] = load
    zoneinfo.available_timezones = lambda: set(zones)


def refuse_to_wait(*args: Any, **options: Any) -> NoReturn:
    raise RuntimeError(NO_ASYNCIO)


def forbid_waiting() -> None:
    time.sleep = asyncio.run = refuse_to_wait
    for module in (asyncio, asyncio.events):  # all the rest of asyncio begins with one of these
        for name in ("new_event_loop", "get_event_loop", "get_running_loop"):
            setattr(module, name, refuse_to_wait)


class Log(io.TextIOBase):
    def write(self, text: str) -> int:
        if attempt := current.get():
            attempt.print(text)
        return len(text)


class WitWorld(wit_world.WitWorld):  # type: ignore[misc]
    guest: Guest  # on the class, since each call gets a new object

    def load(self, request: str) -> str:
        random.seed()  # or every instance would repeat the numbers that the build left
        sources = loads(request)["sources"]
        try:
            app = Importer(sources).import_app()
            WitWorld.guest = Guest(app, wit_world.ask, sources, random.seed)
        except BaseException as error:
            return dumps({"version": VERSION, "failure": failures.of_load(error, sources)})
        return self.guest.describe()

    def run(self, request: str) -> str:
        return self.guest.run(request)


with warnings.catch_warnings(action="ignore"):
    import_all(sorted(sys.stdlib_module_names))
keep_time_zones()
forbid_waiting()
repeatable.install()
sys.stdout = sys.stderr = Log()
logging.basicConfig(level=logging.INFO, format="%(levelname)s %(name)s: %(message)s")
os.environ.clear()
sys.path.clear()
# A collection that walked these objects would be slow, and would copy their pages.
gc.collect()
gc.freeze()
