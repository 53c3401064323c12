import hashlib
import subprocess
from unittest import mock

import pytest

from shoal.replica import Replica
from tests.harness import APPS, App, error_of, eventually, ok, zipped


@pytest.mark.also_on_ray
def test_an_app_is_created_described_and_deleted(light):
    fields = {"args": {"start": 7}, "metadata": {"team": "blue"}}
    response = light.create("ledger.py", "shop.ledger", **fields)
    assert response.status_code == 201
    record = response.json()
    assert record == {
        "name": "shop.ledger",
        "bundle": hashlib.sha256(zipped((APPS / "ledger.py").read_text())).hexdigest(),
        "owner": light.account,
        "organization": None,
        "access": "members",
        "replicas": ["node0", "node1", "node2"],
        "metadata": {"team": "blue"},
        "asleep": False,
        "lastUpgrade": None,
    }
    app = App(light, "shop.ledger")
    for node in range(3):
        assert ok(app.viewed("read", node=node, consistency="stale"))["result"] == 7
        assert ok(app.get(node=node)) == record
    assert record in ok(light.get("/apps"))["apps"]
    add = next(method for method in ok(app.get("/abi"))["methods"] if method["name"] == "add")
    assert (add["kind"], add["args"]["properties"]["by"]["type"]) == ("transition", "integer")
    assert error_of(light.create("ledger.py", "shop.ledger")) == (409, "EXISTS")

    group = app.status()["id"]
    assert len(list(light.data.glob(f"nodes/*/groups/{group}"))) == 3
    ok(light.request("DELETE", app.path))
    assert error_of(app.intent("add")) == (404, "APP_NOT_FOUND")
    with light.deploy("ledger.py", "shop.ledger", replicas=1):
        assert [ok(app.viewed("read", node=node))["result"] for node in range(3)] == [0, 0, 0]
    eventually(lambda: not list(light.data.glob(f"nodes/*/groups/{group}")))


def test_a_deleted_apps_own_actors_erase_its_stores(light):
    running = light.box.replicas
    with mock.patch("tests.light.Replica", wraps=Replica) as started:
        with light.deploy("ledger.py") as app:
            group = app.settled()["id"]
        eventually(lambda: not list(light.data.glob(f"nodes/*/groups/{group}")))
        eventually(lambda: not any((group, node) in running for node in light.box.nodes))
    # A look at the directory that the last erasure overtakes may start one more.
    assert [call.args[0] for call in started.call_args_list].count(group) in (3, 4)


def test_the_default_namespace_may_be_spelled_out(light, app):
    assert ok(light.get(f"/apps/default.{app.name}"))["name"] == app.name


def test_a_failed_init_leaves_no_app(light):
    response = light.create("ledger.py", "failing", args={"start": -1}, replicas=1)
    assert error_of(response) == (422, "INIT_FAILED")
    assert response.json()["error"]["appCode"] == "NEGATIVE"
    assert error_of(light.get("/apps/failing")) == (404, "APP_NOT_FOUND")
    with light.deploy("ledger.py", "failing", replicas=1) as app:
        assert app.view("read") == 0


def test_a_bundle_larger_than_an_entry_is_deployed(light):
    source = (APPS / "ledger.py").read_text() + f"\n# {'padding ' * 200_000}\n"
    with light.deploy(source, replicas=1) as app:
        assert app.call("add") == 1


@pytest.mark.parametrize(("source", "line"), [("\n\ndef f(:\n", 3), ("\nimport nowhere\n", 2)])
def test_a_bad_bundle_is_refused_with_its_file_and_line(light, source, line):
    response = light.post("/bundles", content=zipped(source))
    assert error_of(response) == (400, "BAD_BUNDLE")
    assert (response.json()["error"]["file"], response.json()["error"]["line"]) == ("app.py", line)


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"name": "Capital"}, 400),
        ({"name": "a.b.c"}, 400),
        ({"name": "../up"}, 400),
        ({"name": "line\n"}, 400),
        ({"replicas": 4}, 400),
        ({"replicas": 0}, 400),
        ({"access": "everybody"}, 400),
        ({"metadata": {"a": "x" * 20_000}}, 413),
        ({"bundle": "0" * 64}, 404),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_deploy_is_refused(light, fields, status):
    assert light.create("ledger.py", **fields).status_code == status


def test_healthz_needs_no_key(light):
    assert light.http.get(f"{light.url}/healthz").status_code == 200


def test_a_member_reaches_an_app_on_every_node_until_removed(light, app):
    account, key = light.new_account()
    ok(light.request("PUT", f"{app.path}/members/{account}"))
    for node in range(3):
        assert ok(app.viewed("whoami", node=node, key=key))["result"] == account
    assert [record["name"] for record in ok(light.get("/apps", key=key))["apps"]] == [app.name]
    assert error_of(light.request("DELETE", app.path, key=key)) == (403, "FORBIDDEN")
    with app.stream(node=1, key=key) as blocks:
        ok(light.request("DELETE", f"{app.path}/members/{account}"))
        assert not any("data" in block for block in blocks)  # the stream ends
    for node in range(3):
        eventually(lambda node=node: app.viewed("whoami", node=node, key=key).status_code == 404)


def test_an_app_can_be_opened_to_all_accounts(light, lone):
    _, key = light.new_account()
    changed = ok(light.request("PATCH", lone.path, json={"access": "accounts"}))
    assert changed["access"] == "accounts"
    assert ok(lone.viewed("read", key=key, node=2))["result"] == 0


def test_a_namespace_belongs_to_its_first_user(light, app):
    _, key = light.new_account()
    assert error_of(light.create("ledger.py", "theirs", key=key)) == (403, "FORBIDDEN")


def test_an_account_is_made_only_once(light):
    again = light.post("/ops/accounts", {"name": light.account}, key=light.ops_key)
    assert error_of(again) == (409, "EXISTS")


@pytest.mark.ray
def test_no_key_is_stored_but_in_the_credentials(light):
    keys = [light.key, light.ops_key, light.new_account()[1]]
    # grep goes on when the store of a deleted app vanishes under it.
    words = ["grep", "-rlsF", *(f"-e{key}" for key in keys), light.data]
    holders = subprocess.run(words, capture_output=True, text=True).stdout.splitlines()
    assert holders == [str(light.data / "credentials.json")]
    assert (light.data / "credentials.json").stat().st_mode & 0o777 == 0o600
    assert light.data.stat().st_mode & 0o777 == 0o700


def test_an_unknown_route_gets_an_error_of_the_usual_shape(light, app):
    assert error_of(light.get("/nowhere")) == (404, "NOT_FOUND")
    assert error_of(app.get("/intents")) == (405, "METHOD_NOT_ALLOWED")


@pytest.mark.ray
def test_status_names_every_part(light, app):
    status = app.settled()
    assert [replica["node"] for replica in status["replicas"]] == ["node0", "node1", "node2"]
    assert len({replica["pid"] for replica in status["replicas"]}) == 3
    nodes = eventually(lambda: (n := light.status()["nodes"]) and all(x["alive"] for x in n) and n)
    assert [node["url"] for node in nodes] == light.urls
    assert light.coordinator_pid() in [process.pid for process in light.processes()]
