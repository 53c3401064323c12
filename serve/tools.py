"""An app's methods and routes as a model's tools: how each is described, and how it is run."""

import re
from dataclasses import replace
from typing import Any
from urllib.parse import quote

import msgspec

from shoal import values
from shoal.abi import Route, Schema
from shoal.errors import ShoalError
from shoal.jobs import Job, read_answer
from shoal.serve import calls, routes, web
from shoal.serve.definitions import Definitions
from shoal.serve.operations import Operation
from shoal.serve.routing import Visit

Json = dict[str, Any]

RAW_BODY = "request-body"  # no parameter of a Python function has this name
TEXTUAL = re.compile(r"text/|[/+](json|xml)\b")
OPEN_OUTCOME = "there was no answer in time. It may have taken effect: check before you repeat it"


def describe(name: str, operation: Operation) -> Json:
    method, route = operation
    args: Json = _standalone(method.args) | {"type": "object"}
    if route:
        args["required"] = list(dict.fromkeys([*args.get("required", ()), *operation.path_names]))
    if route and route.raw:
        body = {"type": "string", "description": "The body of the request"}
        args["properties"] = {**args.get("properties", {}), RAW_BODY: body}
    typed = method.result and not operation.sends_response
    return {
        "name": name,
        "title": operation.label,
        "description": operation.description or None,
        "inputSchema": args,
        "outputSchema": _standalone(method.result, under="result") if typed else None,
        "annotations": {"readOnlyHint": operation.readonly},
    }


def _standalone(schema: Schema, under: str | None = None) -> Schema:
    """With only the definitions that it needs, and perhaps as the one field of an object."""
    types = Definitions("#/$defs/", titled=False)
    schema = types.adopt(schema)
    if under:
        schema = {"type": "object", "properties": {under: schema}, "required": [under]}
    return schema | ({"$defs": types.named} if types.named else {})


async def run(visit: Visit, operation: Operation, args: Json) -> tuple[Json, bool]:
    """`{result}` or `{error}`, and whether the model should take it for a failure."""
    try:
        values.check(args, "arguments", "INVALID_ARGS", visit.settings.max_nesting)
        job = _job(visit, operation, args)
        result = values.decode(read_answer(await calls.send(visit, job)).result)
    except ShoalError as error:
        # The usual advice is of an idempotency key, which a tool call doesn't have.
        advice = {"message": OPEN_OUTCOME} if error.code == "TIMEOUT" else {}
        return {"error": error.failure.as_json() | advice}, True
    if not operation.route:
        return {"result": result}, False
    if isinstance(result, list):  # the forms are those of shoal/sandbox/responses.py
        return {"result": result[0]}, False
    return {"result": _readable(result)}, result["status"] >= 400


def _job(visit: Visit, operation: Operation, args: Json) -> Job:
    method, route = operation
    body = args.pop(RAW_BODY, "") if route and route.raw else None
    given = calls.Invocation(method=method.name, args=args)
    call = calls.make_call(given, None, visit.settings, hashed=False)
    if not route:
        return Job("call", [call])
    if not isinstance(body, str | None):
        raise ShoalError("INVALID_ARGS", f"{RAW_BODY} must be a string")
    sent = call.args if body is None else body.encode()
    if len(sent) > (limit := visit.settings.max_args_bytes):
        raise ShoalError("TOO_LARGE", f"{RAW_BODY} may take {limit:,} bytes at most")
    request = web.request(visit, _path(route, args), sent)
    return routes.job_for(route, call, replace(request, method=route.verb, query=""))


def _path(route: Route, args: Json) -> str:
    def segment(part: str) -> str:
        if not part.startswith("{"):
            return part
        if (value := args.get(part[1:-1], "")) == "":
            raise ShoalError("INVALID_ARGS", f"{part[1:-1]} is part of the path, so it is needed")
        return value if isinstance(value, str) else values.encode(value).decode()

    return "/".join(quote(segment(part), safe="") for part in route.path.split("/"))


def _readable(response: Json) -> Json:
    """A `Response`, with its body as text if that is what it holds."""
    shown = {"status": response["status"], "headers": response["headers"]}
    if response["blob"] is not None:
        return shown | {"blob": response["blob"]}
    if not response["body"] or TEXTUAL.search(response["headers"].get("content-type", "")):
        return shown | {"text": msgspec.convert(response["body"], bytes).decode(errors="replace")}
    return shown | {"base64": response["body"]}
