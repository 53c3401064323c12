"""`ctx.fetch`: HTTP on an app's behalf, to the hosts that the operator allowed it."""

import asyncio
from collections.abc import Collection
from contextlib import aclosing
from functools import cache
from typing import TYPE_CHECKING

import httpx

from shoal import values
from shoal.errors import ShoalError
from shoal.runs import FetchAsk

if TYPE_CHECKING:
    from shoal.settings import Settings

DEFAULT_HEADERS = {"accept-encoding": "identity", "user-agent": "shoal"}
PORTS = {"http": 80, "https": 443}
# With these an app could reach another site behind an allowed address, or confuse the server.
OWN_HEADERS = (
    "host",
    "content-length",
    "transfer-encoding",
    "connection",
    "upgrade",
    "accept-encoding",
)


def host_rule(text: str) -> str:
    """`host:port` in its one spelling, or `host` for the usual ports of http and https."""
    try:
        url = httpx.URL(f"//{text}")
    except httpx.InvalidURL:
        url = httpx.URL()
    if not url.host or any(sign in text for sign in "/?#@*% ") or not 0 < (url.port or 1) < 65_536:
        raise ShoalError("BAD_REQUEST", f"{text!r} is no host: write api.example.com, or host:port")
    return url.netloc.decode()


def is_allowed(address: str, rules: Collection[str]) -> bool:
    try:
        url = httpx.URL(address)
        host = url.copy_with(port=None).netloc.decode()
    except (httpx.InvalidURL, ValueError):
        return False
    usual = PORTS.get(url.scheme)
    port = url.port or usual
    return bool(usual) and (f"{host}:{port}" in rules or (port == usual and host in rules))


async def fetch(
    ask: FetchAsk, rules: Collection[str], left_s: float, settings: "Settings"
) -> bytes:
    """The response as JSON. A redirect is returned, not followed."""
    if not is_allowed(ask.url, rules):
        raise _failed(
            f"{ask.url:.200} is not an http or https address that this app may fetch: "
            "the operator allows a host with `shoal deploy --allow-fetch HOST:PORT`"
        )
    if own := [name for name in ask.headers if name.lower() in OWN_HEADERS]:
        raise _failed(f"the header {own[0]} is set by shoal")
    wait_s = min(ask.timeout_s or settings.fetch_seconds, settings.fetch_seconds, left_s)
    headers, body = httpx.Headers(DEFAULT_HEADERS), bytearray()
    try:
        headers.update(ask.headers)
        request = httpx.Request(ask.method, ask.url, headers=headers, content=ask.body)
        async with (
            asyncio.timeout(wait_s),
            aclosing(await _transport().handle_async_request(request)) as response,
        ):
            async for part in response.aiter_raw():  # never unpacked, so the limit is on memory too
                body += part
                if len(body) > settings.max_fetch_bytes:
                    raise _failed(f"the response is over {settings.max_fetch_bytes:,} bytes")
    except TimeoutError:
        raise _failed(f"there was no whole response within {max(wait_s, 0):.1f} s") from None
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, OSError) as error:
        raise _failed(f"the request failed: {type(error).__name__}: {error}") from None
    return values.encode(
        {"status": response.status_code, "headers": dict(response.headers), "body": body}
    )


@cache
def _transport() -> httpx.AsyncHTTPTransport:
    """Unlike a client, it keeps no cookies, takes no proxy and never looks at a redirect."""
    return httpx.AsyncHTTPTransport(limits=httpx.Limits(max_connections=256))


def _failed(message: str) -> ShoalError:
    return ShoalError("FETCH_FAILED", message)
