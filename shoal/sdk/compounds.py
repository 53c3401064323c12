"""Codecs for the types that are made of other types."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any

from shoal.sdk.errors import Mismatch
from shoal.sdk.scalars import Codec, expected

Convert = Callable[[Any], Any]


def each(convert: Convert, items: Any) -> list[Any]:
    converted = []
    try:
        for item in items:
            converted.append(convert(item))
    except Mismatch as mismatch:
        raise mismatch.under(f"[{len(converted)}]") from None
    return converted


def each_value(convert_key: Convert, convert: Convert, value: Any) -> dict[Any, Any]:
    if not isinstance(value, (dict, Mapping)):
        raise expected("a dict", value)
    converted = {}
    for key, item in value.items():
        try:
            name = convert_key(key)
        except Mismatch as mismatch:
            raise Mismatch(f"has a key that {mismatch}") from None
        try:
            converted[name] = convert(item)
        except Mismatch as mismatch:
            raise mismatch.under(f".{key}") from None
    return converted


def array(item: Codec, kind: type, accepted: tuple[type, ...]) -> Codec:
    """Any number of items, read as a `kind`."""
    unordered = kind in (set, frozenset)

    def encode(value: Any) -> list[Any]:
        if not isinstance(value, accepted):
            raise expected(f"a {kind.__name__}", value)
        items = each(item.encode, value)
        if unordered:
            items.sort(key=repr)  # so that equal sets are stored alike
        return items

    def decode(value: Any) -> Any:
        if type(value) is not list:
            raise expected("an array", value)
        return kind(each(item.decode, value))

    schema: dict[str, Any] = {"type": "array", "items": item.schema}
    if unordered:
        schema["uniqueItems"] = True
    return Codec(encode, decode, schema, item)


def fixed_tuple(items: list[Codec]) -> Codec:
    def by(converters: list[Convert], source: type, target: type) -> Convert:
        def convert(value: Any) -> Any:
            if not isinstance(value, source) or len(value) != len(items):  # type: ignore[arg-type]
                raise expected(f"a {source.__name__} of {len(items)} items", value)
            remaining = iter(converters)
            return target(each(lambda part: next(remaining)(part), value))

        return convert

    schema: dict[str, Any] = {"type": "array", "minItems": len(items), "maxItems": len(items)}
    if items:
        schema["prefixItems"] = [item.schema for item in items]
    return Codec(
        by([item.encode for item in items], tuple, list),
        by([item.decode for item in items], list, tuple),
        schema,
    )


def mapping(key: Codec, item: Codec) -> Codec:
    names = {} if key.schema == {"type": "string"} else {"propertyNames": key.schema}
    return Codec(
        lambda value: each_value(key.encode, item.encode, value),
        lambda value: each_value(key.decode, item.decode, value),
        {"type": "object", "additionalProperties": item.schema, **names},
    )


def optional(item: Codec) -> Codec:
    return Codec(
        lambda value: None if value is None else item.encode(value),
        lambda value: None if value is None else item.decode(value),
        {"anyOf": [item.schema, {"type": "null"}]},
        item.element and optional(item.element),
    )


def union(options: list[Codec], name: str, *, stored: bool) -> Codec:
    """The first option that fits."""

    def first(converters: list[Convert], value: Any) -> tuple[int, Any]:
        deepest = None
        for place, convert in enumerate(converters):
            try:
                return place, convert(value)
            except Mismatch as mismatch:
                if len(mismatch.path) > (len(deepest.path) if deepest else 0):
                    deepest = mismatch
        raise deepest or expected(name, value)

    encoders = [option.encode for option in options]
    decoders = [option.decode for option in options]

    def encode(value: Any) -> Any:
        place, form = first(encoders, value)
        if stored and place and (read := first(decoders, form)[1]) != value:
            raise Mismatch(
                f"would be read back as a {type(read).__name__}: tell the types in {name} apart, "
                "for example with a Literal field"
            )
        return form

    schema = {"anyOf": [option.schema for option in options]}
    return Codec(encode, lambda value: first(decoders, value)[1], schema)


def record(fields: dict[str, Codec], required: Collection[str]) -> Codec:
    """A dict with known keys."""
    needed = frozenset(required)
    # A tag tells a union's options apart. Were it checked last, each option would first convert
    # the other fields, and in a recursive type that work would double at each level.
    tags = [name for name, field in fields.items() if len(field.schema.get("enum", ())) == 1]

    def by(converters: dict[str, Convert]) -> Convert:
        def convert(value: Any) -> dict[str, Any]:
            if type(value) is not dict:
                raise expected("a dict", value)
            converted = {}
            try:
                for name in tags:
                    if name in value:
                        converters[name](value[name])
                for name, item in value.items():
                    if name not in converters:
                        raise _no_field(fields)
                    converted[name] = converters[name](item)
            except Mismatch as mismatch:
                raise mismatch.under(f".{name}") from None
            if len(converted) < len(fields) and (missing := needed.difference(converted)):
                raise Mismatch("is missing").under(f".{min(missing)}")
            return converted

        return convert

    return Codec(
        by({name: field.encode for name, field in fields.items()}),
        by({name: field.decode for name, field in fields.items()}),
        {
            "type": "object",
            "properties": {name: field.schema for name, field in fields.items()},
            "required": [name for name in fields if name in needed],
            "additionalProperties": False,
        },
    )


def instance(kind: type, fields: dict[str, Codec]) -> Codec:
    """A dataclass."""
    declared = dataclasses.fields(kind)
    required = [
        field.name
        for field in declared
        if field.init and field.default is field.default_factory is dataclasses.MISSING
    ]
    as_dict = record(fields, required)
    encoders = [(name, field.encode) for name, field in fields.items()]
    set_later = [field.name for field in declared if not field.init]
    derived = [name for name in dir(kind) if isinstance(getattr(kind, name, 0), cached_property)]
    known = {*fields, *derived, "__orig_class__"}

    def encode(value: Any) -> dict[str, Any]:
        if type(value) is not kind:
            raise expected(f"of type {kind.__name__}", value)
        if not known.issuperset(getattr(value, "__dict__", ())):
            raise _no_field(fields).under(f".{min(vars(value).keys() - known)}")
        form = {}
        try:
            for name, convert in encoders:
                form[name] = convert(getattr(value, name))
        except Mismatch as mismatch:
            raise mismatch.under(f".{name}") from None
        return form

    def decode(form: Any) -> Any:
        values = as_dict.decode(form)
        if not set_later:
            return kind(**values)
        later = {name: values.pop(name) for name in set_later if name in values}
        value = kind(**values)
        for name, item in later.items():
            object.__setattr__(value, name, item)
        return value

    return Codec(encode, decode, {"title": kind.__name__, **as_dict.schema})


def _no_field(fields: Collection[str]) -> Mismatch:
    return Mismatch(f"is not a field: there are {', '.join(fields) or 'none'}")
