"""A method's arguments, as they are typed: one JSON object, or `name=value` and `name:=json`."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from shoal import values
from shoal.errors import ShoalError

Schema = dict[str, Any]
IsText = Callable[[str, str], bool]  # of a parameter's name and what was typed for it

# The node applies the cluster's own limit, which is lower.
MAX_NESTING = 256


def parse(words: Sequence[str], is_text: IsText) -> dict[str, Any]:
    """`is_text` is asked only about a value that also reads as JSON, such as 5 or true."""
    if len(words) == 1 and words[0].lstrip().startswith("{"):
        return dict(_json("args", words[0]))
    args: dict[str, Any] = {}
    for word in words:
        left, equals, text = word.partition("=")
        name = left.removesuffix(":")
        if not (name and equals):
            raise ShoalError(
                "BAD_REQUEST",
                f"{word!r} is not an argument: give name=value, name:=json or one JSON object",
            )
        if name in args:
            raise ShoalError("BAD_REQUEST", f"{name} is given twice")
        args[name] = _json(name, text) if left != name else _value(name, text, is_text)
    return args


def _json(name: str, text: str) -> Any:
    return values.parse(os.fsencode(text), name=name, code="INVALID_ARGS", max_nesting=MAX_NESTING)


def _value(name: str, text: str, is_text: IsText) -> Any:
    try:
        value = _json(name, text)
    except ShoalError:
        return text  # if the method wants something else, it says what
    return text if is_text(name, text) else value
