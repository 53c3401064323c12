import asyncio
import contextlib
import json
import subprocess
import sys

import pytest

from tests.harness import error_of, ok, zipped
from tests.typed.test_app_document import VERSION


@contextlib.asynccontextmanager
async def connected(app, *, key=None, node=0, mode="auto"):
    import httpx2  # these are slow to import
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    url = f"{app.cluster.url_of(node)}{app.path}/mcp"
    headers = {"authorization": f"Bearer {key or app.cluster.key}"}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=40) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield client


def using(app, work, **options):
    async def run():
        async with connected(app, **options) as client:
            return await work(client)

    return asyncio.run(run())


def called(app, *calls, **options):
    """What the model reads of each call, with `failed` added."""

    async def work(client):
        return [await client.call_tool(name, args) for name, args in calls]

    outcomes = []
    for answer in using(app, work, **options):
        outcome = json.loads(answer.content[0].text)
        assert answer.structured_content == (None if answer.is_error else outcome)
        outcomes.append(outcome | ({"failed": True} if answer.is_error else {}))
    return outcomes


def posted(app, name, arguments, **options):
    """A call without the SDK's client. `arguments` is JSON."""
    params = f'{{"name": "{name}", "arguments": {arguments}}}'
    message = f'{{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {params}}}'
    headers = {"content-type": "application/json", **options.pop("headers", {})}
    return app.post("/mcp", content=message, headers=headers, **options)


def test_each_public_method_and_route_is_a_tool_whose_hint_follows_its_declaration(forest):
    tools = using(forest, lambda client: client.list_tools()).tools
    reading = {tool.title for tool in tools if tool.annotations.read_only_hint}
    writing = {tool.title for tool in tools if tool.annotations.read_only_hint is False}
    assert writing == {
        *("plant", "sell", "POST /trees", "DELETE /trees/{id}", "POST /sale"),
        *("POST /hooks/{source}", "GET /trees/{id}/felling"),
    }
    assert reading == {
        *("look", "find", "who", "evaluate", "größe", "GET /", "GET /trees", "GET /trees/{name}"),
        *("GET /trees/{name}/sign", "GET /trees/{id}/mistake", "POST /search", "POST /meddle"),
    }
    assert all(tool.name.isascii() for tool in tools)
    assert tools[0].description == "Plant a tree."


@pytest.mark.parametrize("mode", ["auto", "legacy"])  # with and without the protocol's handshake
def test_tools_give_typed_results_and_refusals_that_a_model_can_read(forest, mode):
    tree = {"name": mode, "height": 7, "planted": None, "branches": []}
    planted, again, wrong, seen, felled, gone = called(
        forest,
        ("plant", {"tree": tree | {"branches": [tree]}}),
        ("POST-trees", {"tree": tree}),
        ("plant", {"tree": {"name": 5}}),
        ("GET-trees", {"heights": [7]}),
        ("GET-trees-id-felling", {"id": mode}),
        ("look", {"name": mode}),
        mode=mode,
    )
    assert planted == {"result": tree | {"branches": [tree]}}
    assert again["failed"] and again["error"]["appCode"] == "TAKEN"
    assert again["error"]["message"] == f"{mode} stands there already"
    assert wrong["error"]["code"] == "INVALID_ARGS" and "tree.name" in wrong["error"]["message"]
    assert (seen, felled, gone) == ({"result": [mode]}, {"result": None}, {"result": None})


def test_no_tool_gets_past_a_confirmation_a_read_only_chain_or_a_hidden_method(forest):
    forest.call("plant", tree={"name": "oak"})
    outcomes = called(
        forest,
        ("sell", {}),
        ("POST-sale", {}),
        ("GET-trees-id-mistake", {"id": "oak"}),
        ("POST-meddle", {}),
    )
    codes = [outcome["error"]["code"] for outcome in outcomes]
    assert codes == ["CONFIRM_REQUIRED", "CONFIRM_REQUIRED", "SAFETY", "SAFETY"]
    for name in ("fell", "__storage"):
        assert "no tool" in ok(posted(forest, name, '{"id": "oak"}'))["error"]["message"]
    assert forest.view("look", name="oak")
    assert not forest.view("look", name="sold")


def test_a_routes_tool_makes_its_request_and_shows_its_response(forest):
    forest.call("plant", tree={"name": "elm"})
    hooked, sign, missing, empty = called(
        forest,
        ("POST-hooks-source", {"source": "a/b", "request-body": "x=é"}),
        ("GET-trees-name-sign", {"name": "elm"}),
        ("GET-trees-name-sign", {"name": "yew"}),
        ("GET-trees-name", {"name": ""}),
    )
    assert hooked == {"result": ["a/b", "POST", "/hooks/a%2Fb", "x=é"]}
    headers = {"content-type": "text/html; charset=utf-8"}
    assert sign == {"result": {"status": 200, "headers": headers, "text": "<b>elm</b>"}}
    assert missing["failed"] and missing["result"]["status"] == 404
    assert empty["error"]["code"] == "INVALID_ARGS"


def test_arguments_are_held_to_i_json_and_to_their_size(forest):
    for term in ("9007199254740992", "1e999", "[" * 70 + "]" * 70):
        assert ok(posted(forest, "evaluate", f'{{"term": {term}}}'))["result"]["isError"]
    assert error_of(posted(forest, "look", f'{{"name": "{"x" * 2**21}"}}')) == (413, "TOO_LARGE")


def test_a_users_token_calls_as_that_user_and_a_strange_page_is_refused(light, forest):
    token = ok(forest.post("/tokens", {"subject": "ann", "ttl": 60}))["token"]
    assert called(forest, ("who", {}), key=token, node=2) == [{"result": "user:ann"}]
    for key, origin, status in [
        (None, light.url, 200),
        (None, "https://example.com", 403),
        (None, "null", 403),
        (token, "null", 200),
    ]:
        assert (
            posted(forest, "who", "{}", key=key, headers={"origin": origin}).status_code == status
        )


def test_a_tool_that_an_upgrade_brings_works_at_once_on_every_node(light):
    with light.deploy(VERSION.format(name="old"), replicas=1) as app:
        for node in range(3):
            assert not ok(posted(app, "old", "{}", node=node))["result"]["isError"]
        bundle = ok(light.post("/bundles", content=zipped(VERSION.format(name="new"))))
        ok(app.post("/upgrade", bundle))
        assert not ok(posted(app, "new", "{}", node=1))["result"]["isError"]
        assert "no tool" in ok(posted(app, "old", "{}", node=2))["error"]["message"]
        assert [tool.name for tool in using(app, lambda c: c.list_tools()).tools] == ["new"]


def test_a_gateway_starts_without_the_sdk():
    code = "import sys, shoal.serve.api as api; api.build(); sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_methods_documents_and_tools_work_on_ray(cluster):
    with cluster.deploy("forest.py") as app:
        planted = ok(app.post("/methods/plant", {"tree": {"name": "oak"}}, node=1))["result"]
        assert called(app, ("GET-trees-name", {"name": "oak"}), node=2) == [{"result": planted}]
        assert "/methods/plant" in ok(app.get("/openapi.json"))["paths"]
        assert "/apps/{app}/mcp" in ok(cluster.get("/openapi.json"))["paths"]
