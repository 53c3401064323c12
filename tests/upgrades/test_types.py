"""What an upgrade does to stored data."""

import json

from tests.harness import error_of, eventually, ok, zipped
from tests.sandbox.test_components import component
from tests.upgrades.versions import refused, shop, stored, upgrade

SPLIT = """
    @app.migrate("items")
    def split(key, old):
        if old["name"] == "nobody":
            return None
        first, last = old["name"].split()
        return Item(first, last) if key == "a" else {"first": first, "last": last}
"""


def test_a_migration_converts_and_deletes_and_a_failed_one_leaves_the_old_app(light):
    with light.deploy(shop()) as app:
        for key, name in {"a": "Ann Lee", "b": "Bo Park", "c": "nobody", "d": "Cher"}.items():
            app.call("put", key=key, value={"name": name})
        new = shop("first: str; last: str", "index=['last']", SPLIT)
        line = new.splitlines().index('    first, last = old["name"].split()') + 1
        why = refused(app, new)
        assert "items['d']: ValueError" in why and f"(app.py:{line})" in why
        assert any("Traceback" in line["text"] for line in ok(app.get("/logs"))["lines"])

        app.call("put", key="d", value={"name": "Cher Lee"})
        before, record = ok(app.get()), ok(upgrade(app, new))
        assert app.view("all") == {
            "a": {"first": "Ann", "last": "Lee"},
            "b": {"first": "Bo", "last": "Park"},
            "d": {"first": "Cher", "last": "Lee"},
        }
        assert app.view("find", by={"last": "Lee"}) == ["a", "d"]
        assert (app.view("size"), ok(app.get("/storage"))["keys"]) == (3, 3)
        last = ok(app.get(node=2))["lastUpgrade"]
        assert record["changed"] and last == record["lastUpgrade"]
        assert (last["previous"], last["bundle"]) == (before["bundle"], record["bundle"])
        assert last["by"] == light.account
        (warning,) = record["warnings"]
        assert "items has run" in warning

        again = ok(upgrade(app, new))
        assert not again["changed"] and again["lastUpgrade"] == last
        (warning,) = ok(upgrade(app, new + "# the same types"))["warnings"]
        assert "was not run" in warning and app.view("size") == 3


def test_what_would_lose_or_garble_data_is_refused_with_an_example(light):
    def migrating(body):
        return shop("name: str; n: int = 0", more=f"@app.migrate('items')\ndef m(key, old): {body}")

    with light.deploy(shop()) as app:
        app.call("fill", first=0, count=3, value={"name": "x"})
        for source, expected in [
            (shop("name: int"), "items['000000'].name must be an int"),
            (shop("name: date"), "items['000000'].name must be an ISO 8601 date"),
            (shop("name: str; age: int"), "items['000000'].age is missing"),
            (shop("title: str = ''"), "--drop items.name"),
            (shop(name="things"), "items['000000']. Move it with @app.migrate"),
            (shop(options="private=True"), "--drop items"),
            (migrating("old['n'] = 1"), "returned None for all of items"),
            (migrating("return Item('x', 'y')"), "result for items['000000'].n must be an int"),
            (migrating("return items[key]"), "sees only its own entity"),
            (migrating("return Item('x' * (2**20 if key > '000001' else 1))"), "items['000002']"),
        ]:
            assert expected in refused(app, source)
        assert "items.name" in refused(app, shop("title: str = ''"), "items", "items.title")
        assert error_of(app.post("/upgrade", {"bundle": "0" * 64})) == (404, "NOT_FOUND")
        account, key = light.new_account()
        ok(light.request("PUT", f"{app.path}/members/{account}"))
        assert error_of(upgrade(app, shop("name: str; n: int = 0"), key=key)) == (403, "FORBIDDEN")


def test_drop_lets_go_of_what_it_names_and_no_more(light):
    def nested(fields, outer):
        parts = f"@dataclass\nclass Part:\n    {fields}\n\n@dataclass\nclass Item:"
        source = shop(f"parts: dict[str, list[Part | None]]; {outer}")
        return source.replace("@dataclass\nclass Item:", parts)

    put = "@app.transition\ndef keep(ctx, item: Item): items['k'] = item"
    with light.deploy(nested("a: int; b: int", "note: str") + put) as app:
        app.call("keep", item={"parts": {"p": [{"a": 1, "b": 2}, None]}, "note": "stays"})
        new = nested("a: int", "note: str = ''; added: int = 7")
        assert "--drop items.parts.b" in refused(app, new)
        ok(upgrade(app, new, "items.parts.b", "items.note", "items"))
        kept = {"parts": {"p": [{"a": 1}, None]}, "note": "stays", "added": 7}
        assert json.loads(stored(app)["items"][0][1]) == kept

        moving = "@app.migrate('things', was='items')\ndef m(key, old): return Item(old['note'])"
        ok(upgrade(app, shop(name="things", more=moving)))
        assert app.view("all") == {"k": {"name": "stays"}} and "items" not in stored(app)
        ok(upgrade(app, shop(), "things"))
        assert app.view("all") == {} and sorted(stored(app)) == [
            "!abi",
            "!begun",
            "!bundle",
            "!schedules",
        ]
        ok(upgrade(app, shop(name="things")))  # an empty collection may go
        assert app.view("all") == {}


