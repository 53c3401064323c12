"""A cluster's nodes, and one attempt at a request to the one in use."""

import asyncio
import contextlib
import re
import ssl
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import httpx

from shoal import tokens, values
from shoal.client.addresses import Addresses
from shoal.client.credentials import Credentials
from shoal.client.wire import Unsealed, failure_in
from shoal.errors import Failure, ShoalError
from shoal.trust.tls import is_loopback, trusting

if TYPE_CHECKING:
    from shoal.client.sealed import Channel

REQUESTS_AT_ONCE = 32
CONNECT_S = 3
# A node sends a comment at least every ten seconds.
STREAM_SILENCE_S = 12
LEARN_S = 1
LEARN_AGAIN_S = 10


@dataclass(slots=True)
class Request:
    verb: str
    path: str
    body: bytes | None = None
    headers: dict[str, str] = field(default_factory=dict)
    stream: bool = False  # its answer is the open response, and not the JSON in it
    extra_s: float = 0  # how much longer than a call it may take
    upload: Callable[[], AsyncIterator[bytes]] | None = None  # gives a body too large to hold


@dataclass(slots=True)
class Miss(Exception):
    """An attempt that failed."""

    failure: Failure
    connected: bool = True
    retry_after_s: float = 0
    stranger: bool = False  # what answered is no node, but may have taken the address of one


@dataclass(frozen=True)
class Security:
    sealed_for: bytes | None = None  # the root key, if requests are to be sealed
    tls: ssl.SSLContext | None = None


class Nodes:
    def __init__(
        self, credentials: Credentials, addresses: Addresses, attempt_s: float, security: Security
    ) -> None:
        self.addresses = addresses
        self._credentials, self._attempt_s = credentials, attempt_s
        self._learning = asyncio.Lock()
        self._slots = asyncio.Semaphore(REQUESTS_AT_ONCE)
        self._pools: list[httpx.AsyncClient] = []
        self._idle: list[httpx.AsyncClient] = []
        self.closed = False
        # Loading the authorities is slow. A context without them trusts nobody.
        secure = any(httpx.URL(url).scheme == "https" for url in addresses.urls)
        self._tls = security.tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if secure and not security.tls:
            self._tls = trusting(httpx.create_ssl_context(), credentials.certificate)
        self._channel: Channel | None = None
        if security.sealed_for:
            from shoal.client import sealed  # its ciphers are slow to load

            self._channel = sealed.Channel(security.sealed_for)

    async def close(self) -> None:
        self.closed = True
        for pool in self._pools:
            await pool.aclose()

    async def attempt(self, request: Request) -> Any:
        """The answer of the node in use. If that node can't serve, the next one takes its place."""
        if self.addresses.are_old:
            await self._learn(request)
        async with self._slots:
            url = self.addresses.current
            try:
                return await self._ask(url, request, self._attempt_s + request.extra_s)
            except Miss as miss:
                if miss.stranger or miss.failure.error().status in (429, 500, 503):
                    self.addresses.leave(url)
                raise

    async def _learn(self, first: Request) -> None:
        # A token opens only routes of its own app.
        is_token = str(self._credentials.key).startswith(tokens.PREFIX)
        app = re.match("/apps/[^/?]+", first.path) if is_token else None
        listing = Request("GET", f"{app[0] if app else ''}/nodes")
        async with self._learning:
            if not (addresses := self.addresses).are_old:
                return
            try:
                answer = await self._ask(addresses.current, listing, LEARN_S)
            except Miss as miss:
                alone = len(addresses.urls) == 1  # then it asks as soon as that node is up
                addresses.ask_in(0 if alone and not miss.connected else LEARN_AGAIN_S)
            else:
                addresses.learn(answer.get("nodes", []))

    async def _ask(self, url: str, request: Request, wait_s: float) -> Any:
        if self.closed:
            raise Miss(Failure("UNAVAILABLE", "the client was closed"), connected=False)
        # A pool polls all its connections for each request, so requests don't share one.
        pool = self._idle.pop() if self._idle else self._new_pool()
        try:
            return await self._exchange(pool, url, request, wait_s)
        finally:
            self._idle.append(pool)

    def _new_pool(self) -> httpx.AsyncClient:
        pool = httpx.AsyncClient(
            verify=self._tls,
            trust_env=not is_loopback(httpx.URL(self._credentials.url).host),
            limits=httpx.Limits(max_connections=None, keepalive_expiry=4),
        )
        self._pools.append(pool)
        return pool

    async def _exchange(
        self, pool: httpx.AsyncClient, url: str, request: Request, wait_s: float
    ) -> Any:
        read_s = max(wait_s, STREAM_SILENCE_S) if request.stream else wait_s
        built = pool.build_request(
            request.verb,
            url + request.path,
            content=request.upload() if request.upload else request.body,
            headers=self._headers(request),
            timeout=httpx.Timeout(read_s, connect=min(CONNECT_S, wait_s / 2)),
        )
        try:
            async with asyncio.timeout(wait_s if request.stream else None):
                if self._channel:
                    response = await self._channel.send(pool, url, built, stream=request.stream)
                else:
                    response = await pool.send(built, stream=request.stream)
                if request.stream and response.is_success:
                    return response
                await response.aread()
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            problem = f"can't connect to {url} ({str(error) or 'timed out'})"
            if "CERTIFICATE_VERIFY_FAILED" in problem:
                advice = "if its authority is a private one, set SHOAL_CA_FILE"
                raise Miss(Failure("UNTRUSTED", f"{problem}: {advice}"), stranger=True) from None
            raise Miss(Failure("UNAVAILABLE", problem), connected=False) from None
        except ShoalError as error:  # the node's sealing key is not attested
            raise Miss(Failure(error.code, f"{url}: {error.message}")) from None
        except Unsealed as error:
            raise Miss(Failure("TIMEOUT", f"{url}: {error}")) from None
        except (httpx.TimeoutException, TimeoutError):
            raise Miss(Failure("TIMEOUT", f"{url} gave no answer in {wait_s:g} s")) from None
        except httpx.RequestError:
            raise Miss(Failure("TIMEOUT", f"the connection to {url} broke")) from None
        return _answer(url, response)

    def _headers(self, request: Request) -> dict[str, str]:
        headers = {"content-type": "application/json"} if request.body else {}
        if request.path.startswith("/ops/"):
            key, missing = self._credentials.ops_key, "this needs the ops key: set SHOAL_OPS_KEY"
        else:
            key, missing = self._credentials.key, "this needs an account's key: set SHOAL_KEY"
        if key:
            headers["authorization"] = f"Bearer {key}"
        elif request.path != "/healthz":
            raise ShoalError("UNAUTHENTICATED", missing)
        return headers | request.headers


def _answer(url: str, response: httpx.Response) -> Any:
    if response.status_code == 204:
        return None
    # What isn't shoal's JSON comes from a proxy, which may have passed the request on.
    code = "OVERLOADED" if response.status_code == 429 else "BAD_REQUEST"
    failure = Failure(
        "INTERNAL" if response.is_server_error else code,
        f"{url} answered with status {response.status_code}, but not as a shoal node does",
    )
    stranger = failure.code == "BAD_REQUEST"
    with contextlib.suppress(ValueError, LookupError, TypeError):
        answer = values.decode(response.content)
        if response.is_success and isinstance(answer, dict):
            return answer
        failure, stranger = failure_in(answer), False
    retry_after = response.headers.get("retry-after", "")
    wait_s = int(retry_after) if retry_after.isdecimal() else 0
    raise Miss(failure, retry_after_s=wait_s, stranger=stranger)
