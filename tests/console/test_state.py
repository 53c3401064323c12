import sqlite3
from contextlib import closing

import pytest

import shoal
from shoal.store import files
from tests.harness import error_of, ok

SOURCE = """
from shoal.sdk import App
app = App()
texts = app.collection("texts", str)
diary = app.collection("diary", str, private=True)

@app.transition
def put(ctx, keys, size=1):
    for key in keys:
        texts[key] = "x" * size
    ctx.emit("put")

@app.transition
def confide(ctx, text):
    diary[text] = text

@app.observation
def get(ctx, key):
    return texts.get(key)
"""


@pytest.fixture(scope="module")
def app(light):
    with light.deploy(SOURCE, access="accounts") as app:
        yield app


@pytest.fixture(scope="module")
def owned(light, app):
    with shoal.connect(light.url, light.key) as client:
        yield client.app(app.name)


def pages(owned, **terms):
    after = None
    while True:
        page = owned.page("texts", after=after, **terms)
        yield [entity["key"] for entity in page["entities"]]
        if (after := page["next"]) is None:
            return


def test_pages_give_each_key_of_a_prefix_once_in_either_direction(owned):
    a, b, c, d = keys = ["p/", "p/ &+=#", "p/é", "p/\U0001f41f"]
    owned.call("put", keys=[*keys, "p", "p0"])
    assert list(pages(owned, prefix="p/", limit=2)) == [[a, b], [c, d]]
    assert list(pages(owned, prefix="p/", limit=3, reverse=True)) == [[d, c, b], [a]]
    assert owned.page("texts", prefix="p0")["entities"] == [{"key": "p0", "value": "x"}]


def test_a_page_is_bounded_in_bytes(owned):
    for key in ("big1", "big2", "big3"):
        owned.call("put", keys=[key], size=400_000)
    assert list(pages(owned, prefix="big")) == [["big1", "big2"], ["big3"]]


def test_the_owner_sees_only_their_own_private_space(light, app, owned):
    _, guest = light.new_account()
    ok(app.intent("confide", {"text": "theirs"}, key=guest))
    owned.call("confide", text="mine")
    assert owned.page("diary")["entities"] == [{"key": "mine", "value": "mine"}]
    assert {"name": "diary", "private": True, "keys": 1} in owned.collections()
    assert error_of(app.get("/collections/diary", params={"caller": "a"})) == (400, "BAD_REQUEST")
    for key in (guest, owned.token(ttl=60)):
        for path in ("/collections", "/collections/texts", "/digests"):
            assert error_of(app.get(path, key=key)) == (403, "FORBIDDEN")


def test_no_space_but_a_declared_collection_can_be_named(app, owned):
    owned.set_secret("name", "value")
    assert [each["name"] for each in owned.collections()] == ["texts", "diary"]
    for space in ("!secrets", "!bundle", "~due", "~storage"):
        assert error_of(app.get(f"/collections/{space}")) == (404, "NOT_FOUND")
    for limit in (0, 1001, "many"):
        assert error_of(app.get("/collections/texts", params={"limit": limit}))[0] == 400


@pytest.mark.also_on_ray
def test_a_view_runs_on_the_chosen_replica_and_all_agree(app, owned):
    index = owned.intent("put", keys=["chosen"])["index"]
    for node in owned.record()["replicas"]:
        answer = owned.options(node=node, min_index=index).observe("get", key="chosen")
        assert (answer["result"], answer["receipt"]["node"]) == ("x", node)
    assert owned.digests()["agree"] is True
    for fields in ({"node": "nowhere"}, {"node": "node0", "consistency": "strong"}):
        refused = app.post("/views", {"method": "get", "args": {"key": ""}, **fields})
        assert error_of(refused) == (400, "BAD_REQUEST")


def test_digests_tell_a_damaged_replica_from_a_silent_one(light, app, owned):
    owned.call("put", keys=["compared"])
    app.settled()
    folder = light.box.nodes["node1"].group_folder(app.status()["id"])
    with closing(sqlite3.connect(folder / files.DATABASE)) as db, db:
        db.execute("UPDATE state SET value = ? WHERE key = 'compared'", [b'"y"'])
    compared = owned.digests()
    first, damaged, last = (replica["digest"] for replica in compared["replicas"])
    assert (compared["agree"], first == last, first == damaged) == (False, True, False)
    light.box.cut_off.add("node1")
    try:
        compared = owned.digests()
    finally:
        light.box.cut_off.clear()
    assert (compared["agree"], compared["replicas"][1]["digest"]) == (None, None)


def test_the_status_has_the_ends_of_each_ring(app, owned):
    index = owned.intent("put", keys=["rung"])["index"]
    with owned.events(0) as events:
        ring = {"oldest": f"{next(events)['index']}:0", "newest": f"{index}:0"}
    assert [replica["ring"] for replica in app.settled()["replicas"]] == [ring] * 3
