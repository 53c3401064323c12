"""Versions of one small app, and ways to look at what an upgrade has done."""

import asyncio
import threading
from contextlib import closing, contextmanager
from textwrap import dedent, indent
from unittest import mock

from shoal.replica.aftermath import UNTIDY, UNTOLD
from shoal.store import Reader
from tests.harness import error_of, eventually, ok, zipped

SOURCE = """\
from dataclasses import dataclass, field
from datetime import date
from shoal.sdk import App
app = App()

@dataclass
class Item:
{fields}

items = app.collection({name!r}, Item, {options})

@app.transition
def put(ctx, key: str, value: dict):
    items[key] = Item(**value)

@app.transition
def fill(ctx, first: int, count: int, value: dict):
    for n in range(first, first + count):
        items[f"{{n:06}}"] = Item(**value)

@app.observation
def all(ctx):
    return dict(items.scan(limit=20))

@app.observation
def size(ctx):
    return len(items)

@app.observation
def find(ctx, by: dict):
    return [key for key, _ in items.find(**by)]

@app.observation
def search(ctx, text: str):
    return sorted(hit.key for hit in items.search(text))

"""


def shop(fields="name: str", options="", more="", name="items"):
    lines = indent(fields.replace("; ", "\n"), "    ")
    return SOURCE.format(fields=lines, options=options, name=name) + dedent(more)


def upgrade(app, source, *drop, **options):
    bundle = ok(app.cluster.post("/bundles", content=zipped(source)))
    return app.post("/upgrade", {**bundle, "drop": drop}, **options)


def refused(app, source, *drop):
    """Why an upgrade is refused. It must have changed nothing."""
    before = ok(app.get()), stored(app)
    response = upgrade(app, source, *drop)
    assert error_of(response) == (422, "MIGRATION_FAILED"), response.text
    assert (ok(app.get()), stored(app)) == before
    return response.json()["error"]["message"]


def group_of(app):
    """On a light cluster."""
    wires = app.cluster.box.replicas.items()
    return next(group for (group, _), wire in list(wires) if wire.actor._app == app.name)


def stored(app):
    return rows_of(app.cluster.box, group_of(app))


def rows_of(box, group):
    """The live rows, once every running replica has the same ones and holds no others."""

    def of(node):
        reader = Reader(box.nodes[node].group_folder(group), box.settings)
        with closing(reader), reader.frozen():
            sizes = {space: keys for space, keys, _ in reader.sizes()}
            assert not sizes.keys() & {UNTIDY, UNTOLD}
            assert len(reader.places("")) == len(sizes)
            return {s: reader.scan(s, "", None, n + 1, False) for s, n in sizes.items()}

    def probe():
        first, *others = [of(node) for held, node in list(box.replicas) if held == group]
        assert all(other == first for other in others)
        return first

    return eventually(probe)


@contextmanager
def stopped_at(owner, method, nth=1):
    """The nth call of a method waits until the block ends. Gives a wait for that call."""
    real, calls, reached, going = getattr(owner, method), [], threading.Event(), threading.Event()

    async def slow(*args, **options):
        calls.append(method)
        if len(calls) == nth:
            reached.set()
            while not going.is_set():
                await asyncio.sleep(0.01)
        return await real(*args, **options)

    with mock.patch.object(owner, method, slow):
        try:
            yield lambda: eventually(reached.is_set)
        finally:
            going.set()
