"""Codecs for the types that have no parts. A codec never coerces: what doesn't fit is refused."""

import base64
import math
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from shoal.sdk.errors import Mismatch

MAX_INTEGER = 2**53 - 1


@dataclass(slots=True)
class Codec:
    """Turns a type's values into JSON values and back. Neither way shares a mutable part."""

    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]
    schema: dict[str, Any]
    element: "Codec | None" = None  # of a list, a set or a tuple of any length


def expected(what: str, value: object) -> Mismatch:
    found = "None" if value is None else f"the {type(value).__name__} {reprlib.repr(value)}"
    return Mismatch(f"must be {what}, not {found}")


def nothing(value: object) -> None:
    if value is not None:
        raise expected("None", value)


def boolean(value: object) -> bool:
    if type(value) is not bool:
        raise expected("a bool", value)
    return value


def integer(value: object) -> int:
    if type(value) is not int:
        raise expected("an int", value)
    if not -MAX_INTEGER <= value <= MAX_INTEGER:
        raise Mismatch("is an integer beyond ±(2^53 - 1): use a str or a Decimal")
    return value


def number(value: object) -> float:
    if type(value) is int:
        return float(integer(value))
    if type(value) is not float:
        raise expected("a float", value)
    if not math.isfinite(value):
        raise Mismatch("is not a finite number")
    return value


def text(value: object) -> str:
    if type(value) is not str:
        raise expected("a str", value)
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise Mismatch("holds a lone surrogate") from None
    return value


def choice(options: list[Any]) -> Codec:
    """One of the values of a Literal, or the members of an Enum."""
    # With the type in the key, True isn't taken for 1.
    forms = {(type(option), option): _form(option) for option in options}
    values = {(type(form), form): option for (_, option), form in forms.items()}

    def by(table: dict[tuple[type, Any], Any]) -> Callable[[Any], Any]:
        def convert(value: Any) -> Any:
            try:
                return table[type(value), value]
            except (KeyError, TypeError):
                raise expected(" or ".join(repr(known) for _, known in table), value) from None

        return convert

    schema: dict[str, Any] = {"enum": list(forms.values())}
    if all(type(form) is str for form in forms.values()):
        schema["type"] = "string"
    return Codec(by(forms), by(values), schema)


def _form(option: Any) -> Any:
    if isinstance(option, Enum):
        return option.value if type(option.value) is str else option.name
    return option


def _as_text(
    kind: type, write: Callable[[Any], str], read: Callable[[str], Any], what: str, **schema: str
) -> Codec:
    def encode(value: Any) -> str:
        if type(value) is not kind:
            raise expected(f"of type {kind.__name__}", value)
        return write(value)

    def decode(value: Any) -> Any:
        try:
            return read(text(value))
        except (ValueError, ArithmeticError):
            raise expected(what, value) from None

    return Codec(encode, decode, {"type": "string", **schema})


def _finite(value: Decimal) -> Decimal:
    if not value.is_finite():
        raise Mismatch("is not a finite number")
    return value


SCALARS: dict[Any, Codec] = {
    type(None): Codec(nothing, nothing, {"type": "null"}),
    bool: Codec(boolean, boolean, {"type": "boolean"}),
    int: Codec(integer, integer, {"type": "integer"}),
    float: Codec(number, number, {"type": "number"}),
    str: Codec(text, text, {"type": "string"}),
    bytes: _as_text(
        bytes,
        lambda value: base64.b64encode(value).decode(),
        lambda value: base64.b64decode(value, validate=True),
        "base64",
        contentEncoding="base64",
    ),
    datetime: _as_text(
        datetime, datetime.isoformat, datetime.fromisoformat, "an ISO 8601 time", format="date-time"
    ),
    date: _as_text(date, date.isoformat, date.fromisoformat, "an ISO 8601 date", format="date"),
    time: _as_text(time, time.isoformat, time.fromisoformat, "a time of day", format="time"),
    Decimal: _as_text(
        Decimal,
        lambda value: str(_finite(value)),
        lambda value: _finite(Decimal(value)),
        "a decimal number",
        format="decimal",
    ),
    UUID: _as_text(UUID, str, UUID, "a UUID", format="uuid"),
}
