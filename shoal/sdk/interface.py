"""Reads an app's annotations, for its codecs and its ABI."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, get_type_hints

from shoal.sdk import compounds, routes
from shoal.sdk.app import App, DeclaredCollection, DeclaredMethod
from shoal.sdk.codecs import Codecs
from shoal.sdk.context import Context
from shoal.sdk.errors import DeclarationError, Mismatch, Place
from shoal.sdk.layout import STORAGE, Layout
from shoal.sdk.routes import DeclaredRoute
from shoal.sdk.scalars import Codec


@dataclass(slots=True)
class Receiver:
    takes_event: bool
    typed: bool  # its `event` has an annotation
    when: Callable[[Any], object] | None


@dataclass(slots=True)
class Method:
    function: Callable[..., Any]
    kind: str
    awaits: bool
    receiver: Receiver | None
    plain: bool  # it neither awaits nor receives, and takes the shortest way
    args: Codec
    result: Codec


class Interface:
    def __init__(self, app: App) -> None:
        self.sent = Codecs(stored=False)
        self._stored = Codecs(stored=True)
        self.methods: dict[str, Method] = {}
        self.layouts: dict[str, Layout] = {
            STORAGE: Layout(STORAGE, self._stored.of(Any), {}, {}, None)
        }
        self.abi: dict[str, Any] = {"methods": [], "collections": [], "routes": []}
        self.abi["events"] = [{"name": n.name, "on": n.on} for n in app.narrowers.values()]
        for name, collection in app.collections.items():
            with _declared_at(collection.place, name):
                self._add_collection(name, collection)
        for name, migration in app.migrations.items():
            with _declared_at(migration.place, migration.function.__name__):
                self._add_migration(name, migration.was)
        for name, method in app.methods.items():
            with _declared_at(method.place, method.function.__name__):
                self._add_method(name, method)
        taken: set[str] = set()
        for route in app.declared_routes:
            with _declared_at(route.place, f"{route.verb} {route.path}"):
                self._add_route(route, app.own_name(route.function), taken)

    def _add_migration(self, name: str, was: str | None) -> None:
        collections = {collection["name"]: collection for collection in self.abi["collections"]}
        if name not in collections:
            raise DeclarationError(
                f"the app has no collection {name}: if it was renamed, write "
                f"@app.migrate(NEW_NAME, was={name!r})"
            )
        if was in collections:
            raise DeclarationError(f"`was` names {was}, which the app still has")
        collections[name]["migration"] = {"was": was}

    def _add_route(self, route: DeclaredRoute, name: str | None, taken: set[str]) -> None:
        if name is None:
            raise DeclarationError("its function must be declared, as with @app.observation")
        arguments = self.methods[name].args.schema["properties"]
        if fault := routes.fault(route.verb, route.path, arguments, taken):
            raise DeclarationError(fault)
        self.abi["routes"].append(
            {"verb": route.verb, "path": route.path, "method": name, "readonly": route.readonly}
            | {"raw": route.raw, "access": route.access}
        )

    def _add_method(self, name: str, declared: DeclaredMethod) -> None:
        function, kind, options = declared.function, declared.kind, declared.options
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
        required = [p.name for p in parameters if p.default is p.empty]
        if declared.scheduled and required:
            raise DeclarationError(f"a schedule gives no arguments: {required[0]} needs a default")
        receiver = None
        if "on" in options:
            if fields.keys() - {"event"}:
                raise DeclarationError("a receiver takes one parameter, named event, or none")
            receiver = Receiver("event" in fields, "event" in hints, options.get("when"))
        args, result = compounds.record(fields, required), self.sent.of(hints.get("return", Any))
        plain = not (declared.awaits or receiver)
        self.methods[name] = Method(function, kind, declared.awaits, receiver, plain, args, result)

        if name == "__init":
            self.abi["init"] = self.sent.schema(args)
            return
        self.abi["methods"].append(
            {
                "name": name,
                "kind": kind,
                "confirm": bool(options.get("confirm")),
                "public": bool(options.get("public", not (receiver or declared.scheduled))),
                "doc": inspect.getdoc(function) or "",
                "args": self.sent.schema(args),
                "result": self.sent.schema(result),
                "awaits": declared.awaits,
                "unchained": bool(options.get("unchained")),
                "conditional": "when" in options,
                **{option: options.get(option) for option in ("on", "every", "cron", "zone")},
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
            declared.private,
        )
        self.abi["collections"].append(
            {
                "name": name,
                "schema": self._stored.schema(codec),
                "search": declared.search,
                "index": declared.index,
                "language": declared.language,
                "ttl": declared.ttl,
                "private": declared.private,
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
