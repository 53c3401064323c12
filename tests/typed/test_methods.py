import pytest

from tests.harness import error_of, ok


def test_a_method_answers_as_an_intent_does_and_shares_its_idempotency_keys(forest):
    args, key = {"tree": {"name": "ash"}}, {"idempotency-key": "once"}
    first = ok(forest.post("/methods/plant", args, headers=key))
    assert [event["data"] for event in first["events"]] == ["ash"]
    assert ok(forest.post("/methods/plant", args, headers=key, node=1)) == first
    assert ok(forest.intent("plant", args, idempotencyKey="once")) == first
    assert error_of(forest.post("/methods/plant", args)) == (422, "APP_ERROR")
    other = forest.post("/methods/plant", {"tree": {"name": "elm"}}, headers=key)
    assert error_of(other) == (409, "IDEMPOTENCY_MISMATCH")


@pytest.mark.parametrize(
    ("method", "body", "error"),
    [
        ("fell", '{"id": "ash"}', (404, "METHOD_NOT_FOUND")),  # it is not public
        ("absent", "", (404, "METHOD_NOT_FOUND")),
        ("__storage", "", (400, "RESERVED_METHOD")),
        ("sell", "", (412, "CONFIRM_REQUIRED")),
        ("look", '{"name": 5}', (422, "INVALID_ARGS")),
        ("evaluate", '{"term": 9007199254740992}', (422, "INVALID_ARGS")),
        ("look", '["ash"]', (400, "BAD_REQUEST")),
        ("look", "{", (400, "BAD_REQUEST")),
        pytest.param("look", f'{{"name": "{"x" * 600_000}"}}', (413, "TOO_LARGE"), id="large"),
    ],
)
def test_a_method_refuses_what_an_intent_does(forest, method, body, error):
    assert error_of(forest.post(f"/methods/{method}", content=body)) == error


def test_a_users_token_calls_a_method_from_a_page_that_the_app_serves(light, forest):
    token = ok(forest.post("/tokens", {"subject": "ann", "ttl": 60}))["token"]
    page = {"origin": "null"}
    asking = page | {"access-control-request-method": "POST"}
    preflight = light.http.options(f"{light.url}{forest.path}/methods/who", headers=asking)
    called = forest.post("/methods/who", key=token, headers=page)
    assert ok(called)["result"] == "user:ann"
    for response in (preflight, called):
        assert response.headers["access-control-allow-origin"] == "null"
    assert ok(forest.get("/openapi.json", key=token)) == ok(forest.get("/openapi.json"))
