"""An app's OpenAPI document, made from its ABI. Its paths lie below the app's own."""

import hashlib
import re
from typing import Any
from urllib.parse import quote

from shoal import values
from shoal.abi import Abi, Route, Schema
from shoal.serve.about import ANYTHING, CALLED, ERROR, IDEMPOTENT, RUNNING
from shoal.serve.documents import GATE, Document, Json, Schematic, security
from shoal.serve.operations import Operation, operations

KEYS = ("apiKey", "token")
WITHOUT_BODY = ("GET", "HEAD", "DELETE")
JSON_TEXT = {"type": "string", "contentMediaType": "application/json"}


def build(app: str, abi: Abi) -> Json:
    document, offered = Document(), operations(abi)
    # The app's types come first, so that none of them loses its name to one of shoal's.
    args = {name: document.types.adopt(o.method.args, whole=True) for name, o in offered.items()}
    results = {
        name: Schematic(document.types.adopt(each.method.result))
        for name, each in offered.items()
        if not each.sends_response
    }
    errors = document.errors(f"{GATE} APP_NOT_FOUND {RUNNING}")
    first: dict[str, Operation] = {}  # of those whose paths differ only in their parameters' names
    for name, operation in offered.items():
        route = operation.route
        common = {
            "operationId": name,
            "summary": operation.label,
            "description": operation.description,
            "security": security(KEYS, anonymous=bool(route and route.access)),
        }
        if route:
            model = first.setdefault(re.sub(r"{\w+}", "{}", route.path), operation)
            verb, path = route.verb, "/routes" + model.label.partition(" ")[2].removesuffix("/")
            names = dict(zip(operation.path_names, model.path_names, strict=True))
            own = _request(document, route, args[name], names)
            own["responses"] = _responses(document, route, results.get(name))
        else:
            verb, path = "POST", f"/methods/{operation.label}"
            answer = {**CALLED, "result": results[name]}
            own = {
                "parameters": document.parameters("header", IDEMPOTENT),
                "requestBody": _body(document, args[name]),
                "responses": {"200": _success(document, answer), **errors},
            }
        document.add(verb, _quoted(path), common | own)
    version = hashlib.sha256(values.encode(abi)).hexdigest()[:12]
    return document.finish({"title": app, "version": version}, f"/apps/{app}", KEYS)


def _request(document: Document, route: Route, args: Schema, in_path: dict[str, str]) -> Json:
    """`in_path` gives the name that an argument has in the document's path."""
    fields: dict[str, Any] = args.get("properties", {})
    rest = {name: schema for name, schema in fields.items() if name not in in_path}
    required = [name for name in args.get("required", ()) if name not in in_path]
    path = {there: Schematic(_as_text(fields[name])) for name, there in in_path.items()}
    parameters = document.parameters("path", path)
    body: Json | None = _body(document, {**args, "properties": rest, "required": required})
    if route.raw or route.verb in WITHOUT_BODY:
        texts = {name: _as_text(schema) for name, schema in rest.items()}
        query = Schematic({"properties": texts, "required": required})
        parameters += document.parameters("query", query)
        body = None if route.verb in WITHOUT_BODY else {"content": document.content(ANYTHING)}
    if not route.readonly:
        parameters += document.parameters("header", IDEMPOTENT)
    return {"parameters": parameters, "requestBody": body}


def _responses(document: Document, route: Route, result: Schematic | None) -> Json:
    """An app chooses its errors' statuses, and with a `Response` any status."""
    others = document.content(ERROR) | ({} if result else document.content(ANYTHING))
    responses = {
        "200" if result else "2XX": _success(document, result or ANYTHING),
        "default": {"description": "Any other status", "content": others},
    }
    if route.verb == "HEAD":
        return {status: {"description": r["description"]} for status, r in responses.items()}
    return responses


def _success(document: Document, shape: Any) -> Json:
    return {"description": "It ran", "content": document.content(shape)}


def _body(document: Document, args: Schema) -> Json:
    return {"required": bool(args.get("required")), "content": document.content(Schematic(args))}


def _as_text(schema: Any) -> Any:
    """An argument as a path or a query has it: a list by repetition, and an object as JSON."""
    match schema:
        case {"anyOf": options}:
            return schema | {"anyOf": [_as_text(option) for option in options]}
        case {"type": "array"}:
            return schema | {"items": _as_text(schema.get("items", {}))}
        case {"type": "object"} | {"$ref": _}:
            return JSON_TEXT | {"contentSchema": schema}
        case {"type": _} | {"enum": _}:
            return schema
    return {"type": "string"}


def _quoted(path: str) -> str:
    parts = path.split("/")
    return "/".join(
        part if part.startswith("{") else quote(part, "!$&'()*+,;=:@") for part in parts
    )
