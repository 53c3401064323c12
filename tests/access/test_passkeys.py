"""Confirm methods, with Chromium's own WebAuthn and its virtual authenticator."""

import pytest

from tests.harness import error_of, eventually, ok

REQUIRED = (412, "CONFIRM_REQUIRED")
CEREMONY = """async ([step, options]) => {
  const parse = step == "get" ? "parseRequestOptionsFromJSON" : "parseCreationOptionsFromJSON"
  const publicKey = PublicKeyCredential[parse](options)
  return (await navigator.credentials[step]({publicKey})).toJSON()
}"""


class Holder:
    """An account's owner, at a browser that has an authenticator."""

    def __init__(self, browser, light, key):
        self.cluster, self.key = light, key
        self._page = browser.new_page()
        tools = self._page.context.new_cdp_session(self._page)
        tools.send("WebAuthn.enable")
        options = {"protocol": "ctap2", "transport": "internal", "hasResidentKey": True}
        options |= {"hasUserVerification": True, "isUserVerified": True}
        tools.send("WebAuthn.addVirtualAuthenticator", {"options": options})
        self._page.goto(f"http://localhost:{light.port}/healthz")

    def create(self):
        options = ok(self.cluster.post("/account/passkeys/options", key=self.key))["options"]
        return self._page.evaluate(CEREMONY, ["create", options])

    def register(self, credential, **fields):
        body = {"credential": credential, **fields}
        return self.cluster.post("/account/passkeys", body, key=self.key, node=1)

    def sign(self, demand):
        assert error_of(demand) == REQUIRED
        return self._page.evaluate(CEREMONY, ["get", demand.json()["error"]["options"]])


@pytest.fixture(scope="module")
def holder(browser, light, team):
    holder = Holder(browser, light, team.member.key)
    ok(holder.register(holder.create()))
    return holder


@pytest.fixture
def pay(team):
    def pay(amount, **fields):
        return team.app.intent("pay", {"amount": amount}, key=team.member.key, **fields)

    pay.total = lambda: ok(team.app.viewed("paid", key=team.member.key))["result"]
    return pay


def test_an_assertion_runs_its_call_once_on_any_node(holder, pay):
    before, assertion = pay.total(), holder.sign(pay(5))
    assert pay.total() == before
    assert ok(pay(5, confirm=assertion, node=2))["result"] == before + 5
    assert error_of(pay(5, confirm=assertion, node=1)) == REQUIRED
    assert error_of(pay(5, confirm=assertion, idempotencyKey="new")) == REQUIRED
    assert pay.total() == before + 5


def test_a_keyed_retry_gets_its_answer_with_or_without_the_spent_assertion(holder, pay):
    assertion = holder.sign(pay(7, idempotencyKey="k"))
    first = ok(pay(7, confirm=assertion, idempotencyKey="k"))
    assert ok(pay(7, confirm=assertion, idempotencyKey="k")) == first
    assert ok(pay(7, idempotencyKey="k")) == first
    assert pay.total() == first["result"]


def test_an_assertion_is_spent_even_if_its_call_fails(holder, pay):
    assertion = holder.sign(pay(-1))
    assert error_of(pay(-1, confirm=assertion)) == (422, "APP_ERROR")
    assert error_of(pay(-1, confirm=assertion)) == REQUIRED


def test_an_assertion_for_anything_else_is_refused(holder, pay, team):
    before, assertion = pay.total(), holder.sign(pay(1))
    other = holder.sign(pay(1))["response"]["signature"]
    forged = {**assertion, "response": {**assertion["response"], "signature": other}}
    for refused in (
        pay(100, confirm=assertion),
        pay(1, confirm=forged),
        pay(1, confirm={"response": []}),
        team.app.intent("reveal", key=team.member.key, confirm=assertion),
        team.app.intent("pay", {"amount": 1}, key=team.admin.key, confirm=assertion),
    ):
        assert error_of(refused) == REQUIRED
    assert pay.total() == before


def test_a_declared_view_can_need_a_passkey_too(holder, team):
    assertion = holder.sign(team.app.intent("reveal", key=team.member.key))
    once, twice = (
        team.app.intent("reveal", key=team.member.key, confirm=assertion) for _ in range(2)
    )
    assert (ok(once)["result"], error_of(twice)) == ("revealed", REQUIRED)


def test_no_view_batch_route_call_or_task_gets_round_it(team):
    app, key, args = team.app, team.admin.key, {"amount": 1}
    assert error_of(app.viewed("pay", args, key=key)) == REQUIRED
    assert error_of(app.viewed("reveal", key=key, consistency="stale")) == REQUIRED
    assert error_of(app.post("/routes/pay", args, key=key)) == REQUIRED
    calls = [{"method": "pay", "args": args}, {"method": "reveal"}]
    answers = ok(app.post("/batch", {"calls": calls}, key=key))["answers"]
    assert [answer["error"]["code"] for answer in answers] == ["CONFIRM_REQUIRED"] * 2
    for endpoint in (".pay", ".reveal"):
        relayed = app.intent("relay", {"endpoint": endpoint}, key=key)
        assert "only through /intents" in relayed.json()["error"]["message"]
    ok(app.intent("send", {"endpoint": ".pay", "args": args}, key=key))
    (parked,) = eventually(lambda: ok(app.get("/parked", key=key))["parked"])
    assert parked["code"] == "CONFIRM_REQUIRED"
    assert ok(app.viewed("paid", key=key))["result"] == 0


def test_an_api_key_alone_cannot_add_a_second_passkey_or_remove_the_first(browser, light):
    _, key = light.new_account()
    owner, other = Holder(browser, light, key), Holder(browser, light, key)
    first = ok(owner.register(owner.create()))["id"]

    def remove(id, **body):
        return light.request("DELETE", f"/account/passkeys/{id}", json=body, key=key)

    assert error_of(remove(first)) == REQUIRED
    second, third = other.create(), other.create()
    approval = owner.sign(other.register(second))
    assert error_of(other.register(third, confirm=approval)) == REQUIRED
    assert error_of(remove(first, confirm=approval)) == REQUIRED
    ok(other.register(second, confirm=approval))
    ok(remove(first, confirm=owner.sign(remove(first))))
    left = ok(light.get("/account/passkeys", key=key))["passkeys"]
    assert [passkey["id"] for passkey in left] == [second["id"]]