def test_each_callers_private_collection_is_migrated_in_its_own_space(light):
    _, key = light.new_account()
    with light.deploy(shop(options="private=True"), access="accounts") as app:
        app.call("put", key="a", value={"name": "Ann Lee"})
        ok(app.intent("put", {"key": "z", "value": {"name": "Bo Lee"}}, key=key))
        assert "must be an int" in refused(app, shop("name: int", "private=True"))
        assert "--drop items" in refused(app, shop())
        options = "private=True, index=['last'], ttl=3600"
        ok(upgrade(app, shop("first: str; last: str", options, SPLIT)))
        assert app.view("all") == {"a": {"first": "Ann", "last": "Lee"}}
        assert ok(app.viewed("find", {"by": {"last": "Lee"}}, key=key))["result"] == ["z"]
        assert len(stored(app)["~due"]) == ok(app.get("/storage"))["keys"] == 2


def test_due_times_follow_the_ttl_from_each_entitys_last_write(light):
    other = """
        others = app.collection("others", int, ttl=7200)
        @app.init
        def init(ctx): others["o"] = 1
    """

    def due():
        return {key.split(":")[1]: int(key[:16]) for key, _ in stored(app).get("~due", [])}

    with light.deploy(shop(options="ttl=1000", more=other)) as app:
        app.call("put", key="a", value={"name": "x"})
        before = due()
        ok(upgrade(app, shop(options="ttl=3000", more=other)))
        assert abs(due()["items"] - before["items"] - 2_000_000) <= 1
        ok(upgrade(app, shop(more=other)))
        assert due() == {"others": before["others"]} and app.view("size") == 1
        ok(upgrade(app, shop(options="ttl=0.05", more=other)))
        eventually(lambda: app.view("size") == 0)
        assert due() == {"others": before["others"]}


def test_search_and_field_indexes_follow_on_every_replica(light):
    def everywhere(method, **args):
        index = ok(app.viewed("size"))["index"]
        found = [
            ok(app.viewed(method, args, node=node, consistency="stale", minIndex=index))["result"]
            for node in range(3)
        ]
        assert found[0] == found[1] == found[2]
        return found[0]

    def rebuilds():
        return [replica["search"]["items"]["rebuilds"] for replica in app.status()["replicas"]]

    fields = "name: str; note: str"
    with light.deploy(shop(fields, "search=['name'], index=['name']")) as app:
        app.call("put", key="a", value={"name": "red", "note": "blue"})
        assert everywhere("search", text="red") == ["a"]
        ok(upgrade(app, shop(fields, "search=['note'], index=['name']")))
        assert (everywhere("search", text="red"), everywhere("search", text="blue")) == ([], ["a"])

        ok(upgrade(app, shop(fields, "search=['note'], index=['name']", "# new code alone")))
        assert everywhere("search", text="blue") == ["a"] and rebuilds() == [0, 0, 0]

        paint = "@app.migrate('items')\ndef paint(key, old): return Item('red', 'green')"
        ok(upgrade(app, shop(f"{fields}; n: int = 0", "search=['note'], index=['name']", paint)))
        assert everywhere("search", text="blue") == []
        assert everywhere("search", text="green") == ["a"]

        ok(upgrade(app, shop(f"{fields}; n: int = 0", "index=['n']")))
        assert everywhere("find", by={"n": 0}) == ["a"]
        assert [space for space in stored(app) if space[0] == "~"] == ["~index:items:n"]


def test_a_wrongly_declared_migration_is_refused_at_its_line(light):
    for declared, expected in [
        ("@app.migrate('gone')\ndef m(key, old): ...", "was='gone'"),
        ("@app.migrate\ndef m(key, old): ...", "Name the collection"),
        ("@app.migrate('items')\ndef m(ctx, key, old): ...", "takes (key, old)"),
    ]:
        error = light.post("/bundles", content=zipped(shop(more=declared))).json()["error"]
        assert expected in error["message"] and error["line"] == len(shop().splitlines()) + 1


def test_a_component_that_knows_nothing_of_migrations_loses_no_data(light):
    abi = {"collections": [{"name": "items", "schema": {"type": "object"}}]}
    other = component('{"outcomes": [{"result": 1}]}', loaded={"version": 1, "abi": abi})
    with light.deploy(shop()) as app:
        app.call("put", key="k", value={"name": "x"})
        response = app.post("/upgrade", ok(light.post("/bundles", content=other)))
        assert "the component can't do that" in response.text
        assert app.view("size") == 1
