import base64
import os
from unittest import mock

import pytest

from shoal.abi_copy import AbiCopy
from shoal.errors import ShoalError
from shoal.serve import gate
from tests.harness import App, error_of, ok
from tests.upgrades.versions import shop, upgrade
from tests.users.conftest import keyless, token


def respond(club, forged=None, **fields):
    return club.post("/routes/respond", {"fields": fields, "forged": forged})


def test_a_raw_route_gets_the_exact_bytes_and_the_senders_own_headers(club):
    body = bytes(range(256)) + b'{"id": 1}\r\n'
    headers = [("X-Sign", "a"), ("x-sign", "b"), ("Authorization", "Basic dTpw")]
    headers += [("Idempotency-Key", "evt_1"), ("Cookie", "another=service")]
    found = ok(keyless(club, "POST", "/routes/hook/a%2Fb", content=body, headers=headers))
    request = found["request"]
    assert (found["id"], found["caller"], base64.b64decode(request["body"])) == ("a/b", None, body)
    assert (request["method"], request["path"]) == ("POST", "/hook/a%2Fb")
    assert request["client"] == "127.0.0.1"
    wanted = {"x-sign": "a, b", "authorization": "Basic dTpw", "idempotency-key": "evt_1"}
    assert wanted.items() <= request["headers"].items() and "cookie" not in request["headers"]
    large = keyless(club, "POST", "/routes/hook/1", content=bytes(512 * 1024 + 1))
    assert error_of(large) == (413, "TOO_LARGE")


def test_a_request_holds_none_of_shoals_credentials_and_only_a_route_has_one(light, club):
    member, key = light.new_account()
    ok(light.request("PUT", f"{club.path}/members/{member}"))
    for each in (light.key, key, token(club, "ann")):
        found = ok(club.post("/routes/echo", {"id": "7"}, key=each))
        assert found["caller"] and "authorization" not in found["request"]["headers"]
        assert base64.b64decode(found["request"]["body"]) == b'{"id":"7"}'
    assert "no route began it" in club.intent("echo").text


def test_an_idempotency_key_covers_a_raw_body_and_is_never_shared_with_an_intent(club):
    def hook(body):
        return club.post("/routes/hook/1", content=body, headers={"idempotency-key": "hook"})

    assert ok(hook(b"a")) == ok(hook(b"a"))
    assert error_of(hook(b"b")) == (409, "IDEMPOTENCY_MISMATCH")
    ok(club.intent("respond", {"fields": {}}, idempotencyKey="both"))
    again = club.post("/routes/respond", {"fields": {}}, headers={"idempotency-key": "both"})
    assert error_of(again) == (409, "IDEMPOTENCY_MISMATCH")


def test_beside_its_open_routes_an_app_looks_like_none(light, club):
    _, outsider = light.new_account()
    assert ok(club.post("/routes/hook/1", key=outsider))["caller"] is None
    closed = ["POST /routes/hook/closed", "GET /routes/hook/1", "PUT /routes/hook/1"]
    closed += ["POST /routes/echo", "GET /routes/nowhere", "POST /intents", "GET /abi", "GET "]
    for verb, path in (each.split(" ") for each in closed):
        for key, status in [(None, 401), ("wrong", 401), (outsider, 404)]:
            headers = {"origin": "null"} | ({"authorization": f"Bearer {key}"} if key else {})
            hidden, absent = (
                keyless(app, verb, path, headers=headers) for app in (club, App(light, "absent"))
            )
            assert (hidden.status_code, absent.status_code) == (status, status), path
            assert hidden.text.replace(club.name, "absent") == absent.text
            assert hidden.headers.keys() == absent.headers.keys()


def test_a_response_has_its_status_headers_and_body(club):
    moved = respond(club, status=303, headers={"Location": "/there", "X-Own": "1"}, body="é")
    assert (moved.status_code, moved.text, moved.headers["location"]) == (303, "é", "/there")
    assert (moved.headers["content-type"], moved.headers["x-own"]) == (
        "text/plain; charset=utf-8",
        "1",
    )
    empty = respond(club, status=204, headers={"cache-control": "max-age=9"})
    assert (empty.status_code, empty.headers["cache-control"]) == (204, "max-age=9")
    assert respond(club, json=[1]).json() == [1]


