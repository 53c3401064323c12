"""JSON values: the I-JSON check, and the canonical form that receipts hash."""

import hashlib
import json
import math
import re
from typing import Any

import msgspec
import rfc8785

from shoal.errors import ShoalError

MAX_INTEGER = 2**53 - 1

encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder().decode

_SURROGATE = re.compile("[\ud800-\udfff]")
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_sorted = msgspec.json.Encoder(order="sorted").encode
_with_canonical_floats = msgspec.json.Decoder(
    float_hook=lambda text: msgspec.Raw(rfc8785.dumps(float(text)))
).decode


def parse(text: bytes, *, name: str, code: str, max_nesting: int) -> Any:
    """The I-JSON value in `text`. What I-JSON forbids is refused under `code`, with its path."""
    try:
        try:
            value = decode(text)
        except msgspec.DecodeError:
            # The lenient parser takes NaN and lone surrogates, so the walk can say where they are.
            check(json.loads(text), name, code, max_nesting)
            raise
    except RecursionError:
        raise ShoalError("TOO_LARGE", f"{name} is nested too deeply") from None
    except ValueError as error:
        raise ShoalError("BAD_REQUEST", f"{name} is not JSON in UTF-8: {error}") from None
    # Walking is slow, and only a text with many brackets or a long number can fail it.
    brackets = text.count(b"[") + text.count(b"{")
    if brackets > max_nesting or b"0" * 16 in text.translate(_DIGITS_AS_ZERO):
        check(value, name, code, max_nesting)
    return value


def check(value: Any, name: str, code: str, max_nesting: int) -> None:
    """Refuse `value` unless it is I-JSON with at most `max_nesting` levels."""
    if found := _fault(value, max_nesting):
        path, problem = found
        if problem is None:
            raise ShoalError("TOO_LARGE", f"{name} is nested too deeply")
        where = (name + path).encode(errors="backslashreplace").decode()
        raise ShoalError(code, f"{where} {problem}")


def _fault(value: Any, levels: int) -> tuple[str, str | None] | None:
    """The path to the first fault and its description, which is None for too many levels."""
    kind = type(value)
    if kind is str:
        if not value.isascii() and _SURROGATE.search(value):
            return "", "holds a lone surrogate"
    elif kind is int:
        if abs(value) > MAX_INTEGER:
            return "", "is an integer beyond ±(2^53 - 1): send it as a string"
    elif kind is float:
        if not math.isfinite(value):
            return "", "is not a finite number"
    elif kind is dict or kind is list:
        if levels == 0:
            return "", None
        for step, item in value.items() if kind is dict else enumerate(value):
            if found := _fault(item, levels - 1) or (kind is dict and _fault(step, 0)):
                return (f".{step}" if kind is dict else f"[{step}]") + found[0], found[1]
    return None


def canonical(text: bytes) -> bytes:
    """The RFC 8785 form of an I-JSON text."""
    form = _sorted(_with_canonical_floats(text))
    # The RFC sorts keys by UTF-16 unit. That differs from code points only between
    # U+E000 to U+FFFF and the planes above, so only then is the slow library needed.
    if (b"\xee" in form or b"\xef" in form) and re.search(b"[\xf0-\xf4]", form):
        return rfc8785.dumps(decode(text))
    return form


def digest_call(method: str, args: bytes) -> str:
    return digest(b'{"args":%b,"method":%b}' % (args, encode(method)))


def digest(text: bytes) -> str:
    """The SHA-256 of a JSON text's canonical form, in hex."""
    return hashlib.sha256(canonical(text)).hexdigest()


def takes_text(schema: dict[str, Any], text: str) -> bool:
    """Whether a parameter is declared to take this text."""
    if "enum" in schema:
        return text in schema["enum"]
    kinds = schema.get("type", [])
    return "string" in ([kinds] if isinstance(kinds, str) else kinds) or any(
        takes_text(option, text) for option in schema.get("anyOf", ())
    )
