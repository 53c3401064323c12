"""An HTTP request as the host is asked for it, and its response."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from shoal.sdk.messages import seconds

# Spellings and limits that the host holds every guest to.
URL = r"\A[^\0-\x1f\x7f\ud800-\udfff]{1,8192}\Z"
VERB = r"\A[A-Z]{1,32}\Z"
HEADER_NAME = r"\A[A-Za-z0-9!#$%&'*+.^_`|~-]{1,256}\Z"
HEADER_VALUE = r"\A[\t -~]{0,8192}\Z"
MAX_HEADERS = 100


@dataclass(frozen=True)
class Fetched:
    """The response to `ctx.fetch`. The names of its headers are in lower case."""

    status: int
    headers: dict[str, str]
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


def request(
    url: str,
    method: str,
    headers: Mapping[str, str],
    body: bytes | str | None,
    timeout: float | None,
) -> dict[str, Any]:
    if not _spelled(URL, url):
        raise ValueError("A URL must be a str of up to 8,192 characters, on one line")
    if not (isinstance(method, str) and _spelled(VERB, method.upper())):
        raise ValueError(f"{method!r:.100} is no HTTP method")
    if len(headers) > MAX_HEADERS:
        raise ValueError(f"A request may have {MAX_HEADERS} headers")
    for name, value in headers.items():
        if not (_spelled(HEADER_NAME, name) and _spelled(HEADER_VALUE, value)):
            raise ValueError(
                f"The header {name!r:.100} can't be sent: its name must be one word, and its "
                "value a str of up to 8,192 ASCII characters on one line"
            )
    if not isinstance(body, (bytes, str, type(None))):
        raise TypeError("body must be bytes or a str: send other values with json=")
    return {
        "op": "fetch",
        "url": url,
        "method": method.upper(),
        "headers": dict(headers),
        "body": b64encode(body.encode() if isinstance(body, str) else body or b"").decode(),
        "timeout": None if timeout is None else seconds("timeout", timeout, zero=False),
    }


def with_json_type(headers: Mapping[str, str]) -> Mapping[str, str]:
    if any(str(name).lower() == "content-type" for name in headers):
        return headers
    return {**headers, "content-type": "application/json"}


def response(answer: dict[str, Any]) -> Fetched:
    headers = {name.lower(): value for name, value in answer["headers"].items()}
    return Fetched(answer["status"], headers, b64decode(answer["body"]))


def _spelled(pattern: str, text: object) -> bool:
    return isinstance(text, str) and re.match(pattern, text) is not None
