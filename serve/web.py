"""What a route's method sees of the request, and what the browser gets of its response."""

import re
from typing import Any

import msgspec
from fastapi import Response

from shoal import values
from shoal.sdk import web
from shoal.serve import blobs
from shoal.serve.routing import JsonText, Visit

# All apps share the console's origin. Without `allow-same-origin` a page gets one of its own.
SANDBOX = (
    b"sandbox allow-scripts allow-forms allow-modals allow-downloads allow-popups "
    b"allow-popups-to-escape-sandbox"
)
CONFINED = [
    (b"content-security-policy", SANDBOX),  # an app's own policy can only add to it
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),  # a page's address may hold a token
    (b"vary", b"origin"),
]
# A browser sends the cookies of every service on the host, whatever its port.
NOT_THE_APPS = ("cookie", "proxy-authorization")
_CREDENTIAL = re.compile(r"shoal_(token\d+\.|[0-9a-z]{40})")


def request(visit: Visit, path: str, body: bytes) -> web.Request:
    headers: dict[str, str] = {}
    for name, value in visit.headers.items():
        if name not in NOT_THE_APPS and not _CREDENTIAL.search(value):
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
    query = visit.scope["query_string"].decode("latin-1")
    client = visit.client.host if visit.client else None
    return web.Request(visit.method, path, query, headers, body, client)


async def response(visit: Visit, result: bytes) -> Response:
    """`result` is in the form of shoal/sandbox/responses.py, and has been checked there."""
    if result.startswith(b"["):
        return JsonText(result[1:-1])
    given: dict[str, Any] = values.decode(result)
    status, headers = given["status"], given["headers"]
    if given["blob"] is not None:
        sent = await blobs.send(visit, given["blob"])
        sent.status_code = status
    else:
        body = msgspec.convert(given["body"], bytes)
        sent = Response(body, status, media_type="application/octet-stream" if body else None)
    sent.headers.update({name: value.strip() for name, value in headers.items()})
    return sent


def confined(response: Response) -> Response:
    response.headers.setdefault("cache-control", "no-store")
    response.raw_headers += [each for each in CONFINED if each not in response.raw_headers]
    return response
