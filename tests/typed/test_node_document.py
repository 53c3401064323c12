import inspect
import re

import pytest

from shoal.serve import api
from tests.harness import LightCluster, error_of, eventually, ok, zipped
from tests.typed.contract import Contract, check_well_formed

SENDER = """
from shoal.sdk import App, AppError
app = App()
notes = app.collection("notes", str)

@app.transition
def send(ctx):
    print("sending")
    notes["last"] = "sent"
    ctx.emit("sent")
    for _ in range(4):
        ctx.task(".refuse", {})

@app.transition
def refuse(ctx):
    raise AppError("NO", "no")

@app.transition(on=".sent")
def hear(ctx): ...

@app.transition(on="absent.sent")
def wait(ctx): ...

@app.observation
def look(ctx):
    return 1

for verb in ("GET", "POST", "PUT", "PATCH", "DELETE"):
    app.route(verb, "/", look)
    app.route(verb, "/deep", look)
"""
# They need an authenticator or a sealed request, which other tests have.
NOT_TOURED = {"POST /account/passkeys", "DELETE /account/passkeys/{id}", "POST /sealed"}


@pytest.fixture(scope="module")
def document(light):
    return ok(light.http.get(f"{light.url}/openapi.json"))


def test_every_route_says_what_it_is_and_names_the_models_that_it_parses():
    for route in api.build().routes:
        about = vars(route.endpoint).get("about")
        assert about, f"{route.path} needs an @about: see serve/about.py"
        parsed = re.findall(
            r"(?:visit\.parse|shaped)\(([A-Z]\w+)", inspect.getsource(route.endpoint)
        )
        declared = {getattr(shape, "__name__", None) for shape in (about.body, about.query)}
        assert declared.issuperset(parsed), route.path


def test_the_document_is_well_formed_and_has_every_route(document):
    check_well_formed(document)
    table = {(verb, route.path_format) for route in api.build().routes for verb in route.methods}
    assert Contract(document).operations == table


def test_a_route_refuses_exactly_the_credentials_that_the_document_leaves_out(light, document):
    with light.deploy(SENDER, replicas=1, access="anyone") as app:
        token = ok(app.post("/tokens", {"ttl": 600}))["token"]
        keys = {"opsKey": light.ops_key, "token": token, None: None}
        for verb, path in Contract(document).operations:
            schemes = document["paths"][path][verb.lower()]["security"]
            allowed = {next(iter(scheme), None) for scheme in schemes}
            url = light.url + re.sub(r"{\w+}", "x", path.replace("{app}", app.name))
            for name, key in keys.items() if schemes else ():
                headers = {"authorization": f"Bearer {key}"} if key else {}
                with light.http.stream(verb, url, headers=headers, json={}) as response:
                    refused = response.status_code in (401, 403)
                assert refused == (name not in allowed), (verb, path, name)


def test_every_route_succeeds_with_an_answer_that_fits_the_document(tmp_path, document):
    contract = Contract(document)
    with LightCluster(tmp_path / "data") as own:

        def send(line, body=None, **options):
            verb, path = line.split()
            options.setdefault("key", own.ops_key if path.startswith("/ops") else own.key)
            response = contract.check(own.request(verb, path, json=body, **options))
            assert response.status_code < 400, (line, response.text)
            is_json = response.headers.get("content-type") == "application/json"
            return response.json() if is_json and response.content else response.content

        other = tour_accounts(send)
        app = tour_an_app(send, other)
        tour_operations(send, app)
        for path in ("events", "watch?method=look", "presence/stream"):
            headers = {"authorization": f"Bearer {own.key}"}
            with own.http.stream("GET", f"{own.url}{app}/{path}", headers=headers) as response:
                contract.check(response)
        for path in ("healthz", "openapi.json", "shoal.js", "shoal.d.ts", "sealed", "nodes"):
            send(f"GET /{path}")
        for path in ("", "console", "console/", "console/main.js", "apps", "graph"):
            send(f"GET /{path}")
        send(f"DELETE {app}")
        assert error_of(contract.check(own.get(app))) == (404, "APP_NOT_FOUND")
    assert {" ".join(each) for each in contract.operations - contract.succeeded} == NOT_TOURED


def tour_accounts(send):
    other = send("POST /ops/accounts", {"name": "other"})["account"]
    made = send("POST /account/keys")
    send("POST /organizations", {"name": "guild"})
    send(f"PUT /organizations/guild/members/{other}", {"role": "admin"})
    for path in ("account", "account/keys", "account/passkeys", "organizations"):
        send(f"GET /{path}")
    send("GET /organizations/guild")
    send(f"DELETE /organizations/guild/members/{other}")
    send(f"DELETE /account/keys/{made['id']}")
    send("POST /account/passkeys/options")
    for path in ("account", "ops"):
        send("POST /console/key", {"code": send(f"POST /{path}/codes")["code"]})
    return other


def tour_an_app(send, other):
    app = "/apps/sender"
    first, second = (send("POST /bundles", content=zipped(SENDER + end)) for end in ("", "#"))
    send("POST /apps", {"name": "sender", "replicas": 2, **first})
    send(f"POST {app}/upgrade", second)
    send(f"PATCH {app}", {"metadata": {"a": 1}})
    send(f"POST {app}/intents", {"method": "send"})
    send(f"POST {app}/views", {"method": "look"})
    send(f"POST {app}/batch", {"calls": [{"method": "look"}, {"method": "refuse"}]})
    send(f"POST {app}/methods/look")
    send(f"POST {app}/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    send(f"POST {app}/presence", {"state": 1})
    send(f"POST {app}/tokens", {"subject": "ann", "ttl": 5})
    send(f"DELETE {app}/tokens/ann")
    send(f"PUT {app}/members/{other}")
    send(f"PUT {app}/secrets/word", {"value": "hush"})
    send(f"GET {app}/blobs/{send(f'POST {app}/blobs', content=b'bytes')['id']}")
    for verb in ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"):
        send(f"{verb} {app}/routes")
        send(f"{verb} {app}/routes/deep")
    for path in [
        "abi",
        "storage",
        "members",
        "secrets",
        "logs",
        "nodes",
        "presence",
        "digests",
        "attestation",
    ]:
        send(f"GET {app}/{path}")
    for path in ("", "/collections", "/collections/notes?limit=1", "/openapi.json"):
        send(f"GET {app}{path}")
    send(f"DELETE {app}/members/{other}")
    send(f"DELETE {app}/secrets/word")
    send("POST /restore?name=copy&replicas=1", content=send(f"GET {app}/backup"))
    return app


def tour_operations(send, app):
    eventually(lambda: len(send(f"GET {app}/parked")["parked"]) == 4)
    ids = iter([each["id"] for each in send(f"GET {app}/parked")["parked"]])
    for path in ("parked", "status", "node", "metrics"):
        send(f"GET /ops/{path}")
    for base in (app, "/ops"):
        send(f"POST {base}/parked/{next(ids)}/replay")
        send(f"DELETE {base}/parked/{next(ids)}")
    send(f"PUT /ops{app}/fetch", {"hosts": ["example.com"]})
    kept, moved = send(f"GET {app}")["replicas"]
    (free,) = {"node0", "node1", "node2"} - {kept, moved}
    eventually(lambda: send(f"POST /ops{app}/leader", {"node": kept}))
    send(f"POST /ops{app}/move", {"from": moved, "to": free})
    send(f"POST /ops/nodes/{moved}/drain")
    send(f"DELETE /ops/nodes/{moved}/drain")
