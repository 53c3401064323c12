"""From an annotation to its codec."""

import dataclasses
import types
import typing
from collections import abc
from enum import Enum, Flag
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from shoal.sdk import compounds
from shoal.sdk.errors import DeclarationError
from shoal.sdk.scalars import SCALARS, Codec, choice, expected, text

_JSON_SCALARS = {kind: SCALARS[kind].encode for kind in (type(None), bool, int, float, str)}
_ARRAYS: dict[Any, tuple[type, tuple[type, ...]]] = {
    list: (list, (list,)),
    set: (set, (set,)),
    frozenset: (frozenset, (frozenset,)),
    abc.Sequence: (list, (list, tuple)),
}


class Codecs:
    """Builds and remembers codecs.

    A value that is `stored` must come back as it went in. So where its type is Any it must be
    plain JSON, while a result or an event may hold a dataclass or a datetime there.
    """

    def __init__(self, *, stored: bool) -> None:
        self._stored = stored
        self._any = Codec(self.encode_any, self.encode_any, {})
        self._named: dict[Any, Codec] = {}
        self._open: dict[Any, str] = {}  # named types that are being built, and their schema names
        self._recursive: dict[Any, str] = {}  # those that refer to themselves

    def of(self, annotation: Any) -> Codec:
        kind, args = get_origin(annotation) or annotation, get_args(annotation)
        if kind is Any or kind is object or isinstance(kind, TypeVar):
            return self._any
        if kind is None or (isinstance(kind, type) and kind in SCALARS):
            return SCALARS[kind or type(None)]
        if kind in (typing.Annotated, typing.Required, typing.NotRequired, typing.Final):
            return self.of(args[0])
        if isinstance(kind, typing.NewType):
            return self.of(kind.__supertype__)
        if kind is Literal:
            return choice(list(args))
        if kind in (typing.Union, types.UnionType):
            return self._union(args)
        if kind is tuple:
            if annotation is tuple or args[1:] == (...,):
                return compounds.array(self.of(args[0] if args else Any), tuple, (tuple,))
            return compounds.fixed_tuple([self.of(arg) for arg in args])
        if kind in (dict, abc.Mapping):
            key, item = args or (str, Any)
            if self.of(key).schema.get("type") != "string":
                raise DeclarationError(f"the keys of {annotation} must be strings, as in JSON")
            return compounds.mapping(self.of(key), self.of(item))
        if isinstance(kind, type) and kind in _ARRAYS:
            return compounds.array(self.of(args[0] if args else Any), *_ARRAYS[kind])
        if isinstance(kind, type) and issubclass(kind, Enum) and not issubclass(kind, Flag):
            return choice(list(kind))
        if _is_record(kind) or type(kind).__name__ == "TypeAliasType":
            return self._by_name(annotation, kind)
        raise DeclarationError(
            f"{_name(annotation)} has no JSON form: use a dataclass, a TypedDict, an Enum or one "
            "of the built-in types"
        )

    def fields(self, annotation: Any) -> dict[str, Codec]:
        """The fields of a dataclass or a TypedDict. Other types have none."""
        kind: Any = get_origin(annotation) or annotation
        if not _is_record(kind):
            return {}
        hints = get_type_hints(kind)
        if any(isinstance(hint, dataclasses.InitVar) for hint in hints.values()):
            raise DeclarationError(f"{kind.__name__} has an InitVar, which can't be stored")
        names = hints if typing.is_typeddict(kind) else [f.name for f in dataclasses.fields(kind)]
        fields = {}
        for name in names:
            try:
                fields[name] = self.of(_bound(hints[name], annotation))
            except DeclarationError as error:
                raise DeclarationError(f"{kind.__name__}.{name}: {error}") from None
        return fields

    def schema(self, codec: Codec) -> dict[str, Any]:
        """A schema that stands alone: it has the definitions of its recursive types."""
        if not self._recursive or "'$ref'" not in repr(codec.schema):
            return codec.schema
        definitions = {name: self._named[kind].schema for kind, name in self._recursive.items()}
        return {**codec.schema, "$defs": definitions}

    def encode_any(self, value: Any) -> Any:
        kind = type(value)
        if kind in _JSON_SCALARS:
            return _JSON_SCALARS[kind](value)
        if isinstance(value, dict):
            return compounds.each_value(text, self.encode_any, value)
        if isinstance(value, (list, tuple)):
            return compounds.each(self.encode_any, value)
        if self._stored:
            raise expected("plain JSON, since its type isn't declared", value)
        if kind in SCALARS or kind in _ARRAYS or isinstance(value, Enum) or _is_record(kind):
            return self.of(kind).encode(value)
        raise expected("a value with a JSON form", value)

    def _union(self, args: tuple[Any, ...]) -> Codec:
        # A float field takes an int too, so the int must get its chance first.
        options = sorted((arg for arg in args if arg is not type(None)), key=lambda a: a is float)
        codecs = [self.of(option) for option in options]
        name = " | ".join(map(_name, args))
        codec = compounds.union(codecs, name, stored=self._stored) if codecs[1:] else codecs[0]
        return compounds.optional(codec) if len(options) < len(args) else codec

    def _by_name(self, annotation: Any, kind: Any) -> Codec:
        """A type with a name, through which it may refer to itself."""
        named = self._named
        if annotation in self._open:
            self._recursive[annotation] = self._open[annotation]
        if annotation in self._recursive:
            return Codec(
                lambda value: named[annotation].encode(value),
                lambda value: named[annotation].decode(value),
                {"$ref": f"#/$defs/{self._recursive[annotation]}"},
            )
        if annotation in named:
            return named[annotation]
        name = kind.__name__ if kind.__name__.isascii() else "Type"
        while name in self._recursive.values() or name in self._open.values():
            name += "_"
        self._open[annotation] = name
        try:
            if typing.is_typeddict(kind):
                codec = compounds.record(self.fields(annotation), _required_keys(kind))
            elif _is_record(kind):
                codec = compounds.instance(kind, self.fields(annotation))
            else:
                codec = self.of(_bound(kind.__value__, annotation))
        finally:
            del self._open[annotation]
        named[annotation] = codec
        return codec


def _is_record(kind: Any) -> bool:
    return isinstance(kind, type) and (dataclasses.is_dataclass(kind) or typing.is_typeddict(kind))


def _required_keys(kind: Any) -> list[str]:
    # `__required_keys__` misses the markers in annotations that are postponed.
    markers = {name: get_origin(h) for name, h in get_type_hints(kind, include_extras=True).items()}
    return [
        name
        for name, marker in markers.items()
        if marker is typing.Required
        or (marker is not typing.NotRequired and name in kind.__required_keys__)
    ]


def _bound(hint: Any, generic: Any) -> Any:
    """`hint` with the type variables that `generic`, such as Page[Order], gives a value."""
    variables = getattr(get_origin(generic), "__parameters__", ())
    given = dict(zip(variables, get_args(generic), strict=False))
    if isinstance(hint, TypeVar):
        return given.get(hint, hint)
    if given and get_origin(hint) and hint.__parameters__:
        return hint[tuple(given.get(variable, variable) for variable in hint.__parameters__)]
    return hint


def _name(annotation: Any) -> str:
    return annotation.__name__ if isinstance(annotation, type) else repr(annotation)
