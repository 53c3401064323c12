"""Gathers schemas that each stand alone into one document, where they share their named types."""

import hashlib
import itertools
import re
from collections.abc import Callable
from functools import cache
from typing import Any
from urllib.parse import unquote

from shoal import values
from shoal.abi import Schema

# Where a schema holds others. Anywhere else, what looks like a schema is a value.
BY_NAME = ("properties", "patternProperties", "dependentSchemas")
LISTED = ("allOf", "anyOf", "oneOf", "prefixItems")
SINGLE = (
    *("items", "contains", "additionalProperties", "propertyNames", "not", "if", "then", "else"),
    *("unevaluatedItems", "unevaluatedProperties", "contentSchema"),
)
# These mean something only in the document that they came from.
LOCAL = ("$defs", "definitions", "$id", "$schema", "$anchor", "$dynamicAnchor", "$dynamicRef")
# These belong to the place where a type is used, and not to the type.
OF_THE_USE = ("default",)


class Definitions:
    """Equal types get one name. Of different types with one name, the later get a number."""

    def __init__(self, prefix: str, *, titled: bool) -> None:
        """A type is named if something refers to it, and with `titled` if it has a title."""
        self.named: dict[str, Any] = {}
        self._prefix, self._titled = prefix, titled
        self._names: dict[bytes, str] = {}  # by fingerprint
        self._numbers: dict[str, itertools.count[int]] = {}

    def adopt(self, root: Schema, *, whole: bool = False) -> Schema:
        """`root`, with references that hold in the document. With `whole` it is never named."""
        fingerprint = _fingerprints(root)

        def refer(name: str, schema: Any) -> str:
            if (mark := fingerprint(schema)) not in self._names:
                self._names[mark] = name = self._free(name)
                self.named[name] = True  # it may refer to itself, or to a namesake
                self.named[name] = in_place(schema)
            return self._prefix + self._names[mark]

        def in_place(schema: Any) -> Any:
            moved = _with_parts(schema, part)
            if isinstance(moved, dict) and (pointer := moved.pop("$ref", None)):
                target = _resolve(root, pointer)
                moved["$ref"] = refer(_title(target) or pointer.rpartition("/")[2], target)
            return moved

        def part(schema: Any) -> Any:
            if not (self._titled and _title(schema) and "properties" in schema):
                return in_place(schema)
            use = {key: schema[key] for key in OF_THE_USE if key in schema}
            own = {key: value for key, value in schema.items() if key not in use}
            return {"$ref": refer(schema["title"], own), **use}

        adopted: Schema = in_place(root) if whole else part(root)
        return adopted

    def name(self, wanted: str, schema: Schema) -> Schema:
        """A reference to a schema whose own references hold in the document already."""
        if (mark := values.encode([wanted, schema])) not in self._names:
            self._names[mark] = name = self._free(wanted)
            self.named[name] = schema
        return {"$ref": self._prefix + self._names[mark]}

    def _free(self, wanted: str) -> str:
        name = stem = re.sub(r"[^A-Za-z0-9_]", "", wanted) or "Type"
        while name in self.named:
            name = f"{stem}{next(self._numbers.setdefault(stem, itertools.count(2)))}"
        return name


def _title(schema: Any) -> str | None:
    return schema.get("title") if isinstance(schema, dict) else None


def _with_parts(schema: Any, change: Callable[[Any], Any]) -> Any:
    """A copy in which each schema that it holds directly has been changed."""
    if not isinstance(schema, dict):
        return schema
    copy = {key: value for key, value in schema.items() if key not in LOCAL}
    for key, value in copy.items():
        if key in BY_NAME:
            copy[key] = {name: change(each) for name, each in value.items()}
        elif key in LISTED:
            copy[key] = [change(each) for each in value]
        elif key in SINGLE:
            copy[key] = change(value)
    return copy


def _resolve(root: Schema, pointer: str) -> Any:
    """What a reference leads to. One that is no JSON pointer is taken to allow any value."""
    start, *steps = unquote(pointer).split("/")
    found: Any = root if start == "#" else {}
    try:
        for step in steps:
            step = step.replace("~1", "/").replace("~0", "~")
            found = found[int(step) if isinstance(found, list) else step]
    except (LookupError, TypeError, ValueError):
        return {}
    return found


def _pointers(schema: Any) -> list[str]:
    found = [schema["$ref"]] if isinstance(schema, dict) and "$ref" in schema else []
    _with_parts(schema, lambda part: found.extend(_pointers(part)))
    return found


def _fingerprints(root: Schema) -> Callable[[Any], bytes]:
    """Two parts of any roots have one fingerprint only if all that they lead to is equal too."""

    def digest(schema: Any) -> bytes:
        return hashlib.sha256(values.encode(_with_parts(schema, lambda part: part))).digest()

    @cache
    def target(pointer: str) -> tuple[bytes, list[str]]:
        schema = _resolve(root, pointer)
        return digest(schema), sorted(set(_pointers(schema)))

    def fingerprint(schema: Any) -> bytes:
        reached, waiting = {}, _pointers(schema)
        while waiting:
            if (pointer := waiting.pop()) not in reached:
                reached[pointer], further = target(pointer)
                waiting += further
        return digest(schema) + hashlib.sha256(values.encode(reached)).digest()

    return fingerprint
