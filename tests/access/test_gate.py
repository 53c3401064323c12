import re
import uuid
from contextlib import contextmanager

import pytest

from shoal.serve import api, bearers
from tests.harness import error_of, eventually, ok

OPEN = {"/healthz", "/sealed", "/shoal.js", "/shoal.d.ts", "/openapi.json"}
OPEN |= {"/", "/console", "/console/", "/console/{name}", "/console/key"}
FOR_TOKENS = {"abi", "batch", "events", "intents", "nodes", "presence", "tokens", "views", "watch"}
FOR_TOKENS |= {"mcp", "methods", "openapi.json"}
UNKNOWN = (401, "UNAUTHENTICATED")


def routes(app):
    for route in api.build().routes:
        if route.path not in OPEN:
            for verb in sorted(route.methods - {"HEAD"}):
                yield verb, re.sub(r"{.*?}", "x", route.path.replace("{app}", app.name))


@pytest.mark.parametrize("node", range(3))  # one has the app's replica, and two have none
def test_every_route_refuses_every_wrong_key(light, team, node):
    app, made = team.app, ok(light.post("/account/keys", key=team.owner.key))
    ok(app.viewed("who", key=made["key"], node=node))
    ok(light.request("DELETE", f"/account/keys/{made['id']}", key=team.owner.key, node=node))
    for verb, path in routes(app):
        assert error_of(light.http.request(verb, light.url_of(node) + path)) == UNKNOWN, path
        other_kind = team.owner.key if path.startswith("/ops") else light.ops_key
        for key in ("wrong", made["key"], other_kind):
            assert error_of(light.request(verb, path, key=key, node=node)) == UNKNOWN, path
        if path.startswith(app.path):
            hidden, absent = (
                light.request(verb, each, key=team.outsider.key, node=node)
                for each in (path, path.replace(app.name, "absent"))
            )
            assert error_of(hidden) == (404, "APP_NOT_FOUND"), path
            assert hidden.text.replace(app.name, "absent") == absent.text


@pytest.mark.also_on_ray
def test_a_revoked_key_stops_on_every_node_and_ends_its_streams(light, team):
    key = team.member.key
    made = ok(light.post("/account/keys", key=key))
    assert ok(light.get("/account", key=made["key"])) == {"account": team.member.name}
    ok(team.app.viewed("who", key=made["key"], node=2))
    path = f"/account/keys/{made['id']}"
    assert error_of(light.request("DELETE", path, key=team.admin.key)) == (404, "NOT_FOUND")
    with team.app.stream(key=made["key"], node=1) as blocks:
        ok(light.request("DELETE", path, key=key))
        assert not any("data" in block for block in blocks)  # the stream ends
    eventually(lambda: team.app.viewed("who", key=made["key"], node=2).status_code == 401, 5)
    (last,) = ok(light.get("/account/keys", key=key))["keys"]
    assert error_of(light.request("DELETE", f"/account/keys/{last['id']}", key=key))[0] == 409


@pytest.mark.also_on_ray
def test_caller_and_role_are_the_same_in_calls_and_views(team):
    for role in ("owner", "admin", "member"):
        person = getattr(team, role)
        for ask in (team.app.intent, team.app.viewed):
            assert ok(ask("who", key=person.key))["result"] == [person.name, role]


@pytest.mark.parametrize("subject", ["ann", None])  # a user's token, and the owner's own
def test_a_token_opens_the_listed_routes_of_its_app_and_no_other_route(team, subject):
    app, request = team.app, team.app.cluster.request
    token = ok(app.post("/tokens", {"subject": subject, "ttl": 60}, key=team.owner.key))["token"]
    opened = set()
    for verb, path in routes(app):
        if not path.startswith(app.path):
            assert error_of(request(verb, path, key=token)) == UNKNOWN, path
            continue
        assert error_of(request(verb, path.replace(app.name, "absent"), key=token)) == UNKNOWN
        url, headers = app.cluster.url + path, {"authorization": f"Bearer {token}"}
        with app.cluster.http.stream(verb, url, headers=headers) as response:
            assert response.status_code != 401, path
            if response.status_code != 403 and "/routes" not in path:
                opened.add((verb, path.replace(app.name, "{app}").replace("/x", "/{method}")))
    assert opened == bearers.OPENED
    assert {path.split("/")[3] for _, path in opened} == FOR_TOKENS


