"""Components written without the SDK, well and badly."""

import json

import pytest
from wasmtime import wat2wasm

from shoal.errors import ShoalError
from tests.sandbox.harness import Driver

ABI = {
    "methods": [
        {"name": "go", "kind": "transition", "result": {"type": ["integer", "null"]}},
        {"name": "wait", "kind": "effect", "awaits": True},
        {"name": "look", "kind": "observation"},
    ],
    "events": [{"name": "big", "on": "sync"}],
    "collections": [{"name": "c", "schema": {"type": "array"}}],
}
TIMER = """
  (import "wasi:io/poll@0.2.0" (instance $poll (export "pollable" (type (sub resource)))))
  (alias export $poll "pollable" (type $pollable))
  (import "wasi:clocks/monotonic-clock@0.2.0" (instance $clock
    (export "subscribe-duration" (func (param "when" u64) (result (own $pollable))))))
  (core func $timer (canon lower (func $clock "subscribe-duration")))
"""
ASK = "(call $ask (i32.const 8192) (i32.load (i32.const 16)) (i32.const 24))"


def component(answer="{}", *, loaded=None, question="", body="", start=""):
    """One whose `load` and `run` give fixed texts. `body` runs first in `run`."""
    loaded = json.dumps(loaded or {"version": 1, "abi": ABI})

    def data(place, content):
        return f'(data (i32.const {place}) "{"".join(f"{chr(92)}{b:02x}" for b in content)}")'

    texts = {1024: loaded, 4096: answer, 8192: question}
    numbers = [1024, len(loaded), 4096, len(answer), len(question)]
    options = '(memory (core memory $heap "memory")) (realloc (core func $heap "realloc"))'
    wat = f"""(component
      (import "ask" (func $ask (param "question" string) (result string)))
      {TIMER}
      (core module $Heap
        (memory (export "memory") 2)
        (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 65536))
        {data(0, b"".join(n.to_bytes(4, "little") for n in numbers))}
        {" ".join(data(place, text.encode()) for place, text in texts.items())})
      (core instance $heap (instantiate $Heap))
      (core func $ask (canon lower (func $ask) {options}))
      (core module $Main
        (import "heap" "memory" (memory 2))
        (import "host" "ask" (func $ask (param i32 i32 i32)))
        (import "host" "timer" (func $timer (param i64) (result i32)))
        (func $start {start}) (start $start)
        (func (export "load") (param i32 i32) (result i32) (i32.const 0))
        (func (export "run") (param i32 i32) (result i32) {body} (i32.const 8)))
      (core instance $main (instantiate $Main
        (with "heap" (instance $heap))
        (with "host" (instance (export "ask" (func $ask)) (export "timer" (func $timer))))))
      (func (export "load") (param "request" string) (result string)
        (canon lift (core func $main "load") {options}))
      (func (export "run") (param "request" string) (result string)
        (canon lift (core func $main "run") {options})))"""
    return bytes(wat2wasm(wat))


def test_a_component_without_the_sdk_reads_writes_and_emits():
    answer = """{"outcomes": [{"result": 7, "writes": [["c", "a", [1,\n2]], ["c", "b"]],
                               "events": [{"kind": "done"}]}]}"""
    question = '{"op": "get", "space": "c", "keys": ["a"]}'
    driver = Driver(component(answer, question=question, body=ASK))
    driver.state.apply([("c", "b", b"[]")])
    outcome = driver.outcome("go")
    assert outcome.result == b"7" and outcome.events[0].kind == "done"
    assert driver.state.spaces == {"c": {"a": b"[1,2]"}} and driver.state.reads == 1


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        ('{"result": "7"}', "result: "),
        ('{"result": 9007199254740992}', "result is an integer beyond"),
        ('{"writes": [["c", "a", 5]]}', "c['a']: 5 is not"),
        ('{"writes": [["c", "a", [1e999]]]}', "c['a'][0] is not a finite number"),
        ('{"writes": [["c", "a", ["\\ud800"]]]}', ""),
        ('{"writes": [["!own", "a", 1]]}', "no collection '!own'"),
        ('{"writes": [["~due", "soon", 1]]}', "16 digits"),
        ('{"events": [{"kind": ""}]}', "malformed"),
        ('{"failure": {"code": "UNAVAILABLE", "message": ""}}', "malformed"),
        ("{}, {}", "more outcomes"),
        ("", "malformed"),
    ],
)
def test_the_host_trusts_no_outcome(outcome, message):
    failure = Driver(component(f'{{"outcomes": [{outcome}]}}')).failure("go")
    assert failure.code == "BAD_RESULT" and message in failure.message


CALL = {"op": "call", "id": "1", "endpoint": "a.b"}


