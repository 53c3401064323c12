"""What a token opens, and how the pages that apps serve get to use one.

Such a page is sandboxed, so its origin is `null`, which any other site can have too. That origin
may read only what a token has asked for, and the routes that an app has opened to anyone.
"""

import re
from collections.abc import Awaitable
from urllib.parse import unquote_to_bytes

from fastapi import Response
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from shoal.names import KEY_PREFIX

# A route that isn't listed here is closed to tokens.
OPENED = {
    ("GET", "/apps/{app}/abi"),
    ("GET", "/apps/{app}/events"),
    ("GET", "/apps/{app}/nodes"),
    ("GET", "/apps/{app}/openapi.json"),
    ("GET", "/apps/{app}/presence"),
    ("GET", "/apps/{app}/presence/stream"),
    ("GET", "/apps/{app}/watch"),
    ("POST", "/apps/{app}/batch"),
    ("POST", "/apps/{app}/intents"),
    ("POST", "/apps/{app}/mcp"),
    ("POST", "/apps/{app}/methods/{method}"),
    ("POST", "/apps/{app}/presence"),
    ("POST", "/apps/{app}/tokens"),
    ("POST", "/apps/{app}/views"),
}
OWN_ROUTES = "/apps/{app}/routes"

_READABLE = [(b"access-control-allow-origin", b"null"), (b"access-control-expose-headers", b"*")]


def opens(verb: str, path: str) -> bool:
    """`path` is as the route table has it."""
    return (verb, path) in OPENED or path.startswith(OWN_ROUTES)


def take_from_query(scope: Scope) -> str | None:
    """Remove a credential from `?token=`. Any other value is an app's own parameter, and stays."""
    found, kept = None, []
    for pair in scope["query_string"].split(b"&"):
        name, _, value = unquote_to_bytes(pair).decode("latin-1").partition("=")
        if name == "token" and value.startswith(KEY_PREFIX):
            found = value
        else:
            kept.append(pair)
    scope["query_string"] = b"&".join(kept)
    return found


def readable_by_pages(send: Send) -> Send:
    def send_readable(message: Message) -> Awaitable[None]:
        if message["type"] == "http.response.start":
            message = {**message, "headers": [*message["headers"], *_READABLE]}
        return send(message)

    return send_readable


def with_preflights(stack: ASGIApp) -> ASGIApp:
    """Answer a page's preflight alike for every app, whether it exists or not."""

    def dispatch(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["method"] == "OPTIONS" and (response := _preflight(scope)):
            return response(scope, receive, send)
        return stack(scope, receive, send)

    return dispatch


def _preflight(scope: Scope) -> Response | None:
    asked = Headers(scope=scope)
    verb = asked.get("access-control-request-method")
    path = re.sub(r"\A/apps/[^/]+", "/apps/{app}", scope["path"])
    path = re.sub(r"/methods/[^/]+\Z", "/methods/{method}", path)
    if not (asked.get("origin") == "null" and verb and opens(verb, path)):
        return None
    allowed = {
        "access-control-allow-origin": "null",
        "access-control-allow-methods": "*",
        "access-control-allow-headers": "authorization, *",  # the star doesn't cover it
        "access-control-max-age": "7200",
    }
    return Response(status_code=204, headers=allowed)
