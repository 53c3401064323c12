"""A route's request and response, and the rules for a response, which the host applies too."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from shoal.sdk.attempt import current
from shoal.sdk.errors import Mismatch
from shoal.sdk.fetches import HEADER_NAME, HEADER_VALUE, MAX_HEADERS
from shoal.sdk.host import dumps

# All apps and the console share one origin, and many headers act on a whole origin. So an app sets
# only those that are known to speak of one response, and its own.
HEADERS = (
    *("allow", "cache-control", "content-disposition", "content-encoding", "content-language"),
    *("content-security-policy", "content-type", "etag", "expires", "last-modified", "link"),
    *("location", "retry-after", "vary", "www-authenticate"),
)
# The exceptions are shoal's own, or make a proxy serve something else.
_OWN_HEADER = r"x-(?!content-type-options|accel-|sendfile|lighttpd-|reproxy-).+"
MAX_HEADER_BYTES = 16_384
BODILESS = (204, 205, 304)


@dataclass(frozen=True)
class Request:
    """What came to a route. The names of its headers are in lower case."""

    method: str
    path: str  # below the app's /routes, still percent-encoded
    query: str
    headers: dict[str, str]
    body: bytes
    client: str | None  # the address that connected, which may be a proxy's


@dataclass(init=False)
class Response:
    """What a route sends in place of JSON. Give it one of `body`, `json` and a `blob`'s id."""

    status: int
    headers: dict[str, str]
    body: bytes
    blob: str | None

    def __init__(
        self,
        status: int = 200,
        headers: Mapping[str, str] | None = None,
        body: bytes | str = b"",
        *,
        json: object = None,
        blob: str | None = None,
        content_type: str | None = None,
    ) -> None:
        if not isinstance(body, (bytes, str)):
            raise TypeError("body must be bytes or a str: send other values with json=")
        self.status, self.blob = status, blob
        self.headers = {str(name).lower(): value for name, value in (headers or {}).items()}
        if json is not None:
            if body:
                raise TypeError("Give body or json, not both")
            body = _as_json(json)
            self.headers.setdefault("content-type", "application/json")
        if content_type is not None:
            self.headers["content-type"] = content_type
        if isinstance(body, str):
            self.headers.setdefault("content-type", "text/plain")
            if re.fullmatch(r"text/[\w.+-]+", self.headers["content-type"]):
                self.headers["content-type"] += "; charset=utf-8"
        self.body = body.encode() if isinstance(body, str) else body
        if fault := next(self._faults(), None):
            raise ValueError(fault)

    def _faults(self) -> Iterator[str]:
        if not (type(self.status) is int and 200 <= self.status <= 599):
            yield f"A response's status must be an int from 200 to 599, not {self.status!r:.100}"
        if self.body and self.blob is not None:
            yield "Give a body or a blob, not both"
        if self.status in BODILESS and (self.body or self.blob is not None):
            yield f"A response with the status {self.status} has no body"
        for name, value in self.headers.items():
            if not (
                re.match(HEADER_NAME, name) and (name in HEADERS or re.match(_OWN_HEADER, name))
            ):
                yield (
                    f"A response can't have the header {name!r:.100}. It can have "
                    f"{', '.join(HEADERS)}, and the app's own, whose names begin with x-"
                )
            if not (isinstance(value, str) and re.match(HEADER_VALUE, value)):
                yield f"The header {name} must be one line of ASCII: percent-encode the rest"
        size = sum(map(len, [*self.headers, *self.headers.values()]))
        if len(self.headers) > MAX_HEADERS or size > MAX_HEADER_BYTES:
            yield f"A response may have {MAX_HEADERS} headers, of {MAX_HEADER_BYTES:,} bytes in all"


def _as_json(value: object) -> str:
    attempt = current.get()
    try:
        return dumps(attempt.batch.encode_any(value) if attempt else value)
    except Mismatch as mismatch:
        raise mismatch.under("json") from None
