"""The payments of examples/store."""

import hmac
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import pytest

from tests.harness import error_of, ok
from tests.users.conftest import keyless

ACCOUNTS = Path(__file__).parents[2] / "examples" / "store" / "accounts.py"
KEY = "sk_mock_provider"


def signed(body, key=KEY, age_s=0):
    now = str(int(time.time()) - age_s)
    signature = hmac.new(key.encode(), now.encode() + b"." + body, "sha256").hexdigest()
    return {"content": body, "headers": {"x-time": now, "x-signature": signature}}


class Provider(BaseHTTPRequestHandler):
    """A POST starts a payment. A GET of its address pays it, and sends the webhook each time."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.headers["authorization"] != f"Bearer {KEY}":
            return self._answer(401, {})
        id = self.headers["idempotency-key"]
        self.server.payments.setdefault(id, {"id": id, "status": "paid", **body})
        return self._answer(201, {"url": f"{self.server.url}/{id}"})

    def do_GET(self):
        event = json.dumps(self.server.payments[self.path[1:]], indent=1).encode()
        sent = httpx.post(self.server.webhook, trust_env=False, timeout=30, **signed(event))
        self._answer(sent.status_code, {})

    def _answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def accounts(light):
    with (
        light.deploy(ACCOUNTS.read_text()) as app,
        HTTPServer(("127.0.0.1", 0), Provider) as provider,
    ):
        host = f"127.0.0.1:{provider.server_port}"
        provider.url, provider.payments = f"http://{host}", {}
        provider.webhook = f"{light.urls[1]}{app.path}/routes/webhook"
        unset = keyless(app, "POST", "/routes/webhook", **signed(b"{}", key=""))
        assert error_of(unset) == (401, "APP_ERROR")
        for name, value in {"PAYMENTS_KEY": KEY, "PAYMENTS_URL": provider.url}.items():
            ok(light.request("PUT", f"{app.path}/secrets/{name}", json={"value": value}))
        ok(light.request("PUT", f"/ops{app.path}/fetch", json={"hosts": [host]}, key=light.ops_key))
        threading.Thread(target=provider.serve_forever, args=[0.02]).start()
        yield app
        provider.shutdown()


def test_a_payment_is_credited_once_however_often_its_webhook_comes(light, accounts):
    address = ok(accounts.post("/routes/ann/top-ups", {"cents": 700}))
    assert ok(accounts.get("/routes/ann"))["cents"] == 0
    for _ in range(3):
        ok(light.http.get(address))
        assert ok(accounts.get("/routes/ann"))["cents"] == 700


def test_a_webhook_with_a_wrong_signature_gets_401_and_changes_nothing(accounts):
    body = json.dumps({"id": "p", "status": "paid", "customer": "eve", "cents": 5}).encode()
    altered = signed(body) | {"content": body + b" "}
    for request in (signed(body, "guess"), signed(body, age_s=400), altered, {"content": body}):
        assert error_of(keyless(accounts, "POST", "/routes/webhook", **request)) == (
            401,
            "APP_ERROR",
        )
    assert accounts.view("get", customer="eve")["cents"] == 0
    ok(keyless(accounts, "POST", "/routes/webhook", **signed(body)))
    assert accounts.view("get", customer="eve")["cents"] == 5


def test_the_other_routes_stay_closed(accounts):
    deposit = {"method": "deposit", "args": {"customer": "eve", "cents": 1}}
    for verb, path, body in [
        ("GET", "/routes/ann", None),
        ("GET", "/routes/webhook", None),
        ("POST", "/routes/ann/top-ups", {"cents": 1}),
        ("POST", "/intents", deposit),
    ]:
        assert error_of(keyless(accounts, verb, path, json=body)) == (401, "UNAUTHENTICATED")
