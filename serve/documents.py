"""The parts that the node's OpenAPI document and an app's have in common."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from pydantic import BaseModel

from shoal.abi import Schema
from shoal.errors import STATUS
from shoal.serve.about import ERROR, Media, Named, Shape
from shoal.serve.definitions import Definitions

Json = dict[str, Any]

KEYS = {
    "apiKey": "An account's API key",
    "token": "A token for one app, of an account or of one of the app's own users",
    "opsKey": "The operator's key",
}
GATE = "BAD_REQUEST UNAUTHENTICATED FORBIDDEN OVERLOADED UNAVAILABLE TIMEOUT"


class Document:
    def __init__(self) -> None:
        self.types = Definitions("#/components/schemas/", titled=True)
        self.paths: dict[str, Json] = {}

    def add(self, verb: str, path: str, operation: Json) -> None:
        """Those of the operation's fields that are empty are left out, but for `security`."""
        kept = {name: value for name, value in operation.items() if value or name == "security"}
        self.paths.setdefault(path, {})[verb.lower()] = kept

    def finish(self, info: Json, server: str, keys: Iterable[str]) -> Json:
        schemes = {
            key: {"type": "http", "scheme": "bearer", "description": KEYS[key]} for key in keys
        }
        return {
            "openapi": "3.1.0",
            "info": info,
            "servers": [{"url": server}],
            "paths": self.paths,
            "components": {"schemas": self.types.named, "securitySchemes": schemes},
        }

    def schema(self, shape: Shape) -> Schema:
        match shape:
            case Schematic(schema):
                return schema
            case Named(name, fields):
                return self.types.name(name, self.schema(fields))
            case dict():
                properties = {n.removesuffix("?"): self.schema(each) for n, each in shape.items()}
                required = [name for name in shape if not name.endswith("?")]
                return {"type": "object", "properties": properties, "required": required}
            case list([item]):
                return {"type": "array", "items": self.schema(item)}
            case set():
                return {"type": "string", "enum": sorted(shape)}
            case tuple():
                return {"anyOf": [self.schema(option) for option in shape]}
            case type() if issubclass(shape, BaseModel):
                return self.types.adopt(shape.model_json_schema())
        return self.types.adopt(_without_patterns(msgspec.json.schema(shape)))

    def content(self, shape: Shape) -> Json:
        if isinstance(shape, Media):
            return {shape.type: {}}
        return {"application/json": {"schema": self.schema(shape)}}

    def parameters(self, place: str, shape: Shape) -> list[Json]:
        """One for each field of an object."""
        model = isinstance(shape, type) and issubclass(shape, BaseModel)
        schema = shape.model_json_schema() if model else self.schema(shape or {})
        required = schema.get("required", ())
        return [
            {"name": name, "in": place, "required": name in required, "schema": _not_null(each)}
            for name, each in schema["properties"].items()
        ]

    def errors(self, codes: str) -> Json:
        """The responses that have these codes, by status."""
        by_status: dict[int, list[str]] = {}
        for code in dict.fromkeys([*codes.split(), "INTERNAL"]):
            by_status.setdefault(STATUS[code], []).append(code)
        content = self.content(ERROR)
        return {
            str(status): {"description": ", ".join(found), "content": content}
            for status, found in sorted(by_status.items())
        }


class Schematic(msgspec.Struct):
    """A shape that is a schema already, whose references hold in the document."""

    schema: Schema


def security(keys: Iterable[str], *, anonymous: bool) -> list[Mapping[str, list[str]]]:
    return [*({key: []} for key in keys), *([{}] if anonymous else [])]


def _without_patterns(schema: Any) -> Any:
    """msgspec's are in Python's dialect, and a document's must be in JavaScript's."""
    match schema:
        case list():
            return list(map(_without_patterns, schema))
        case {"pattern": str(), **rest}:
            return _without_patterns(rest)
        case dict():
            return {name: _without_patterns(each) for name, each in schema.items()}
    return schema


def _not_null(schema: Schema) -> Schema:
    """A parameter can be left out, but it can't be null."""
    match schema:
        case {"anyOf": [other, {"type": "null"}]}:
            default = schema.get("default")
            return {**other, **({} if default is None else {"default": default})}
    return schema