@pytest.mark.parametrize(
    ("method", "outcome", "message"),
    [
        ("go", {"asks": [CALL]}, "isn't declared"),
        ("wait", {"asks": [{**CALL, "op": "mayRead"}]}, "isn't declared"),
        ("wait", {"asks": [CALL, CALL]}, "id of another"),
        ("wait", {"asks": [{**CALL, "endpoint": "a.__expire"}]}, "malformed"),
        ("wait", {"asks": [{**CALL, "args": []}]}, "must be an object"),
        ("wait", {"asks": [{"op": "lock", "id": "1", "name": "a", "ttl": 0}]}, "malformed"),
        ("wait", {"writes": [["c", "a", []]]}, "effect can't write"),
        ("go", {"writes": [["~storage", "a", 1]]}, "Only an unmanaged"),
        ("go", {"tasks": [{"endpoint": "a.b", "args": {"n": 2**53}}]}, "args.n is an integer"),
        ("go", {"tasks": [{"endpoint": "a.b", "id": "1", "interval": -1}]}, "malformed"),
        ("go", {"tasks": [{"endpoint": "a.b", "unchained": True}]}, "needs an id"),
        ("go", {"tasks": [{"endpoint": "a.b", "id": "1"}] * 2}, "same id"),
        ("look", {"tasks": [{"endpoint": "a.b", "id": "1"}]}, "can't make a delay"),
        ("go", {"narrowed": [["big", "c", "a"]]}, "narrower event"),
        ("go", {"narrowed": [["small", "c", "a"]], "writes": [["c", "a"]]}, "narrower event"),
        ("go", {"failure": {"code": "LOOP", "message": "", "trail": [1]}}, "malformed"),
    ],
)
def test_the_host_trusts_no_ask_or_message(method, outcome, message):
    failure = Driver(component(json.dumps({"outcomes": [outcome]}))).failure(method)
    assert failure.code == "BAD_RESULT" and message in failure.message


@pytest.mark.parametrize(
    ("body", "question", "message"),
    [
        (ASK, '{"op": "count", "space": "!own"}', "can't answer"),
        (ASK, "", "can't answer"),
        (ASK, '{"op": "key", "run": 1}', "wasn't given"),
        ("(loop (br 0))", "", "more than 0.1 s"),
        (f"(loop {ASK} (br 0))", '{"op": "count", "space": "c"}', "more than 0.1 s"),
        ("(drop (call $timer (i64.const 600000000000)))", "", "can't sleep"),
        ("unreachable", "", "crashed"),
    ],
)
def test_a_component_that_misbehaves_traps(body, question, message):
    failure = Driver(component(body=body, question=question), run_seconds=0.1).failure("go")
    assert failure.code == "TRAP" and message in failure.message


def abi_with(schema):
    return {"version": 1, "abi": {"collections": [{"name": "c", "schema": schema}]}}


def abi_of(method, **parts):
    return {"version": 1, "abi": {"methods": [{"name": "go", "kind": "effect", **method}], **parts}}


ROUTE = {"verb": "GET", "path": "/", "method": "go", "readonly": True}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loaded": {"version": 2, "abi": 5}}, "protocol 2"),
        ({"loaded": {"version": 1}}, "no ABI"),
        ({"loaded": {"version": 1, "abi": {"collections": [{"name": "!own"}]}}}, "malformed"),
        ({"loaded": {"version": 1, "abi": {"methods": ABI["methods"] * 2}}}, "share a name"),
        ({"loaded": abi_with({"type": "thing"})}, "schema of c"),
        ({"loaded": abi_of({"on": "nothing"})}, "must name an event"),
        ({"loaded": abi_of({"every": 1, "args": {"required": ["a"]}})}, "no arguments"),
        ({"loaded": abi_of({}, events=[{"name": "sync", "on": "sync"}])}, "already an event"),
        ({"loaded": abi_of({}, routes=[{**ROUTE, "method": "no"}])}, "no method no"),
        ({"loaded": abi_of({}, routes=[ROUTE, ROUTE])}, "same verb and path"),
        ({"start": "unreachable"}, "crashed"),
    ],
)
def test_a_component_that_loads_badly_is_refused(options, message):
    with pytest.raises(ShoalError, match=f"BAD_BUNDLE.*{message}"):
        Driver(component(**options))


def test_a_schema_cannot_make_the_host_read_a_file(tmp_path):
    (tmp_path / "schema.json").write_text("{}")
    with pytest.raises(ShoalError, match="only to its own parts"):
        Driver(component(loaded=abi_with({"$ref": (tmp_path / "schema.json").as_uri()})))


def test_a_component_of_another_world_is_refused():
    with pytest.raises(ShoalError, match="needs `load"):
        Driver(bytes(wat2wasm("(component)")))
