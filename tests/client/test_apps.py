import pytest

import shoal
from shoal import ShoalError
from tests.client.conftest import TALLY
from tests.harness import eventually


def test_an_app_is_deployed_described_and_deleted(client, tmp_path):
    folder = tmp_path / "my apps" / "counter"
    folder.mkdir(parents=True)
    (folder / "app.py").write_bytes(TALLY.read_bytes())
    record = client.deploy(str(folder), args={"first": 5}, replicas=1, access="accounts")
    assert (record["name"], len(record["replicas"]), record["access"]) == ("counter", 1, "accounts")
    app = client.app("default.counter")
    assert app.view("count", name="first") == 5
    assert app.record() == record
    assert record in client.apps()
    assert "add" in [method["name"] for method in app.abi()["methods"]]
    assert app.storage()["keys"] == 1
    assert "counter" in [each["app"] for each in client.status()["apps"]]
    app.call("say", kind="k", texts=["noted"])
    assert [(line["method"], line["text"]) for line in app.logs()] == [("say", "noted")]
    assert not client.deploy(folder)["changed"]
    app.delete()
    assert record not in client.apps()


def test_a_bad_bundle_is_refused_with_its_file_and_line(client, tmp_path):
    (tmp_path / "broken.py").write_text("x = 1\nimport no_such_module\n")
    with pytest.raises(ShoalError, match="BAD_BUNDLE") as refused:
        client.deploy(tmp_path / "broken.py")
    assert refused.value.details == {"file": "app.py", "line": 2}


def test_a_name_that_would_change_the_route_is_refused(client):
    with pytest.raises(ShoalError, match="BAD_REQUEST"):
        client.app("tally/members/ann")


def test_a_member_reaches_an_app_until_it_is_removed(light, client, tally, name):
    made = client.create_account(name)
    with shoal.connect(light.url, made["key"]) as member:
        assert (member.account(), member.apps()) == (name, [])
        tally.add_member(name)
        assert [app["name"] for app in member.apps()] == ["tally"]
        tally.remove_member(name)
        eventually(lambda: member.apps() == [])
        with pytest.raises(ShoalError, match="SHOAL_OPS_KEY"):
            member.status()


def test_a_stale_view_asks_for_the_highest_index_seen(through, proxy, name):
    app = through(proxy)
    index = app.intent("add", name=name)["index"]
    assert app.options(consistency="stale").view("count", name=name) == 1
    assert proxy.bodies("views")[0]["minIndex"] == index


def test_an_index_that_the_caller_asked_for_is_not_given_up(tally):
    with pytest.raises(ShoalError, match="NOT_CAUGHT_UP"):
        tally.options(consistency="stale", min_index=10**9).view("count", name="first")


def test_stale_views_recover_when_someone_else_replaces_the_app(light, client, proxy, name):
    client.deploy(TALLY, name, replicas=1)
    with shoal.connect(proxy.url, light.key) as reader:
        stale = reader.app(name).options(consistency="stale")
        for _ in range(20):
            stale.call("add", name="first")
        client.app(name).delete()
        client.deploy(TALLY, name, {"first": 100}, replicas=1)
        assert [stale.view("count", name="first") for _ in range(2)] == [100, 100]
    assert [view["consistency"] for view in proxy.bodies("views")] == ["stale", "strong", "stale"]
    client.app(name).delete()
