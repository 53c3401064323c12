import itertools

import pytest

import shoal
from shoal import ShoalError
from shoal.trust.frames import HEADER, SALT_BYTES, Broken
from shoal.trust.sealing import KEY_SECONDS, OPENING, SealingKeys, new_opening
from tests.client.proxy import answer, refuse, relay
from tests.trust.test_attestation import OTHER_KEY

LARGE = "x" * 200_000  # several frames


def split(data, start):
    """What comes before the frames, and then each frame."""
    parts, at = [data[: start + SALT_BYTES]], start + SALT_BYTES
    while at < len(data):
        end = at + HEADER.size + HEADER.unpack_from(data, at)[1]
        parts.append(data[at:end])
        at = end
    return parts


TAMPERINGS = {
    "changed": lambda p: [*p[:3], p[3][:-1] + bytes([p[3][-1] ^ 1]), *p[4:]],
    "reordered": lambda p: [*p[:2], p[3], p[2], *p[4:]],
    "repeated": lambda p: [*p[:3], *p[2:]],
    "dropped": lambda p: [*p[:2], *p[3:]],
    "cut off": lambda p: p[:-1],
    "ended early": lambda p: [*p[:2], b"\x01" + p[2][1:]],
    "extended": lambda p: [*p, p[-1]],
}


@pytest.fixture
def app(light, root, proxy, tally):
    """It has its sealing key already, and tries each request once."""
    with shoal.connect(proxy.url, light.key, root=root, sealed=True, retry_seconds=0) as client:
        client.account()
        yield client.app(tally.name)


@pytest.mark.also_on_ray
def test_a_proxy_sees_no_plaintext_of_a_call_or_a_stream(light, root, proxy, tally, name):
    answers = bytearray()

    def record(exchange):
        with exchange.forwarded() as response:
            answers.extend(response.headers.as_bytes())
            exchange.begin(response.status)
            while chunk := response.read1():
                answers.extend(chunk)
                exchange.wfile.write(chunk)

    proxy.faults["sealed"] = itertools.repeat(record)
    with shoal.connect(proxy.url, light.key, root=root, sealed=True, verify=True) as client:
        app = client.app(tally.name)
        with app.events(kind="said") as events:
            app.call("say", kind="said", texts=[name])
            assert next(events)["data"] == name
        assert app.view("echo", text=name + LARGE)[0] == name + LARGE
    assert {request.route for request in proxy.requests} == {"sealed"}
    assert len(answers) > len(LARGE)
    seen = answers + b"".join(f"{r.path} {r.headers}".encode() + r.body for r in proxy.requests)
    for secret in (name, light.key, tally.name, "/apps/", "event-stream", "x" * 16):
        assert secret.encode() not in seen


@pytest.mark.parametrize("how", TAMPERINGS)
def test_a_tampered_response_is_detected(app, proxy, how):
    def tamper(exchange):
        with exchange.forwarded() as response:
            answer(200, b"".join(TAMPERINGS[how](split(response.read(), 0))))(exchange)

    proxy.faults["sealed"] = iter([tamper])
    with pytest.raises(ShoalError, match="sealed answer is broken"):
        app.view("echo", text=LARGE)


@pytest.mark.parametrize("how", TAMPERINGS)
def test_a_tampered_request_does_not_run(app, proxy, tally, name, how):
    def tamper(exchange):
        exchange.body = b"".join(TAMPERINGS[how](split(exchange.body, OPENING.size)))
        exchange.headers.replace_header("content-length", str(len(exchange.body)))
        relay(exchange)

    proxy.faults["sealed"] = iter([tamper])
    with pytest.raises(ShoalError, match=r"TIMEOUT.*sealed request was refused"):
        app.call("add", name=name, padding=LARGE)
    assert tally.view("count", name=name) == 0


def test_a_replayed_request_is_refused_on_every_node(light, app, proxy, name):
    app.call("add", name=name)
    for url, said in [(light.urls[0], "arrived before"), (light.urls[1], "another node's")]:
        replayed = light.http.post(f"{url}/sealed", content=proxy.requests[-1].body)
        assert replayed.status_code == 400 and said in replayed.text


def test_the_answer_to_another_request_is_refused(app, proxy):
    kept = []

    def first_answer(exchange):
        with exchange.forwarded() as response:
            kept.append(response.read())
        answer(200, kept[0])(exchange)

    proxy.faults["sealed"] = itertools.repeat(first_answer)
    app.view("echo")
    with pytest.raises(ShoalError, match="sealed answer is broken"):
        app.view("echo")


@pytest.mark.parametrize("said", [(503, "UNAVAILABLE"), (404, "APP_NOT_FOUND"), (200, "TRAP")])
def test_an_unsealed_error_leaves_a_calls_outcome_open(app, proxy, name, said):
    proxy.faults["sealed"] = iter([refuse(*said)])
    with pytest.raises(ShoalError, match=r"TIMEOUT.*may have taken effect"):
        app.call("add", name=name)


def test_a_call_whose_answer_was_replaced_takes_effect_once(light, root, proxy, tally, name):
    def deny(exchange):
        with exchange.forwarded() as response:
            response.read()
        refuse(422, "INVALID_ARGS")(exchange)

    with shoal.connect(proxy.url, light.key, root=root, sealed=True) as client:
        client.account()
        proxy.faults["sealed"] = iter([deny])
        assert client.app(tally.name).call("add", name=name) == 1


def test_the_inner_request_meets_the_gate(light, root):
    client = shoal.connect(light.url, "wrong", root=root, sealed=True)
    with client, pytest.raises(ShoalError, match="UNAUTHENTICATED"):
        client.account()


def test_nothing_is_sent_without_the_right_root(light, proxy, monkeypatch):
    with pytest.raises(ShoalError, match="no root key is pinned"):
        shoal.connect(proxy.url, light.key, sealed=True)
    monkeypatch.setenv("SHOAL_ROOT_KEY", OTHER_KEY)
    client = shoal.connect(proxy.url, light.key, sealed=True)
    with client, pytest.raises(ShoalError, match=r"UNTRUSTED.*not certified"):
        client.account()
    assert {request.command for request in proxy.requests} == {"GET"}


def test_an_opening_is_refused_after_a_restart_a_full_table_or_a_long_wait():
    now = 0
    keys = SealingKeys(openings=4, clock=lambda: now)
    first, secret = new_opening(keys.current())
    assert keys.accept(first) == secret
    for _ in range(20):
        keys.accept(new_opening(keys.current())[0])
        for gateway in (keys, SealingKeys()):
            with pytest.raises(Broken):
                gateway.accept(first)
    held, _ = new_opening(keys.current())
    now += 2 * KEY_SECONDS
    with pytest.raises(Broken, match="key is old"):
        keys.accept(held)
