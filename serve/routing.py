"""Routes that check a key before they do anything else, and turn errors into responses.

FastAPI's dependency solver costs more than an app's method does. So a handler takes one `Visit`,
and its router's route class says which key it needs.
"""

import hmac
import logging
import time
from math import inf
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from fastapi import Request, Response
from fastapi.routing import APIRoute
from msgspec.structs import replace
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from shoal import tokens, values
from shoal.abi import Abi
from shoal.directory.tables import Deployment, Grant
from shoal.errors import ShoalError
from shoal.names import key_hash
from shoal.serve import bearers, meters
from shoal.serve.gate import Question, check_unexpired, no_key
from shoal.tokens import Token

if TYPE_CHECKING:
    from shoal.serve.station import Line, Station

# Room in a body for the fields around its largest one.
ENVELOPE_BYTES = 16 * 1024
# A request is given up this early, so that the error too arrives within the bound.
MARGIN_S = 0.2

logger = logging.getLogger(__name__)


class Body(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", alias_generator=to_camel)


B = TypeVar("B", bound=Body)


class Visit(Request):
    """A request, with what the gate has learnt about it."""

    question: Question
    grant: Grant
    token: Token | None = None
    for_pages = False  # whether a page that an app serves may read the response
    # Of the ABI from which its answer is being made, until the app has confirmed that.
    version: int | None = None
    _whole: bytes | None = None  # the body

    def __init__(self, scope: Scope, receive: Receive) -> None:
        super().__init__(scope, receive)
        self.station: Station = scope["app"].state.station
        self.settings = self.station.settings
        self._raw_headers: dict[bytes, bytes] = dict(scope["headers"])
        self.linked = bearers.take_from_query(scope) if scope["query_string"] else None
        self.began = time.monotonic()
        self.deadline = self.began + self.settings.request_seconds - MARGIN_S

    @property
    def deployment(self) -> Deployment:
        assert self.grant.app
        return self.grant.app

    @property
    def line(self) -> "Line":
        return self.station.line(self.deployment)

    async def abi(self) -> Abi:
        self._code = code = await self.line.code.follow()
        self.version = code.version
        return code.abi

    async def was_outdated(self) -> bool:
        """Whether it used an ABI that an upgrade has replaced. If so, nothing has run."""
        used, self.version = self.version, None
        if used == self._code.version and self.station.gate.in_touch:
            await self._code.check(self.station.directory)
        return used != self._code.version

    @property
    def account(self) -> str:
        """For what an anonymous caller can't do, even in an app that anyone reaches."""
        if self.grant.account is None:
            raise no_key()
        return self.grant.account

    async def directory(self, kind: Literal["call", "strong"], method: str, /, **args: Any) -> Any:
        """Run a method of the directory on behalf of the account."""
        if self.token and self.token.subject:
            raise ShoalError("FORBIDDEN", "this takes an account, which an app's user doesn't have")
        return await self.station.directory.run(kind, method, caller=self.account, **args)

    @property
    def app_name(self) -> str | None:
        app: str | None = self.path_params.get("app")
        return app and (app.removeprefix("default.") or app)

    @property
    def from_page(self) -> bool:
        return self._raw_headers.get(b"origin") == b"null"

    def key(self) -> str | None:
        """What the Authorization header holds: an API key, or a token."""
        if (header := self._raw_headers.get(b"authorization")) is None:
            return None
        scheme, _, key = header.decode("latin-1").partition(" ")
        if scheme.lower() != "bearer" or not key.strip():
            raise no_key()
        return key.strip()

    def credential(self) -> str | Token | None:
        """A key's hash, or a token whose signature holds."""
        key = self.key()
        if self.linked and not key:
            return self._linked_token(self.linked)
        return self._token(key) if key and key.startswith(tokens.PREFIX) else key and key_hash(key)

    def _token(self, text: str) -> Token:
        self.for_pages = True
        self.token = Token.read(text, self.station.app_secret)
        return self.token

    def _linked_token(self, text: str) -> Token:
        token = self._token(text) if text.startswith(tokens.PREFIX) else None
        if not (token and token.fits_link and self.method in ("GET", "HEAD")):
            raise ShoalError(
                "UNAUTHENTICATED",
                f"?token= takes a token of up to {tokens.LINK_SECONDS} s, on a GET or HEAD: "
                "send any other credential as `Authorization: Bearer`",
            )
        check_unexpired(token)
        # What it has begun may go on.
        return replace(token, expires=token.behind or inf)

    async def admit(self, *, lenient: bool) -> None:
        self.grant = await self.station.gate.grant(self.question, self.deadline, lenient=lenient)

    async def admit_again(self) -> None:
        """Before each step of a transfer, which may outlast its key. The step gets its own time."""
        self.deadline = time.monotonic() + self.settings.request_seconds
        await self.admit(lenient=False)

    async def read(self, limit: int) -> bytes:
        """The body, which is refused as soon as it is known to be over `limit`."""
        if self._whole is not None and len(self._whole) <= limit:
            return self._whole
        parts, size = [], int(self._raw_headers.get(b"content-length", 0))
        received = len(self._whole or b"")
        while max(size, received) <= limit:
            message = await self.receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            parts.append(message.get("body", b""))
            received += len(parts[-1])
            if not message.get("more_body") and received <= limit:
                self._whole = b"".join(parts)
                return self._whole
        raise ShoalError("TOO_LARGE", f"this request's body may take {limit:,} bytes at most")

    async def parse(
        self, model: type[B], limit: int = 0, *, code: str = "BAD_REQUEST", optional: bool = False
    ) -> B:
        """The body as I-JSON of a given shape. Its largest field takes at most `limit` bytes."""
        text = await self.read(limit + ENVELOPE_BYTES) or (b"{}" if optional else b"")
        nesting = self.settings.max_nesting + 1
        return shaped(model, values.parse(text, name="body", code=code, max_nesting=nesting))


def shaped(model: type[B], value: Any) -> B:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        field = ".".join(map(str, first["loc"])) or "the body"
        problem = {
            "extra_forbidden": "there is no such field",
            "model_type": "it must be an object",
        }
        raise ShoalError(
            "BAD_REQUEST", f"{field}: {problem.get(first['type'], first['msg'])}"
        ) from None


class JsonText(Response):
    """A response whose body is JSON already."""

    def __init__(self, body: bytes, status: int = 200) -> None:
        self.body, self.status_code, self.background = body, status, None
        length = (b"content-length", b"%d" % len(body))
        self.raw_headers = [length, (b"content-type", b"application/json")]


def json_response(value: Any, status: int = 200) -> Response:
    return JsonText(values.encode(value), status)


def error_response(error: ShoalError, status: int | None = None) -> Response:
    response = json_response({"error": error.failure.as_json()}, status or error.status)
    if response.status_code == 429:
        response.headers["retry-after"] = "1"
    elif response.status_code == 401:
        response.headers["www-authenticate"] = "Bearer"
    return response


class GuardedRoute(APIRoute):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.app = self._serve

    async def guard(self, visit: Visit) -> None:
        raise NotImplementedError

    async def _respond(self, visit: Visit) -> Response:
        try:
            await self.guard(visit)
            response: Response = await self.endpoint(visit)
        except ShoalError as error:
            return error_response(error)
        return response

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        visit = Visit(scope, receive)
        try:
            response = await self._respond(visit)
            while visit.version is not None and await visit.was_outdated():
                response = await self._respond(visit)
        except ClientDisconnect:
            return
        except Exception:
            logger.exception("%s failed", self.path)
            response = error_response(ShoalError("INTERNAL", "the gateway failed: see its log"))
        seconds = time.monotonic() - visit.began
        meters.requests(scope["method"], self.path, response.status_code).observe(seconds)
        if visit.for_pages and visit.from_page:
            send = bearers.readable_by_pages(send)
        await response(scope, receive, send)


class OpsRoute(GuardedRoute):
    async def guard(self, visit: Visit) -> None:
        if not hmac.compare_digest(key_hash(visit.key() or ""), visit.station.ops_key_hash):
            raise ShoalError("UNAUTHENTICATED", "the Ops API takes the ops key only")


class AccountRoute(GuardedRoute):
    """If the path names an app, the caller must reach it. If not, any account's key will do."""

    lenient = False

    async def guard(self, visit: Visit) -> None:
        visit.question = (visit.credential(), visit.app_name)
        if not any(visit.question):
            raise no_key()
        await visit.admit(lenient=self.lenient)
        if visit.token and not bearers.opens(visit.method, self.path):
            raise ShoalError("FORBIDDEN", "a token doesn't open this route: it takes an API key")


class LenientRoute(AccountRoute):
    """It also serves while the directory has no majority. All but stale reads must admit again."""

    lenient = True


class OwnerRoute(AccountRoute):
    async def guard(self, visit: Visit) -> None:
        await super().guard(visit)
        if visit.account and not visit.grant.manages:
            raise not_a_manager("this")


def not_a_manager(what: str) -> ShoalError:
    who = "the app's owner, and its organization's owners and admins"
    return ShoalError("FORBIDDEN", f"{what} is for {who}")
