"""The HTTP routes that an app declares, and the rules for them, which the host applies too."""

import re
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any, Literal

from shoal.sdk.errors import DeclarationError, Place, caller

VERBS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
MAX_PATH_LENGTH = 1024

_PARAMETER = r"\{(\w+)\}"
_PATH = rf"/|(/({_PARAMETER}|(?!\.\.?(/|\Z))[^/{{}}?#\s\0-\x1f\ud800-\udfff]+))+"


@dataclass(frozen=True)
class DeclaredRoute:
    verb: str
    path: str
    function: Callable[..., Any]
    readonly: bool
    raw: bool
    access: Literal["anyone"] | None
    place: Place


class Routes:
    """Routes under one prefix."""

    def __init__(self, declared: list[DeclaredRoute], prefix: str, readonly: bool | None) -> None:
        self._declared = declared
        self._prefix = prefix
        self._readonly = readonly

    def route(
        self,
        verb: str,
        path: str,
        method: Callable[..., Any],
        *,
        readonly: bool | None = None,
        raw: bool = False,
        access: Literal["anyone"] | None = None,
    ) -> None:
        """Serves a method at a path such as "/orders/{id}". GET and HEAD only read by default.

        With `raw` the body gives no arguments. With `access="anyone"` the route needs no key.
        """
        if access not in (None, "anyone"):
            raise DeclarationError('A route has the app\'s access, unless it says access="anyone"')
        if verb not in VERBS:
            raise DeclarationError(f"A route's verb must be one of {', '.join(VERBS)}")
        if not callable(method):
            raise DeclarationError("A route takes the method's function, not its name")
        readonly = self._nearest(readonly)
        if readonly is None:
            readonly = verb in ("GET", "HEAD")
        path = self._under(path) or "/"
        route = DeclaredRoute(verb, path, method, readonly, bool(raw), access, caller())
        self._declared.append(route)

    def routes(self, prefix: str, *, readonly: bool | None = None) -> "Routes":
        """A group of routes, which inherit its prefix and its `readonly`."""
        return Routes(self._declared, self._under(prefix), self._nearest(readonly))

    def _nearest(self, readonly: bool | None) -> bool | None:
        return self._readonly if readonly is None else bool(readonly)

    def _under(self, path: str) -> str:
        if not isinstance(path, str) or path[:1] not in ("", "/"):
            raise DeclarationError(f"A path begins with /, and {path!r} doesn't")
        return self._prefix + path.removesuffix("/")


def fault(verb: str, path: str, arguments: Container[str], taken: set[str]) -> str | None:
    """What is wrong with a route to a method that has these arguments. It is added to `taken`."""
    if len(path) > MAX_PATH_LENGTH or not re.fullmatch(_PATH, path):
        return "each part of a path must be plain text or a whole {parameter}, as in /orders/{id}"
    names = re.findall(_PARAMETER, path)
    for name in names:
        if name not in arguments:
            return f"its method has no parameter {name}"
        if names.count(name) > 1:
            return f"it has {{{name}}} twice"
    shape = f"{verb} {re.sub(_PARAMETER, '{}', path)}"
    if shape in taken:
        return "another route has the same verb and path"
    taken.add(shape)
    return None
