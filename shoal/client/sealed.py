"""The sealed channel's end in a client: a request goes in, and the node's response comes out."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

import httpx
import msgspec

from shoal import values
from shoal.client.wire import Unsealed, failure_in
from shoal.trust.checks import MALFORMED, attested, new_nonce
from shoal.trust.forms import GatewayClaim
from shoal.trust.frames import (
    MEDIA_TYPE,
    Broken,
    RequestHead,
    ResponseHead,
    Sealer,
    Source,
    opened,
    sealed_size,
)
from shoal.trust.sealing import KEY_SECONDS, new_opening

# The most that is read of an answer that anyone could have written.
UNSEALED_BYTES = 16 * 1024


class Channel:
    def __init__(self, root: bytes) -> None:
        self._root = root
        self._keys: dict[str, tuple[bytes, float]] = {}  # by URL, each with the end of its use
        self._fetching: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def send(
        self, pool: httpx.AsyncClient, url: str, request: httpx.Request, *, stream: bool
    ) -> httpx.Response:
        """As `pool.send`, for a request to the node at `url`."""
        key = await self._key(pool, url, request)
        try:
            response = await _exchange(pool, url, request, key)
        except httpx.RequestError:
            # Its gateway may have started again, with a new key.
            if url in self._keys and self._keys[url][0] == key:
                del self._keys[url]
            raise
        if not stream:
            await response.aread()
        return response

    async def _key(self, pool: httpx.AsyncClient, url: str, request: httpx.Request) -> bytes:
        timeout = httpx.Timeout(**request.extensions["timeout"])
        try:
            async with asyncio.timeout(timeout.read), self._fetching[url]:
                if url not in self._keys or self._keys[url][1] < time.monotonic():
                    self._keys[url] = await self._fetch_key(pool, url, timeout)
                return self._keys[url][0]
        except (httpx.RequestError, TimeoutError) as error:
            # The request itself has not left.
            raise httpx.ConnectError(str(error)) from error

    async def _fetch_key(
        self, pool: httpx.AsyncClient, url: str, timeout: httpx.Timeout
    ) -> tuple[bytes, float]:
        nonce, until = new_nonce(), time.monotonic() + 0.9 * KEY_SECONDS
        async with pool.stream("GET", f"{url}/sealed?nonce={nonce}", timeout=timeout) as response:
            answer = await _small_json(response)
        if not response.is_success:
            raise Unsealed(f"it gave no sealing key, but status {response.status_code}")
        return attested(GatewayClaim, answer, self._root, nonce).sealing_key, until


async def _exchange(
    pool: httpx.AsyncClient, url: str, request: httpx.Request, key: bytes
) -> httpx.Response:
    opening, secret = new_opening(key)
    outer = await pool.send(_sealed(url, request, opening, Sealer(secret, "request")), stream=True)
    try:
        if not outer.is_success:
            raise Unsealed(await _hearsay(outer))
        body = _Body(outer, secret)
        head = msgspec.json.decode(await anext(body.pieces), type=ResponseHead)
    except BaseException:
        await outer.aclose()
        raise
    headers = [(name.encode(), text.encode("latin-1")) for name, text in head.headers]
    return httpx.Response(head.status, headers=headers, stream=body, request=request)


def _sealed(url: str, request: httpx.Request, opening: bytes, sealer: Sealer) -> httpx.Request:
    outer = httpx.URL(f"{url}/sealed")
    # A proxy may serve the node under a path of its own.
    target = request.url.raw_path.removeprefix(outer.raw_path.removesuffix(b"/sealed")).decode()
    headers = [(name.decode(), text.decode("latin-1")) for name, text in request.headers.raw]
    start = opening + sealer.head(RequestHead(request.method, target, headers))

    async def whole() -> AsyncIterator[bytes]:
        frames = sealer.body(request.content, last=True)
        yield start + next(frames)
        for frame in frames:
            yield frame

    async def streamed() -> AsyncIterator[bytes]:
        assert isinstance(request.stream, httpx.AsyncByteStream)
        yield start
        async for piece in request.stream:
            yield b"".join(sealer.body(piece, last=False))
        yield b"".join(sealer.body(b"", last=True))

    about, content = {"content-type": MEDIA_TYPE}, streamed
    if isinstance(request.stream, httpx.ByteStream):
        about["content-length"] = str(len(start) + sealed_size(len(request.content)))
        content = whole
    return httpx.Request(
        "POST", outer, headers=about, content=content(), extensions=request.extensions
    )


class _Body(httpx.AsyncByteStream):
    def __init__(self, outer: httpx.Response, secret: bytes) -> None:
        self._outer = outer
        self.pieces = self._open(secret)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self.pieces

    async def aclose(self) -> None:
        await self._outer.aclose()

    async def _open(self, secret: bytes) -> AsyncGenerator[bytes, None]:
        try:
            async for piece in opened(Source(self._outer.aiter_raw()), secret, "response"):
                yield piece
        except Broken as broken:
            await self.aclose()
            raise Unsealed(f"its sealed answer is broken, as {broken}") from None


async def _hearsay(response: httpx.Response) -> str:
    said = f"it answered with status {response.status_code}, unsealed, so perhaps from a proxy"
    with contextlib.suppress(*MALFORMED):
        said += f" ({failure_in(await _small_json(response)).message[:200]!r})"
    return said


async def _small_json(response: httpx.Response) -> Any:
    """None unless the body is JSON, and small."""
    text = b""
    async for chunk in response.aiter_bytes():
        if len(text := text + chunk) > UNSEALED_BYTES:
            return None
    try:
        return values.decode(text)
    except (ValueError, RecursionError):
        return None
