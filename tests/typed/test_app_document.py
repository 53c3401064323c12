import json
import os
import subprocess
from pathlib import Path

import pytest

from shoal.abi import Abi, Method, Route
from shoal.serve import app_document
from shoal.serve.operations import operations
from tests.harness import ok, zipped
from tests.typed.contract import Contract, check_well_formed

VERSION = """
from shoal.sdk import App
app = App()

@app.computation
def {name}(ctx) -> int:
    return 1
"""


@pytest.fixture(scope="module")
def document(forest):
    return ok(forest.get("/openapi.json"))


def body_of(document, path):
    return document["paths"][path]["post"]["requestBody"]["content"]["application/json"]["schema"]


def test_the_document_is_well_formed_and_names_no_method_that_is_not_public(document):
    check_well_formed(document)
    methods = {path.split("/")[2] for path in document["paths"] if path.startswith("/methods")}
    assert methods == {"plant", "sell", "look", "find", "who", "evaluate", "gr%C3%B6%C3%9Fe"}
    assert document["paths"]["/methods/plant"]["post"]["description"] == "Plant a tree."
    assert {} in document["paths"]["/routes/hooks/{source}"]["post"]["security"]
    assert {} not in document["paths"]["/routes/trees"]["post"]["security"]


def test_each_type_is_named_once_and_namesakes_are_kept_apart(document):
    types = document["components"]["schemas"]
    fields = {name: list(types[name]["properties"]) for name in types}
    assert fields["Tree"] == ["name", "height", "planted", "branches"]
    assert fields["Tree2"] == ["area"]
    assert fields["Receipt"] == ["paid"]
    assert "signature" in fields["Receipt2"]
    assert set(types) - {"Tree", "Tree2", "Receipt", "Receipt2"} == {
        *("Add", "Negate", "Size", "Event", "Error", "Failure")
    }


def test_real_answers_fit_the_document(forest, document):
    contract, send = Contract(document), forest.cluster.request
    oak = {"name": "oak", "height": 3, "branches": [{"name": "twig", "planted": "2020-01-01"}]}
    term = {"op": "add", "terms": [5, {"op": "negate", "term": {"op": "add", "terms": [2]}}]}
    query = {"heights": [1, 3], "size": json.dumps({"least": 2})}
    for status, verb, path, options in [
        (200, "POST", "/methods/plant", {"json": {"tree": oak}}),
        (422, "POST", "/methods/plant", {"json": {"tree": oak}}),
        (409, "POST", "/routes/trees", {"json": {"tree": oak}}),
        (412, "POST", "/methods/sell", {}),
        (401, "POST", "/methods/who", {"key": "wrong"}),
        (200, "POST", "/methods/evaluate", {"json": {"term": term}}),
        (200, "POST", "/methods/größe", {"json": {"plot": {"area": 1.5}}}),
        (200, "GET", "/routes", {}),
        (200, "GET", "/routes/trees", {"params": query}),
        (200, "GET", "/routes/trees/oak", {}),
        (200, "GET", "/routes/trees/oak/sign", {}),
        (404, "GET", "/routes/trees/yew/sign", {}),
        (500, "GET", "/routes/trees/oak/mistake", {}),
        (200, "POST", "/routes/hooks/bank", {"content": b"any text"}),
        (200, "DELETE", "/routes/trees/oak", {}),
    ]:
        assert contract.check(send(verb, forest.path + path, **options)).status_code == status


def test_the_document_allows_the_arguments_that_the_app_does(forest, document):
    contract = Contract(document)
    for method, args, allowed in [
        ("evaluate", {"term": {"op": "negate", "term": {"op": "add", "terms": [1]}}}, True),
        ("evaluate", {"term": {"op": "negate", "term": {"op": "add", "terms": ["1"]}}}, False),
        ("plant", {"tree": {"name": "fir", "branches": [{"name": "a", "branches": []}]}}, True),
        ("plant", {"tree": {"name": "box", "branches": [{"area": 1}]}}, False),
    ]:
        assert contract.fits(body_of(document, f"/methods/{method}"), args) is allowed
        assert forest.post(f"/methods/{method}", args).is_success is allowed


def test_every_node_gives_the_new_document_as_soon_as_an_upgrade_has_answered(light):
    with light.deploy(VERSION.format(name="old"), replicas=1) as app:

        def paths():
            return [list(ok(app.get("/openapi.json", node=n))["paths"]) for n in range(3)]

        assert paths() == [["/methods/old"]] * 3
        bundle = ok(light.post("/bundles", content=zipped(VERSION.format(name="new"))))
        ok(app.post("/upgrade", bundle))
        assert paths() == [["/methods/new"]] * 3


def test_a_components_schemas_keep_their_meaning_though_their_definitions_share_names():
    def listing(leaf):
        node = {"type": "array", "items": {"anyOf": [{"$ref": "#/$defs/Leaf"}, {"$ref": "#"}]}}
        return {**node, "$defs": {"Leaf": {"type": leaf}}}

    def taking(name, leaf):
        fields = {"$ref": {"const": {"$ref": "#/data"}}, "title": {"$ref": "#/$defs/Box"}}
        defs = {"Box": {"items": {"$ref": "#/$defs/Leaf"}}, "Leaf": {"type": leaf}}
        args = {"type": "object", "properties": fields, "$defs": defs}
        return Method(name, "computation", args=args, result=listing(leaf))

    document = app_document.build("a", Abi([taking("s", "string"), taking("n", "number")]))
    fits = Contract(document).fits
    for path, good, bad in [("/methods/s", "x", 1), ("/methods/n", 1, "x")]:
        answer = document["paths"][path]["post"]["responses"]["200"]["content"]["application/json"]
        args, result = body_of(document, path), answer["schema"]["properties"]["result"]
        assert fits(args, {"$ref": {"$ref": "#/data"}, "title": [good]})
        assert not fits(args, {"title": [bad]})
        assert fits(result, [good, [[good]]])
        assert not fits(result, [good, [[bad]]])


def test_routes_that_would_share_a_name_get_names_that_do_not_depend_on_their_order():
    paths = ["/a/{id}", "/a/id", "/a-id", "/" + "long" * 30, "/b"]
    routes = [Route("GET", path, "m", True) for path in paths]

    def names(routes):
        found = operations(Abi([Method("m", "observation", public=False)], routes=routes))
        return {name: operation.route.path for name, operation in found.items()}

    assert sorted(names(routes).values()) == sorted(paths)
    assert names(routes) == names(routes[::-1])
    assert names(routes)["GET-b"] == "/b"
    assert max(map(len, names(routes))) <= 64


@pytest.mark.long
def test_a_generated_typescript_client_compiles_and_works(light, tmp_path):
    if not (modules := os.environ.get("SHOAL_TEST_NODE_MODULES")):
        pytest.skip("see docs/typed.md for SHOAL_TEST_NODE_MODULES")
    (tmp_path / "node_modules").symlink_to(modules)
    (tmp_path / "client.mts").write_text(Path(__file__).with_name("client.mts").read_text())

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    with light.deploy("forest.py", replicas=1) as app:
        for name, path in [("forest", app.path), ("node", "")]:
            (tmp_path / f"{name}.json").write_bytes(light.get(f"{path}/openapi.json").content)
            run("node_modules/.bin/openapi-typescript", f"{name}.json", "-o", f"{name}.d.ts")
        run("node_modules/.bin/tsc", "--strict", "--module", "nodenext", "client.mts")
        printed = run("node", "client.mjs", light.url, app.name, light.key)
    assert json.loads(printed) == ["twig", "TAKEN", 3, "m²", ["oak"], "<b>oak</b>", None, app.name]
