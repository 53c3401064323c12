"""Routes that check a key before they do anything else, and turn errors into responses.

FastAPI's dependency solver costs more than an app's method does. So a handler takes one `Visit`,
and its router's route class says which key it needs.
"""

import hmac
import logging
import time
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from shoal import values
from shoal.abi import Abi
from shoal.directory.tables import Deployment, Grant
from shoal.errors import ShoalError
from shoal.names import key_hash
from shoal.serve import meters
from shoal.serve.gate import Question, no_key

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

    def __init__(self, scope: Scope, receive: Receive) -> None:
        super().__init__(scope, receive)
        self.station: Station = scope["app"].state.station
        self.settings = self.station.settings
        self._raw_headers: dict[bytes, bytes] = dict(scope["headers"])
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
        return await self.line.abi(self.deployment.first_index)

    @property
    def account(self) -> str:
        """For what an anonymous caller can't do, even in an app that anyone reaches."""
        if self.grant.account is None:
            raise no_key()
        return self.grant.account

    async def directory(self, kind: Literal["call", "strong"], method: str, /, **args: Any) -> Any:
        """Run a method of the directory on behalf of the account."""
        return await self.station.directory.run(kind, method, caller=self.account, **args)

    def key_hash(self) -> str | None:
        if (header := self._raw_headers.get(b"authorization")) is None:
            return None
        scheme, _, key = header.decode("latin-1").partition(" ")
        if scheme.lower() != "bearer" or not key.strip():
            raise no_key()
        return key_hash(key.strip())

    async def admit(self, *, lenient: bool) -> None:
        self.grant = await self.station.gate.grant(self.question, self.deadline, lenient=lenient)

    async def read(self, limit: int) -> bytes:
        """The body, which is refused as soon as it is known to be over `limit`."""
        parts, size = [], int(self._raw_headers.get(b"content-length", 0))
        received = 0
        while max(size, received) <= limit:
            message = await self.receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            parts.append(message.get("body", b""))
            received += len(parts[-1])
            if not message.get("more_body") and received <= limit:
                return b"".join(parts)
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


def error_response(error: ShoalError) -> Response:
    response = json_response({"error": error.failure.as_json()}, error.status)
    if error.status == 429:
        response.headers["retry-after"] = "1"
    elif error.status == 401:
        response.headers["www-authenticate"] = "Bearer"
    return response


class GuardedRoute(APIRoute):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.app = self._serve

    async def guard(self, visit: Visit) -> None:
        raise NotImplementedError

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        visit = Visit(scope, receive)
        try:
            await self.guard(visit)
            response = await self.endpoint(visit)
        except ShoalError as error:
            response = error_response(error)
        except ClientDisconnect:
            return
        except Exception:
            logger.exception("%s failed", self.path)
            response = error_response(ShoalError("INTERNAL", "the gateway failed: see its log"))
        seconds = time.monotonic() - visit.began
        meters.requests(scope["method"], self.path, response.status_code).observe(seconds)
        await response(scope, receive, send)


class OpsRoute(GuardedRoute):
    async def guard(self, visit: Visit) -> None:
        if not hmac.compare_digest(visit.key_hash() or "", visit.station.ops_key_hash):
            raise ShoalError("UNAUTHENTICATED", "the Ops API takes the ops key only")


class AccountRoute(GuardedRoute):
    """If the path names an app, the caller must reach it. If not, any account's key will do."""

    lenient = False

    async def guard(self, visit: Visit) -> None:
        app = visit.path_params.get("app")
        visit.question = (visit.key_hash(), app and (app.removeprefix("default.") or app))
        if not any(visit.question):
            raise no_key()
        await visit.admit(lenient=self.lenient)


class LenientRoute(AccountRoute):
    """It also serves while the directory has no majority. All but stale reads must admit again."""

    lenient = True


class OwnerRoute(AccountRoute):
    async def guard(self, visit: Visit) -> None:
        await super().guard(visit)
        if visit.account and not visit.grant.manages:
            raise ShoalError(
                "FORBIDDEN", "this is for the app's owner, and its organization's owners and admins"
            )
