"""Checks values against an app's JSON Schemas, and says briefly where one doesn't fit."""

import re
from functools import cached_property
from typing import Any, NoReturn

import jsonschema_rs

from shoal import values
from shoal.abi import Schema
from shoal.errors import ShoalError

# The validator follows references on the host's stack.
MAX_REFERENCED_TYPES = 100
MAX_QUOTE_LENGTH = 200


class Checker:
    def __init__(self, schema: Schema, owner: str) -> None:
        self._schema = schema
        try:
            targets = set(re.findall(rb'"\$(?:ref|dynamicRef)":"([^"]*)', values.encode(schema)))
            if len(targets) > MAX_REFERENCED_TYPES:
                raise ValueError(f"it refers to more than {MAX_REFERENCED_TYPES} types")
            self.fits = _validator(schema).is_valid
        except (ValueError, RecursionError, jsonschema_rs.ReferencingError) as error:
            reason = _short(str(error).partition("\n")[0])
            raise ShoalError("BAD_BUNDLE", f"A schema of {owner} is not valid: {reason}") from None

    def complaint(self, value: Any, name: str) -> str:
        """What is wrong with a value that doesn't fit."""
        try:
            self._explainer.validate(value)
        except jsonschema_rs.ValidationError as error:
            path = "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in error.instance_path)
            union = error.schema_path[-1:] == ["not"]
            problem = "it has none of the allowed types" if union else _short(error.message)
            return f"{_short(name + path)}: {problem}"
        except (ValueError, RecursionError, jsonschema_rs.ReferencingError):
            pass  # a reference leads into a union, which the explainer has moved
        return f"{name} doesn't fit its schema"

    @cached_property
    def _explainer(self) -> jsonschema_rs.Draft202012Validator:
        return _validator(_without_union_errors(self._schema))


def _without_union_errors(schema: Any) -> Any:
    """A schema for the same values, whose first error takes linear time to find.

    A union's error holds all the errors of all its options. For a recursive type they double at
    each level, so a small value would take gigabytes. Under `not`, none are collected.
    """
    if isinstance(schema, list):
        return [_without_union_errors(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    match schema:
        case {"anyOf": [item, {"type": "null"} as null]} if len(null) == 1:
            union = {"if": null, "else": _without_union_errors(item)}
        case {"anyOf": list()} | {"oneOf": list()}:
            union = {"not": {"not": {k: schema[k] for k in ("anyOf", "oneOf") if k in schema}}}
        case _:
            return {key: _without_union_errors(part) for key, part in schema.items()}
    rest = {key: part for key, part in schema.items() if key not in ("anyOf", "oneOf")}
    return {**_without_union_errors(rest), **union}


def _validator(schema: Schema) -> jsonschema_rs.Draft202012Validator:
    linear_time = jsonschema_rs.RegexOptions()
    return jsonschema_rs.Draft202012Validator(
        schema, retriever=_no_retrieval, pattern_options=linear_time
    )


def _no_retrieval(uri: str) -> NoReturn:
    raise ValueError("a schema may refer only to its own parts")


def _short(text: str) -> str:
    if len(text) <= 2 * MAX_QUOTE_LENGTH:
        return text
    return f"{text[:MAX_QUOTE_LENGTH]} … {text[-MAX_QUOTE_LENGTH:]}"
