"""Reads an app's annotations, for its codecs and its ABI."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, get_type_hints

from shoal.sdk import compounds
from shoal.sdk.app import App, DeclaredCollection, DeclaredMethod
from shoal.sdk.codecs import Codecs
from shoal.sdk.context import Context
from shoal.sdk.errors import DeclarationError, Mismatch, Place
from shoal.sdk.layout import Layout
from shoal.sdk.scalars import Codec


@dataclass(slots=True)
class Method:
    function: Callable[..., Any]
    stateless: bool
    args: Codec
    result: Codec


class Interface:
    def __init__(self, app: App) -> None:
        self.sent = Codecs(stored=False)
        self._stored = Codecs(stored=True)
        self.methods: dict[str, Method] = {}
        self.layouts: dict[str, Layout] = {}
        self.abi: dict[str, Any] = {"methods": [], "collections": []}
        for name, collection in app.collections.items():
            with _declared_at(collection.place, name):
                self._add_collection(name, collection)
        for name, method in app.methods.items():
            with _declared_at(method.place, method.function.__name__):
                self._add_method(name, method)

    def _add_method(self, name: str, declared: DeclaredMethod) -> None:
        function = declared.function
        hints = get_type_hints(function)
        parameters = list(inspect.signature(function).parameters.values())
        if not parameters or not _is_context(parameters.pop(0), hints):
            raise DeclarationError("its first parameter must be `ctx: Context`")
        fields = {}
        for parameter in parameters:
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise DeclarationError(f"arguments come by name, so {parameter} can't take one")
            codec = self.sent.of(hints.get(parameter.name, Any))
            if parameter.default is not parameter.empty:
                with suppress(Mismatch):  # a default may be a sentinel, which no caller can send
                    default = codec.encode(parameter.default)
                    codec = replace(codec, schema={**codec.schema, "default": default})
            fields[parameter.name] = codec
        args = compounds.record(fields, [p.name for p in parameters if p.default is p.empty])
        result = self.sent.of(hints.get("return", Any))
        self.methods[name] = Method(function, declared.kind == "computation", args, result)

        if name == "__init":
            self.abi["init"] = self.sent.schema(args)
            return
        self.abi["methods"].append(
            {
                "name": name,
                "kind": declared.kind,
                "public": declared.public,
                "doc": inspect.getdoc(function) or "",
                "args": self.sent.schema(args),
                "result": self.sent.schema(result),
            }
        )

    def _add_collection(self, name: str, declared: DeclaredCollection) -> None:
        codec, fields = self._stored.of(declared.type), self._stored.fields(declared.type)
        for field in declared.search + declared.index:
            if field not in fields:
                known = ", ".join(fields) or "none, as it is no dataclass or TypedDict"
                raise DeclarationError(f"its type has no field {field!r}: it has {known}")
        elements = {field: codec.element or codec for field, codec in fields.items()}
        for field in declared.search:
            if not _json_types(elements[field].schema) <= {"string", "null"}:
                raise DeclarationError(f"{field} can't be searched: it isn't text or a list of it")
        for field in declared.index:
            if field in ("after", "limit", "reverse"):
                raise DeclarationError(f"{field} can't be indexed: find has an option of that name")
            if _json_types(elements[field].schema) & {"object", "array"}:
                raise DeclarationError(
                    f"{field} can't be indexed: it isn't a scalar or a list of them"
                )
        self.layouts[name] = Layout(
            name,
            codec,
            {field: fields[field] for field in declared.index},
            {field: elements[field] for field in declared.index},
            declared.ttl,
        )
        self.abi["collections"].append(
            {
                "name": name,
                "schema": self._stored.schema(codec),
                "search": declared.search,
                "index": declared.index,
                "language": declared.language,
                "ttl": declared.ttl,
            }
        )


def _is_context(parameter: inspect.Parameter, hints: dict[str, Any]) -> bool:
    positional = parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    named = parameter.name.strip("_") in ("ctx", "context", "")
    return positional and (named or hints.get(parameter.name) is Context)


def _json_types(schema: dict[str, Any]) -> set[str]:
    if "anyOf" in schema:
        return set().union(*map(_json_types, schema["anyOf"]))
    return {schema.get("type", "scalar" if "enum" in schema else "object")}


@contextmanager
def _declared_at(place: Place, name: str) -> Iterator[None]:
    try:
        yield
    except (DeclarationError, NameError, TypeError, AttributeError, SyntaxError) as error:
        raise DeclarationError(f"{name}: {error}", place) from None
