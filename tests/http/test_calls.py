import asyncio
import base64
import hashlib
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
import rfc8785
from nacl.signing import VerifyKey

import shoal
from tests.harness import error_of, eventually, ok


def sha256(value):
    return hashlib.sha256(rfc8785.dumps(value)).hexdigest()


def check_receipt(app, receipt, request, result):
    keys = {r["node"]: r["receiptKey"] for r in ok(app.get("/attestation?nonce=n"))["replicas"]}
    fields = {name: value for name, value in receipt.items() if name != "signature"}
    assert fields.keys() == {"app", "index", "node", "requestHash", "resultHash"}
    assert fields["app"] == app.name
    assert (fields["requestHash"], fields["resultHash"]) == (sha256(request), sha256(result))
    VerifyKey(base64.b64decode(keys[fields["node"]])).verify(
        b"shoal-receipt-v1\n" + rfc8785.dumps(fields), base64.b64decode(receipt["signature"])
    )


@pytest.mark.also_on_ray
def test_a_call_answers_with_its_index_result_events_and_receipt(app):
    answer = ok(app.intent("add", {"name": "first", "by": 5}))
    event = {"index": answer["index"], "seq": 0, "kind": "added", "data": {"value": 5, "tag": ""}}
    assert (answer["result"], answer["events"]) == (5, [event])
    assert answer["receipt"]["index"] == answer["index"]
    check_receipt(app, answer["receipt"], {"method": "add", "args": {"name": "first", "by": 5}}, 5)


def test_a_receipt_hashes_the_canonical_form_and_the_value_stays_as_it_was(app):
    value = {"z": [1.0, 1e21, 1e-7], "\U0001f600": "é\n", "\ufb33": None, "a": 2**53 - 1}
    args = {"value": value, "key": "canonical"}
    answer = ok(app.intent("put", args))
    check_receipt(app, answer["receipt"], {"method": "put", "args": args}, value)
    assert json.dumps(app.view("get", key="canonical")) == json.dumps(value)
    view = ok(app.post("/views", {"method": "read"}))
    check_receipt(app, view["receipt"], {"method": "read", "args": {}}, view["result"])


@pytest.mark.also_on_ray
def test_every_node_sees_a_write_in_strong_views_and_with_min_index(app):
    for round in range(1, 11):
        index = ok(app.intent("add", {"name": "seen"}, node=round % 3))["index"]
        for node in range(3):
            stale = app.viewed(
                "read", {"name": "seen"}, node=node, consistency="stale", minIndex=index
            )
            assert (ok(stale)["result"], ok(stale)["receipt"]["node"]) == (round, f"node{node}")
            assert ok(app.viewed("read", {"name": "seen"}, node=node))["result"] == round


def test_a_min_index_that_never_comes_is_not_caught_up(app):
    response = app.viewed("read", consistency="stale", minIndex=10**9)
    assert error_of(response) == (503, "NOT_CAUGHT_UP")


def test_a_view_of_a_transition_leaves_nothing(app):
    before = ok(app.viewed("read", {"name": "dropped"}))
    assert app.view("add", name="dropped") == app.view("add", name="dropped") == 1
    assert ok(app.viewed("read", {"name": "dropped"})) == before
    app.view("remember", word="from a view")
    assert app.call("remember", word="from a call") == ["from a call"]


def test_a_declared_view_through_intents_is_a_strong_view(app):
    written = ok(app.intent("add", {"name": "declared"}))
    answer = ok(app.intent("read", {"name": "declared"}, idempotencyKey="unused"))
    assert (answer["index"], answer["result"], answer["events"]) == (written["index"], 1, [])


def test_a_node_without_a_replica_forwards(lone):
    answer = ok(lone.intent("add", node=lone.away))
    for consistency in ("strong", "stale"):
        view = ok(lone.viewed("read", node=lone.away, consistency=consistency))
        assert (view["result"], view["receipt"]["node"]) == (answer["result"], lone.home)
    assert ok(lone.get("/storage", node=lone.away)) == {"keys": 1, "bytes": 2, "blobs": 0}


def test_an_idempotency_key_repeats_the_answer_on_any_node_and_belongs_to_its_caller(light, app):
    answers = [ok(app.intent("add", {"name": "k"}, node=n, idempotencyKey="k")) for n in range(3)]
    assert answers[0] == answers[1] == answers[2]
    other = app.intent("add", {"name": "other"}, idempotencyKey="k")
    assert error_of(other) == (409, "IDEMPOTENCY_MISMATCH")
    account, key = light.new_account()
    ok(light.request("PUT", f"{app.path}/members/{account}"))
    assert ok(app.intent("add", {"name": "k"}, key=key, idempotencyKey="k"))["result"] == 2


@pytest.mark.also_on_ray
def test_a_batch_runs_in_order_and_each_call_on_its_own(app):
    read, add = ({"method": method, "args": {"name": "batch"}} for method in ("read", "add"))
    keyed = {**add, "idempotencyKey": "in a batch"}
    refused = [{"method": m} for m in ("nowhere", "__init", "hidden", "take")]
    calls = [add, read, *refused, keyed, keyed, read, add]
    body = ok(app.post("/batch", {"calls": calls}))
    assert [a["result"] if "result" in a else a["error"]["code"] for a in body["answers"]] == [
        *(1, 1, "METHOD_NOT_FOUND", "RESERVED_METHOD", "METHOD_NOT_FOUND", "INVALID_ARGS"),
        *(2, 2, 2, 3),
    ]
    assert body["receipt"]["index"] == body["answers"][-1]["index"]
    check_receipt(app, body["receipt"], calls, body["answers"])


