"""The sealed channel's end in a gateway. The request inside meets the same routes and gate."""

from collections.abc import AsyncIterator
from functools import cache
from urllib.parse import unquote

import msgspec
from fastapi import APIRouter, Response
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from shoal.errors import ShoalError
from shoal.node import Node
from shoal.serve.about import Media, about
from shoal.serve.attestation import NONCE, attested, nonce_of
from shoal.serve.routing import GuardedRoute, Visit, error_response, json_response
from shoal.trust.forms import GatewayClaim
from shoal.trust.frames import MEDIA_TYPE, Broken, RequestHead, ResponseHead, Sealer, Source, opened
from shoal.trust.keys import NodeKeys
from shoal.trust.sealing import OPENING, SealingKeys

INSIDE = "shoal.sealed"  # in the scope of a request that came sealed
CONNECTION = ("type", "asgi", "http_version", "scheme", "server", "client", "root_path")
HEADERS = [
    (b"content-type", MEDIA_TYPE.encode()),
    (b"cache-control", b"no-store, no-transform"),
    (b"x-accel-buffering", b"no"),
]


class KeylessRoute(GuardedRoute):
    """A key here would be shown to the very proxy that it is to be kept from."""

    async def guard(self, visit: Visit) -> None:
        if INSIDE in visit.scope:
            raise ShoalError("BAD_REQUEST", "a sealed request can't hold another")


router = APIRouter(route_class=KeylessRoute)


@cache
def _keys(node: Node) -> tuple[NodeKeys, SealingKeys]:
    return NodeKeys(node.identity()), SealingKeys()


@router.get("/sealed")
@about("Get the key to seal a request with", attested(GatewayClaim), query=NONCE)
async def sealing_key(visit: Visit) -> Response:
    node = visit.station.node
    signing, sealing = _keys(node)
    claim = GatewayClaim(node.name, "software", nonce_of(visit), sealing.current())
    return json_response(signing.attest(claim))


@router.post("/sealed")
@about("Send a sealed request", Media(MEDIA_TYPE), body=Media(MEDIA_TYPE))
async def exchange(visit: Visit) -> Response:
    _, sealing = _keys(visit.station.node)
    source = Source(visit.stream())
    try:
        secret = sealing.accept(await source.take(OPENING.size))
        pieces = opened(source, secret, "request")
        head = msgspec.json.decode(await anext(pieces), type=RequestHead)
        return _Exchange(_scope(head), pieces, Sealer(secret, "response"))
    except (Broken, ValueError) as error:
        raise _refusal(error) from None


def _refusal(error: Exception) -> ShoalError:
    return ShoalError("BAD_REQUEST", f"the sealed request was refused, as {error}")


def _scope(head: RequestHead) -> Scope:
    path, _, query = head.target.partition("?")
    headers = [
        (name.lower().encode("ascii"), text.encode("latin-1")) for name, text in head.headers
    ]
    if not all(text.isdigit() and len(text) < 20 for n, text in headers if n == b"content-length"):
        raise ValueError("its Content-Length is not a number")
    return {
        INSIDE: True,
        "method": head.method,
        "path": unquote(path),
        "raw_path": path.encode("ascii"),
        "query_string": query.encode("ascii"),
        "headers": headers,
    }


class _Exchange(Response):
    """Serves the inner request, holding one frame at a time in each direction."""

    def __init__(self, inner: Scope, pieces: AsyncIterator[bytes], sealer: Sealer) -> None:
        self._inner, self._pieces, self._sealer = inner, pieces, sealer
        self.status_code = 200
        self._read = self._answered = False
        self._broken: Broken | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        inner = {name: scope[name] for name in CONNECTION if name in scope} | dict(self._inner)
        await scope["app"](inner, self._receive_opened, self._send_sealed)
        if self._broken and not self._answered:
            await error_response(_refusal(self._broken))(scope, receive, send)

    async def _receive_opened(self) -> Message:
        if self._read:
            return await self._receive()  # all that is left to hear is a disconnect
        if not self._broken:
            try:
                piece = await anext(self._pieces, None)
                self._read = piece is None
                return {"type": "http.request", "body": piece or b"", "more_body": not self._read}
            except Broken as broken:
                self._broken = broken
            except ClientDisconnect:
                self._broken = Broken("it was cut off")
        return {"type": "http.disconnect"}

    async def _send_sealed(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._answered = True
            listed = message.get("headers", ())
            headers = [(name.decode("ascii"), text.decode("latin-1")) for name, text in listed]
            await self._send({"type": "http.response.start", "status": 200, "headers": HEADERS})
            await self._write(self._sealer.head(ResponseHead(message["status"], headers)))
            return
        body = b"" if self._inner["method"] == "HEAD" else message.get("body", b"")
        last = not message.get("more_body")
        for frame in self._sealer.body(body, last=last):
            await self._write(frame)
        if last:
            await self._send({"type": "http.response.body"})

    async def _write(self, data: bytes) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": True})