def test_an_apps_own_policy_only_adds_to_the_sandbox(club):
    own = "sandbox allow-same-origin"
    headers = respond(club, headers={"content-security-policy": own}).headers
    first, second = headers.get_list("content-security-policy")
    assert first == own and second.startswith("sandbox ") and "same-origin" not in second
    assert (headers["x-content-type-options"], headers["referrer-policy"]) == (
        "nosniff",
        "no-referrer",
    )


@pytest.mark.parametrize(
    "header",
    [
        {"location": "/a\r\nSet-Cookie: a=b"},
        {"x-a\r\nb": "c"},
        {"x-a": "é"},
        {"x-a": 5},
        {"x-a": "a" * 8192, "x-b": "b" * 8192},
        *({name: "1"} for name in ("Content-Length", "transfer-encoding", "Set-Cookie")),
        *({name: "*"} for name in ("access-control-allow-origin", "clear-site-data", "alt-svc")),
        *({name: "/"} for name in ("X-Accel-Redirect", "x-content-type-options")),
    ],
)
def test_a_harmful_header_fails_the_run_in_the_sdk_and_on_the_host(club, header):
    assert error_of(respond(club, headers=header, body="refused")) == (422, "APP_ERROR")
    assert error_of(respond(club, forged=header, body="refused")) == (422, "BAD_RESULT")
    assert "refused" not in str(club.view("witnessed", text="responded"))


@pytest.mark.parametrize(
    "fields",
    [{"status": 101}, {"status": 204, "body": "a"}, {"body": {}}, {"body": "a", "blob": "b"}],
)
def test_a_response_that_cannot_be_sent_fails_the_run(club, fields):
    assert error_of(respond(club, **fields)) == (422, "APP_ERROR")


def test_data_that_looks_like_a_response_stays_data(club):
    value = {"status": 302, "headers": {"content-type": "text/html"}, "body": "", "blob": None}
    assert ok(club.post("/routes/mirror", {"value": value})) == value


def test_the_app_decides_who_downloads_a_blob(club):
    data = os.urandom(700_000)
    path = f"/routes/files/{ok(club.post('/blobs', content=data))['id']}"
    link = {"token": token(club, "reader", ttl=60)}
    got, head = (keyless(club, verb, path, node=1, params=link) for verb in ("GET", "HEAD"))
    assert (got.content, got.headers["content-type"]) == (data, "image/png")
    assert got.headers["content-security-policy"].startswith("sandbox")
    assert (head.content, head.headers["content-length"]) == (b"", "700000")
    assert error_of(club.get(path, key=token(club, "ann"))) == (403, "APP_ERROR")
    assert error_of(keyless(club, "GET", "/routes/files/0", params=link)) == (404, "NOT_FOUND")


def test_a_node_that_cannot_ask_the_directory_tells_a_webhook_to_try_again(
    light, club, monkeypatch
):
    """Its sender may take a 401 as final. The answer is the same for an app that doesn't exist."""
    station = light.box.gateways["node2"].station
    monkeypatch.setattr(station.gate, "grant", mock.AsyncMock(side_effect=gate._Unanswered))
    own = {"authorization": "Basic b3du"}
    for app in (club, App(light, "absent")):
        response = keyless(app, "POST", "/routes/hook/1", node=2, headers=own)
        assert error_of(response) == (503, "UNAVAILABLE")


def test_an_open_route_answers_503_on_a_node_that_has_yet_to_learn_it(light, club):
    unreachable = mock.AsyncMock(side_effect=ShoalError("UNAVAILABLE", "no replica answers"))

    def statuses(*apps):
        with mock.patch.object(AbiCopy, "follow", unreachable):
            return [keyless(app, "POST", "/routes/hook/1").status_code for app in apps]

    with light.deploy(shop(), replicas=1) as other:
        assert statuses(club, other) == [503, 401]
        ok(upgrade(other, shop(more='app.route("GET", "/size", size, access="anyone")')))
        assert statuses(other) == [503]