def test_a_batch_takes_from_none_to_a_thousand_calls(app):
    call = {"method": "add", "args": {"name": "thousand"}}
    assert ok(app.post("/batch", {"calls": []}))["answers"] == []
    assert error_of(app.post("/batch", {"calls": [call] * 1001})) == (413, "TOO_LARGE")
    answers = ok(app.post("/batch", {"calls": [call] * 1000}))["answers"]
    assert [answer["result"] for answer in answers] == list(range(1, 1001))


@pytest.mark.also_on_ray
def test_callers_get_their_own_answers_while_others_hang_up(light, app):
    def echo(number):
        args = {"key": f"echo{number}", "value": number}
        if number % 3:
            return app.call("put", **args) == number
        body = json.dumps({"method": "put", "args": args})
        head = f"Authorization: Bearer {light.key}\r\nContent-Length: {len(body)}\r\nHost: x"
        with socket.create_connection(("127.0.0.1", light.port)) as connection:
            connection.sendall(f"POST {app.path}/intents HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        return True

    with ThreadPoolExecutor(32) as pool:
        assert all(pool.map(echo, range(600)))


def nested(levels):
    return "[" * levels + "]" * levels


@pytest.mark.parametrize(
    ("body", "status", "code", "words"),
    [
        ("", 400, "BAD_REQUEST", "not JSON"),
        (b'{"method": "\xff"}', 400, "BAD_REQUEST", "UTF-8"),
        ("[]", 400, "BAD_REQUEST", "object"),
        ("{}", 400, "BAD_REQUEST", "method"),
        ('{"method": "add", "arg": {}}', 400, "BAD_REQUEST", "arg"),
        ('{"method": "add", "args": []}', 400, "BAD_REQUEST", "args"),
        ('{"method": "__init"}', 400, "RESERVED_METHOD", "__"),
        ('{"method": "nowhere"}', 404, "METHOD_NOT_FOUND", "nowhere"),
        ('{"method": "hidden"}', 404, "METHOD_NOT_FOUND", "hidden"),
        ('{"method": "add", "args": {"by": "5"}}', 422, "INVALID_ARGS", "by"),
        ('{"method": "add", "args": {"bye": 5}}', 422, "INVALID_ARGS", "bye"),
        ('{"method": "add", "args": {"by": 9007199254740992}}', 422, "INVALID_ARGS", "args.by"),
        ('{"method": "put", "args": {"value": [NaN]}}', 422, "INVALID_ARGS", "args.value[0]"),
        ('{"method": "put", "args": {"value": 1e999}}', 422, "INVALID_ARGS", "args.value"),
        ('{"method": "put", "args": {"key": "\\ud800"}}', 422, "INVALID_ARGS", "args.key"),
        (f'{{"method": "put", "args": {{"value": {nested(64)}}}}}', 413, "TOO_LARGE", "nested"),
        (f'{{"method": "put", "args": {nested(100_000)}}}', 413, "TOO_LARGE", "nested"),
        (json.dumps({"method": "put", "args": {"key": "x" * 2**19}}), 413, "TOO_LARGE", "524,288"),
        (" " * 2**22, 413, "TOO_LARGE", "body"),
        ('{"method": "take", "args": {"amount": 1000000}}', 422, "APP_ERROR", "not so many"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_call_gets_an_error_that_names_the_cause(app, body, status, code, words):
    response = app.post("/intents", content=body)
    assert error_of(response) == (status, code)
    assert words in response.json()["error"]["message"]


@pytest.mark.also_on_ray
def test_sizes_just_below_the_limits_pass(app):
    assert app.call("put", key="deep", value=json.loads(nested(63))) == json.loads(nested(63))
    assert len(app.call("put", key="large", value="x" * 500_000)) == 500_000
    assert len(app.view("text", size=8 * 2**20 - 2)) == 8 * 2**20 - 2
    assert error_of(app.viewed("text", {"size": 8 * 2**20})) == (413, "TOO_LARGE")


@pytest.mark.parametrize(
    ("how", "code"),
    [("spin", "TRAP"), ("hog", "TRAP"), ("sleep", "APP_ERROR"), ("recurse", "APP_ERROR")],
)
@pytest.mark.ray
def test_a_runaway_method_fails_and_the_same_leader_serves_the_next_call(app, how, code):
    before, value = app.settled(), app.view("read")
    assert error_of(app.intent("misbehave", {"how": how})) == (422, code)
    assert app.call("add") == value + 1
    after = app.settled()
    assert (after["leader"], after["term"]) == (before["leader"], before["term"])
    assert [r["pid"] for r in after["replicas"]] == [r["pid"] for r in before["replicas"]]


def test_the_owner_reads_what_an_app_prints(app):
    app.view("remember", word="a needle")
    lines = eventually(lambda: ok(app.get("/logs"))["lines"])
    assert ("remember", "remembering a needle") in [
        (line["method"], line["text"]) for line in lines
    ]


@pytest.mark.ray
def test_a_batchs_answers_are_bounded_and_the_client_sends_the_rest_again(light, app):
    call = {"method": "text", "args": {"size": 7_000_000}}
    answers = ok(app.post("/batch", {"calls": [call] * 6}))["answers"]
    assert [answer["error"]["code"] for answer in answers if "error" in answer] == ["TOO_LARGE"] * 2

    async def together():
        async with shoal.AsyncClient(light.url, light.key) as client:
            calls = (client.app(app.name).call("text", size=7_000_000) for _ in range(6))
            return [len(text) for text in await asyncio.gather(*calls)]

    assert asyncio.run(together()) == [7_000_000] * 6
