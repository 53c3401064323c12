"""What a route says of itself, for the node's OpenAPI document. Nothing reads it before then.

A shape is written as the JSON that it stands for: `{"keys": [{"id": str, "note?": str}]}` is an
object with a list of objects, in which `note` may be absent. A set is one of its strings, a tuple
is one of its shapes, and any type is a shape too.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from shoal.errors import STATUS

Shape = Any
F = TypeVar("F", bound=Callable[..., Any])


class Named(NamedTuple):
    """A shape that several routes share."""

    name: str
    fields: dict[str, Shape]


class Media(NamedTuple):
    """A body that is not JSON."""

    type: str


class About(NamedTuple):
    summary: str | Mapping[str, str]  # by verb, if the handler has several
    answer: Shape
    body: Shape
    query: Shape
    headers: Shape
    errors: str  # the codes that don't follow from its route class, its path or its having a body
    otherwise: str  # says what else it may answer, in a form that is not shoal's
    optional: bool  # whether the body may be left out
    keyed: bool  # whether it needs a key even in an app that anyone reaches


def about(
    summary: str | Mapping[str, str],
    answer: Shape = None,
    *,
    body: Shape = None,
    query: Shape = None,
    headers: Shape = None,
    errors: str = "",
    otherwise: str = "",
    optional: bool = False,
    keyed: bool = False,
) -> Callable[[F], F]:
    """Describe a handler, which stays as it is. Its docstring joins the description."""

    def note(handler: F) -> F:
        vars(handler)["about"] = About(
            summary, answer, body, query, headers, errors, otherwise, optional, keyed
        )
        return handler

    return note


ANYTHING = Media("*/*")
BYTES = Media("application/octet-stream")
STREAM = Media("text/event-stream")
RESUMING = {"Last-Event-ID?": str}
IDEMPOTENT = {"Idempotency-Key?": str}

FAILURE = Named(
    "Failure",
    {"code": {*STATUS}, "message": str, "appCode?": str, "status?": int, "trail?": [str]}
    | {"committed?": [Any], "options?": dict[str, Any], "file?": str, "line?": int},
)
ERROR = Named("Error", {"error": FAILURE})
RECEIPT = Named(
    "Receipt",
    {"app": str, "index": int, "node": str}
    | {"requestHash": str, "resultHash": str, "signature": str},
)
EVENT = Named("Event", {"index": int, "seq": int, "kind": str, "data": Any})
VIEWED = {"index": int, "result": Any, "receipt": RECEIPT}
RAN = {"index": int, "result": Any, "events": [EVENT]}
CALLED = RAN | {"receipt": RECEIPT}

# The errors of a request that runs one of the app's methods.
RUNNING = (
    "RESERVED_METHOD METHOD_NOT_FOUND IDEMPOTENCY_MISMATCH CONFLICT CONFIRM_REQUIRED TOO_LARGE "
    "INVALID_ARGS APP_ERROR SEARCH_REFUSED BAD_RESULT TRAP LOOP SAFETY NOT_CAUGHT_UP"
)
