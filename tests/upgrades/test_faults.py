"""An upgrade ends with the old app untouched or the new one whole, whatever dies meanwhile."""

import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import httpx
import pytest

from shoal import values
from shoal.directory import DIRECTORY
from shoal.errors import ShoalError
from shoal.jobs import Call, Job, Ticket
from shoal.replica.aftermath import Aftermath
from shoal.replica.neighbours import Neighbours
from shoal.replica.upgrades import Upgrades
from shoal.sandbox import Program
from tests.harness import LightCluster, error_of, eventually, ok, zipped
from tests.upgrades.versions import group_of, refused, rows_of, shop, stopped_at, stored, upgrade

ROWS = 60
OLD = shop("name: str; n: int")
NEW = shop(
    "name: str; n: int; new: bool",
    "index=['n'], search=['name']",
    "@app.migrate('items')\ndef m(key, old): return Item('word', old['n'] + 1, True)",
)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Its entries are small and its log is short, so that a few rows go a long way."""
    env = {"SHOAL_MAX_ENTRY_BYTES": "4096", "SHOAL_LOG_ENTRIES": "8", "SHOAL_REQUEST_SECONDS": "3"}
    with (
        mock.patch("shoal.replica.upgrades.ENTRY_WRITES", 8),
        LightCluster(tmp_path_factory.mktemp("small") / "data", env=env) as cluster,
    ):
        yield cluster


@pytest.fixture
def app(small):
    with small.deploy(OLD) as app:
        app.call("fill", first=0, count=ROWS, value={"name": "x", "n": 1})
        yield app


@pytest.fixture
def pool():
    with ThreadPoolExecutor(2) as pool:
        yield pool


def migrated_once(app):
    assert len(app.view("find", by={"n": 2})) == len(stored(app)["items"]) == ROWS


def bundle_uses(cluster, hash):
    rows = rows_of(cluster.box, DIRECTORY)["~index:bundles:apps"]
    return next(int(key.partition(":")[0]) for key, _ in rows if key.endswith(hash))


def test_views_go_on_and_calls_wait_or_are_told_while_a_migration_runs(app, pool):
    with stopped_at(Upgrades, "_stage", 3) as reached:
        upgrading = pool.submit(upgrade, app, NEW)
        reached()
        assert app.view("all")["000000"] == {"name": "x", "n": 1}
        late = app.intent("put", {"key": "late", "value": {"name": "x", "n": 1}})
        assert error_of(late) == (503, "UNAVAILABLE") and "being upgraded" in late.text
        value = {"name": "x", "n": 9, "new": False}
        waiting = pool.submit(app.call, "put", key="000000", value=value)
    ok(upgrading.result())
    waiting.result()
    assert app.view("all")["000000"] == value and app.view("size") == ROWS


def test_a_leader_that_dies_midway_leaves_the_upgrade_to_the_next(small, app, pool):
    leader = app.settled()["leader"]
    with stopped_at(Upgrades, "_stage", 3) as reached:
        upgrading = pool.submit(upgrade, app, NEW)
        reached()
        small.box.kill_replica(group_of(app), leader)
        assert ok(upgrading.result())["changed"]
    migrated_once(app)


def test_if_its_gateway_dies_too_the_old_app_stays_and_what_was_staged_goes(small, app, pool):
    before, leader = stored(app), app.settled()["leader"]
    with stopped_at(Upgrades, "_stage", 3) as reached:
        upgrading = pool.submit(upgrade, app, NEW, node=leader)
        reached()
        small.box.stop_node(leader)
    small.box.start_node(leader)
    assert isinstance(upgrading.exception(), httpx.TransportError)
    eventually(lambda: ok(app.get())["lastUpgrade"] is None)
    assert stored(app) == before
    eventually(lambda: app.intent("put", {"key": "a", "value": {"name": "x", "n": 1}}).is_success)


def test_the_directory_follows_though_leader_and_gateway_die_after_the_switch(small, app, pool):
    old, leader = ok(app.get())["bundle"], app.settled()["leader"]
    with stopped_at(Aftermath, "_tell_directory") as reached:
        upgrading = pool.submit(upgrade, app, NEW + "# mine alone", node=leader)
        reached()
        assert ok(app.get())["bundle"] == old
        small.box.stop_node(leader)
    small.box.start_node(leader)
    assert isinstance(upgrading.exception(), httpx.TransportError)
    last = eventually(lambda: ok(app.get())["lastUpgrade"])
    assert (bundle_uses(small, old), bundle_uses(small, last["bundle"])) == (0, 1)
    assert not ok(upgrade(app, NEW + "# mine alone"))["changed"]
    migrated_once(app)


def test_two_upgrades_at_once_take_turns(app, pool):
    first, second = pool.map(lambda n: ok(upgrade(app, f"{NEW}# {n}", node=n)), (1, 2))
    assert first["changed"] and second["changed"]
    record = ok(app.get())
    assert record["bundle"] != record["lastUpgrade"]["previous"]
    assert {r["bundle"] for r in ok(app.get("/attestation"))["replicas"]} == {record["bundle"]}
    migrated_once(app)


def test_a_resent_upgrade_does_not_undo_a_later_one(small, app):
    args = values.encode({**ok(small.post("/bundles", content=zipped(NEW))), "drop": []})
    station = small.box.gateways["node0"].station

    async def send(resent):
        job = Job("call", [Call("__upgrade", args)], source="shoal", resent=resent)
        job.ticket = Ticket("a gateway", 0, 0)
        return await station._lines[group_of(app)].group.send(job, time.monotonic() + 30)

    first = small.box.run(send(False))
    later = ok(upgrade(app, NEW + "# later"))
    assert small.box.run(send(True)) == first
    assert not ok(upgrade(app, NEW + "# later"))["changed"] and later["changed"]


def test_a_replica_that_missed_it_gets_the_new_code_and_indexes_in_a_snapshot(small, app):
    ok(upgrade(app, shop("name: str; n: int", "search=['name']")))
    away = app.replica("follower")["node"]
    here = next(node for node in small.box.nodes if node != away)

    def search(text):
        viewed = app.viewed("search", {"text": text}, node=away, consistency="stale")
        return ok(viewed)["result"]

    assert search("x")
    small.box.cut_off.add(away)
    try:
        eventually(lambda: upgrade(app, NEW, node=here).is_success)
        for _ in range(20):
            ok(app.intent("fill", {"first": 0, "count": 0, "value": {}}, node=here, resent=True))
    finally:
        small.box.cut_off.clear()
    migrated_once(app)
    assert search("word") and not search("x")


def test_a_run_that_is_still_waiting_at_the_switch_runs_under_the_new_code(small, pool):
    def waiter(version):
        more = f"""
            @app.transition
            async def wait(ctx):
                await ctx.call(".put", {{"key": "began", "value": {{"name": "x"}}}})
                async with ctx.lock("door"):
                    items["by"] = Item("{version}")

            @app.effect
            def start(ctx): ctx.task(".wait", {{}})
        """
        return shop(more=more)

    with small.deploy(waiter("old")) as app, stopped_at(Neighbours, "lock") as reached:
        app.call("start")
        reached()
        ok(upgrade(app, waiter("new")))
        assert eventually(lambda: app.view("all").get("by")) == {"name": "new"}


def test_a_migration_that_spins_is_stopped_at_its_entity_and_the_old_app_goes_on(app):
    spinning = """
        @app.migrate("items")
        def m(key, old):
            while key == "000007":
                pass
            return Item(**old)
    """
    why = refused(app, shop("name: str; n: int; new: bool = False", more=spinning))
    assert "migrating items['000007']" in why and "2 s" in why
    app.call("put", key="more", value={"name": "x", "n": 1})
    assert app.view("size") == ROWS + 1


def test_an_app_whose_bundle_no_longer_loads_is_upgraded_with_its_data(small, app, monkeypatch):
    def load_all_but_the_old(bundle, *args, load=Program.load, **options):
        if bundle == zipped(OLD):
            raise ShoalError("BAD_BUNDLE", "its time is up")
        return load(bundle, *args, **options)

    group = group_of(app)
    monkeypatch.setattr(Program, "load", load_all_but_the_old)
    for node in small.box.nodes:
        small.box.kill_replica(group, node)
    eventually(lambda: error_of(app.intent("fill")) == (400, "BAD_BUNDLE"))
    assert "would drop" in refused(app, shop(name="others"))
    assert ok(upgrade(app, NEW))["changed"]
    assert len(stored(app)["items"]) == ROWS