@contextmanager
def access(team, level):
    def set_to(level):
        ok(
            team.app.cluster.request(
                "PATCH", team.app.path, json={"access": level}, key=team.admin.key
            )
        )

    set_to(level)
    try:
        yield
    finally:
        set_to("organization")


@pytest.mark.parametrize(
    ("level", "reached"), [("members", 1), ("organization", 2), ("accounts", 3), ("anyone", 4)]
)
def test_each_access_level_lets_in_one_more_kind_of_caller(light, team, level, reached):
    with access(team, level):
        answers = [
            team.app.viewed("who", key=p.key) for p in (team.admin, team.member, team.outsider)
        ]
        answers.append(light.http.post(f"{light.url}{team.app.path}/views", json={"method": "who"}))
    assert [answer.is_success for answer in answers] == [n < reached for n in range(4)]


def test_an_anonymous_caller_has_no_name_needs_a_uuid_and_manages_nothing(light, team):
    def post(route, **body):
        return light.http.post(f"{light.url}{team.app.path}/{route}", json=body)

    with access(team, "anyone"):
        keyed = post("intents", method="who", idempotencyKey=str(uuid.uuid4()))
        assert ok(keyed)["result"] == [None, None]
        assert error_of(post("intents", method="who", idempotencyKey="1")) == (400, "BAD_REQUEST")
        assert error_of(post("presence")) == error_of(post("intents", method="pay")) == UNKNOWN
        assert error_of(post("blobs")) == UNKNOWN
        assert error_of(light.http.delete(light.url + team.app.path)) == UNKNOWN
        assert error_of(team.app.viewed("who", key="wrong")) == UNKNOWN


def test_only_owners_and_admins_manage_an_organizations_apps(light, team):
    assert ok(team.app.get("/logs", key=team.admin.key)).keys() == {"lines"}
    assert error_of(team.app.get("/logs", key=team.member.key)) == (403, "FORBIDDEN")

    def deploy(person, **fields):
        return error_of(light.create(team.source, f"{team.name}.x", key=person.key, **fields))

    assert deploy(team.member, organization=team.name) == (403, "FORBIDDEN")
    assert deploy(team.outsider, organization=team.name) == (404, "NOT_FOUND")
    assert deploy(team.admin) == (403, "FORBIDDEN")  # the namespace is the organization's


def test_roles_decide_who_changes_an_organization(light, team):
    newcomer, key = light.new_account()

    def change(by, account, role):
        path = f"/organizations/{team.name}/members/{account}"
        body = {"json": {"role": role}} if role else {}
        return light.request("PUT" if role else "DELETE", path, key=by, **body).status_code

    assert change(team.outsider.key, newcomer, "member") == 404
    assert change(team.member.key, newcomer, "member") == 403
    assert change(team.admin.key, newcomer, "admin") == 403
    assert change(team.admin.key, team.admin.name, "owner") == 403
    assert change(team.admin.key, team.owner.name, None) == 403
    assert change(team.owner.key, team.owner.name, "admin") == 409
    assert change(team.admin.key, newcomer, "member") == 204
    assert ok(team.app.viewed("who", key=key))["result"] == [newcomer, "member"]
    assert change(key, newcomer, None) == 204
    assert error_of(team.app.viewed("who", key=key)) == (404, "APP_NOT_FOUND")
    again = light.post("/organizations", {"name": team.name}, key=key)
    assert error_of(again) == (409, "EXISTS")


def test_apps_of_one_organization_call_each_other_and_a_role_holds_only_there(light, team):
    admin, fields = team.admin, {"key": team.admin.key, "replicas": 1}
    shared = light.deploy(team.source, f"{team.name}.shared", organization=team.name, **fields)
    personal = light.deploy(team.source, f"{admin.name}.personal", **fields)

    def relay(caller, callee):
        return caller.intent("relay", {"endpoint": f"{callee.name}.who"}, key=admin.key)

    assert ok(relay(shared, team.app))["result"] == [admin.name, "admin"]
    assert ok(relay(shared, personal))["result"] == [admin.name, None]
    assert ok(relay(personal, shared))["result"] == [admin.name, "admin"]
    assert error_of(relay(personal, team.app)) == (422, "APP_ERROR")
    for app in (shared, personal):
        ok(light.request("DELETE", app.path, key=admin.key))
