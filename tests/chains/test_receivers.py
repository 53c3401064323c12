import os
import subprocess
import sys

import pytest

from tests.chains.scripts import error, take_parked
from tests.harness import App, eventually, ok

SHELF = """
from typing import Any
from shoal.sdk import App
app = App()
things = app.collection("things", Any)
app.event("closed", on="updated", when=lambda change: change.after == "closed")

@app.transition
def put(ctx, key, value, keep=True):
    things[key] = value
    if not keep:
        ctx.discard()

@app.transition
def drop(ctx, key):
    del things[key]

@app.transition
def clear(ctx):
    things.clear()

@app.unmanaged
def repair(ctx, key, value):
    things[key] = value

@app.transition
def say(ctx, kind, data):
    ctx.emit(kind, data)
"""

EAR = """
from dataclasses import asdict
from shoal.sdk import App, Change
app = App()
heard = app.collection("heard", list)

def listen(name, **options):
    def receiver(ctx, event: Change):
        heard.setdefault(name, []).append(asdict(event))
    receiver.__name__ = name
    app.transition(**options)(receiver)

for event in ("created", "updated", "deleted", "sync", "closed"):
    listen(event, on=f"shelf.{event}")
listen("picky", on="default.shelf.sync", when=lambda change: change.key == "picked")

@app.transition(on="shelf.said.aloud")
def said(ctx, event):
    heard.setdefault("said", []).append([event, ctx.caller, ctx.trail, ctx.readonly])

@app.observation
def all(ctx):
    return dict(heard)
"""


@pytest.fixture(scope="module")
def ear(light):
    """It is deployed before the app that it hears."""
    with light.deploy(EAR, "ear", replicas=1) as app:
        yield app


def change(key, before, after):
    return {"collection": "things", "key": key, "before": before, "after": after}


def test_receivers_hear_changes_narrower_events_and_emitted_kinds(light, ear):
    with light.deploy(SHELF, "shelf", replicas=1) as shelf:
        calls = [
            ("put", {"key": "picked", "value": "open"}),
            ("put", {"key": "picked", "value": "open"}),
            ("put", {"key": "picked", "value": "lost", "keep": False}),
            ("repair", {"key": "quiet", "value": 1}),
            ("put", {"key": "picked", "value": "closed"}),
            ("drop", {"key": "quiet"}),
            ("say", {"kind": "created", "data": "for streams only"}),
            ("say", {"kind": "said.aloud", "data": {"n": 1}}),
        ]
        ok(shelf.post("/batch", {"calls": [{"method": m, "args": args} for m, args in calls]}))
        heard = eventually(lambda: "said" in (all := ear.view("all")) and all)
    created, closed = change("picked", None, "open"), change("picked", "open", "closed")
    deleted = change("quiet", 1, None)
    trail = ["exposition", "default.shelf.say", "~default.shelf.said.aloud", "default.ear.said"]
    assert heard == {
        "created": [created],
        "updated": [closed],
        "closed": [closed],
        "deleted": [deleted],
        "sync": [created, closed, deleted],
        "picky": [created, closed],
        "said": [[{"n": 1}, light.account, trail, False]],
    }
    error(ear.intent("said", {"event": 1}), 404, "METHOD_NOT_FOUND")


def test_a_receiver_hears_an_app_that_was_deleted_and_created_again(light, ear):
    for life in ("second", "third"):
        with light.deploy(SHELF, "shelf", replicas=1) as shelf:
            shelf.call("say", kind="said.aloud", data=life)
            eventually(lambda life=life: ear.view("all").get("said", [[0]])[-1][0] == life)


def test_a_run_whose_events_would_be_too_large_is_refused(light, ear):
    with light.deploy(SHELF, "shelf", replicas=1) as shelf:
        for key in "abcdefghijklmno":
            shelf.call("repair", key=key, value="x" * 400_000)
        error(shelf.intent("clear"), 413, "TOO_LARGE")
        assert ok(shelf.get("/storage"))["keys"] == 15


def test_an_app_of_another_owner_hears_nothing(light, ear):
    account, key = light.new_account()
    spy = light.deploy(EAR, f"{account}.ear", key=key, replicas=1)
    with light.deploy(SHELF, "shelf", replicas=1) as shelf:
        shelf.call("say", kind="said.aloud", data="private")
        eventually(lambda: ear.view("all").get("said", [[0]])[-1][0] == "private")
        assert ok(spy.viewed("all", key=key))["result"] == {}
    ok(light.request("DELETE", spy.path, key=key))


MIRROR = """
from shoal.sdk import App, Change
app = App()
counts = app.collection("counts", int)

@app.init
def init(ctx):
    counts["plain"] = counts["careful"] = 0

@app.transition(on="{other}.updated", public=True, when=lambda c: c.key == "plain" or c.after < 4)
def {method}(ctx, event: Change):
    counts[event.key] = event.after + 1

@app.observation
def read(ctx, name):
    return counts[name]
"""


def shoal(light, *words):
    command = [sys.executable, "-m", "shoal", *words]
    environment = {**os.environ, "SHOAL_DATA": str(light.data)}
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, check=True
    ).stdout


def test_apps_that_update_each_other_are_warned_written_twice_and_parked(light):
    orders = ok(
        light.create(MIRROR.format(other="ledger", method="refresh"), "store.orders", replicas=1)
    )
    ledger = ok(
        light.create(MIRROR.format(other="store.orders", method="recount"), "ledger", replicas=1)
    )
    circle = [
        "store.orders.refresh",
        "~store.orders.updated",
        "default.ledger.recount",
        "~default.ledger.updated",
    ]
    assert "warnings" not in orders
    (warning,) = ledger["warnings"]
    assert all(hop in warning for hop in circle)

    with App(light, "store.orders") as orders, App(light, "ledger") as ledger:
        assert "~updated -> ledger.recount   (on a condition, IN A CIRCLE)" in shoal(light, "graph")
        assert shoal(light, "graph", "--mermaid").count("stroke:red") == 2

        # A condition that ends the circle on its third visit is no refusal.
        orders.call("refresh", event=change("careful", 0, 0))
        orders.call("refresh", event=change("plain", 0, 0))
        eventually(lambda: ok(ledger.get("/parked"))["parked"])
        assert "+-- store.orders.refresh   (visit 3)" in shoal(light, "parked")
        assert "is hop 3 of this chain" in shoal(light, "parked", "ledger")
        message = take_parked(ledger)
        assert (message["code"], message["attempts"]) == ("LOOP", 1)
        assert message["trail"] == ["exposition", *circle, *circle, "store.orders.refresh"]
        for name in ("plain", "careful"):
            assert (orders.view("read", name=name), ledger.view("read", name=name)) == (3, 4)


def test_a_receiver_that_names_a_collection_is_warned_of(light):
    source = """
from shoal.sdk import App
app = App()
holds = app.collection("holds", int)
@app.transition(on=".holds.deleted")
def free(ctx): ...
"""
    made = ok(light.create(source, replicas=1))
    with App(light, made["name"]):
        assert 'use on=".deleted", when=' in made["warnings"][-1]
