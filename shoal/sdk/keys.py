"""Keys: building them from parts, and the ranges that scans cover."""

import sys
from datetime import UTC, datetime

from shoal.sdk.errors import Mismatch
from shoal.sdk.scalars import text

MAX_KEY_LENGTH = 1024

# "!" ends a part, so it must sort before all that a part can hold. The characters up to "#"
# are therefore written as "#" and their code, which keeps their order.
_ESCAPES = {code: f"#{code:02x}" for code in range(ord("#") + 1)}
_INTEGERS = 10**16


def key(*parts: str | int | datetime) -> str:
    """A key that sorts as its parts do. `key(a)` is a prefix of `key(a, b)`, for no other `a`."""
    return "".join([_part(part) + "!" for part in parts])


def _part(part: object) -> str:
    if isinstance(part, str):
        return part.translate(_ESCAPES)
    if isinstance(part, int) and abs(part) < _INTEGERS:
        return f"{part:016d}" if part >= 0 else f"-{_INTEGERS + part:016d}"
    if isinstance(part, datetime) and part.tzinfo is not None:
        return part.astimezone(UTC).isoformat(timespec="microseconds").removesuffix("+00:00")
    raise TypeError(
        "A key's part must be a str, an int of up to 16 digits or a datetime with a time zone, "
        f"not {part!r}"
    )


def checked(key: object) -> str:
    try:
        return text(key)
    except Mismatch as mismatch:
        raise TypeError(f"A key {mismatch}") from None


def span(prefix: str, after: str | None, reverse: bool) -> tuple[str, str | None]:
    """The start and stop of the keys that have `prefix` and come after `after` on the way."""
    start, stop = prefix, _past(prefix)
    if after is None:
        return start, stop
    if reverse:
        return start, after if stop is None else min(stop, after)
    return max(start, after + "\0"), stop


def _past(prefix: str) -> str | None:
    """The first string after all that begin with `prefix`."""
    stem = prefix.rstrip(chr(sys.maxunicode))
    if not stem:
        return None
    code = ord(stem[-1]) + 1
    return stem[:-1] + chr(0xE000 if code == 0xD800 else code)  # surrogates aren't text
