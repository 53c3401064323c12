"""The routes that an app declares for itself."""

import contextlib
import hashlib
from collections.abc import Iterator
from typing import Any, Literal, get_args
from urllib.parse import unquote

from fastapi import APIRouter, Response

from shoal import values
from shoal.abi import Abi, Route, Schema, Verb
from shoal.chains import Chain
from shoal.directory.access import INVITED
from shoal.errors import ShoalError
from shoal.jobs import Call, Job, read_answer, timeout
from shoal.names import KEY_PREFIX
from shoal.sdk.web import Request
from shoal.serve import calls, web
from shoal.serve.about import ANYTHING, IDEMPOTENT, about
from shoal.serve.gate import no_key
from shoal.serve.routing import AccountRoute, Visit, error_response, shaped

Fitting = dict[str, tuple[Route, dict[str, str]]]  # by verb, each with its path's parameters


class OwnRoute(AccountRoute):
    """A route that says `access="anyone"` also lets in, as anonymous, those whom the gate refuses.

    They get the gate's refusal on every other path, so they can't tell that the app exists.
    """

    async def guard(self, visit: Visit) -> None:
        # A webhook may have an Authorization header of its own.
        keyed = visit.linked or KEY_PREFIX in visit.headers.get("authorization", "")
        if not keyed and await _invited(visit):
            return
        try:
            await super().guard(visit)
        except ShoalError as error:
            if not (error.code == "APP_NOT_FOUND" and await _invited(visit)):
                raise


router = APIRouter(route_class=OwnRoute)


@router.api_route("/apps/{app}/routes", methods=list(get_args(Verb)))
@router.api_route("/apps/{app}/routes/{rest:path}", methods=list(get_args(Verb)))
@about(
    dict.fromkeys(get_args(Verb), "A route of the app's own"),
    ANYTHING,
    body=ANYTHING,
    optional=True,
    headers=IDEMPOTENT,
    otherwise="An error, or any other response that the app chooses",
)
async def serve(visit: Visit) -> Response:
    abi = await visit.abi()
    fitting = _fitting(visit, abi)
    if visit.method not in fitting:
        code = "METHOD_NOT_ALLOWED" if fitting else "NOT_FOUND"
        response = error_response(ShoalError(code, f"the app has no route {visit.method} here"))
        response.headers.update({"allow": ", ".join(sorted(fitting))} if fitting else {})
        return response
    route, from_path = fitting[visit.method]
    if visit.question[0] == INVITED and route.access != "anyone":  # an upgrade has just closed it
        raise no_key()
    job = await _job(visit, abi, route, from_path)
    try:
        result = read_answer(await calls.send(visit, job)).result
    except ShoalError as error:
        return web.confined(error_response(error, error.details.get("status")))
    try:
        return web.confined(await web.response(visit, bytes(result)))
    except ShoalError as error:
        if job.writes and error.code != "NOT_FOUND":  # or it would be said not to have run
            raise timeout("the response's blob could not be read") from None
        raise


async def _invited(visit: Visit) -> bool:
    visit.question = (INVITED, visit.app_name)
    try:
        await visit.admit(lenient=False)
    except ShoalError as error:
        if error.code == "APP_NOT_FOUND":
            return False
        raise  # the directory's trouble, which is the same for every name
    try:
        found = _fitting(visit, await visit.abi()).get(visit.method)
    except ShoalError:
        if visit.deployment.has_open_routes:
            raise ShoalError("UNAVAILABLE", "the app can't be reached now: try again") from None
        return False  # an error would show that there is such an app
    visit.for_pages = bool(found and found[0].access == "anyone")
    return visit.for_pages


async def _job(visit: Visit, abi: Abi, route: Route, from_path: dict[str, str]) -> Job:
    settings = visit.settings
    body = await visit.read(settings.max_args_bytes if route.raw else calls.room_for_args(settings))
    schema = next(method.args for method in abi.methods if method.name == route.method)
    args = _arguments(visit, b"" if route.raw else body, schema.get("properties", {}), from_path)
    key = visit.headers.get("idempotency-key")
    if key and route.raw and not visit.grant.account and not calls.UUID.fullmatch(key):
        key = None  # a webhook's sender follows its own rules, so this one is left to the app
    given = shaped(calls.Keyed, {"method": route.method, "args": args, "idempotencyKey": key})
    call = calls.make_call(given, key, settings, hashed=False)
    if key:
        # A route's answer has a form of its own, so it must never be repeated to an intent.
        raw_body = body if route.raw else b""
        call.digest = hashlib.sha256(call.digest.encode() + raw_body).hexdigest()
    return job_for(route, call, web.request(visit, "/" + "/".join(_segments(visit)), body))


def job_for(route: Route, call: Call, request: Request) -> Job:
    kind: Literal["strong", "call"] = "strong" if route.readonly else "call"
    return Job(kind, [call], Chain(readonly=route.readonly), "route", request=request)


def _segments(visit: Visit) -> list[str]:
    segments: list[str] = visit.scope["raw_path"].decode().split("/")[4:]
    return segments


def _fitting(visit: Visit, abi: Abi) -> Fitting:
    # Split before unquoting, so that a parameter can hold a slash.
    fitting = dict(_matches(abi, [unquote(part) for part in _segments(visit)]))
    if visit.method == "HEAD" and "GET" in fitting:
        fitting.setdefault("HEAD", fitting["GET"])
    return fitting


def _matches(abi: Abi, segments: list[str]) -> Iterator[tuple[str, tuple[Route, dict[str, str]]]]:
    """Each route that fits a path, by verb, with its parameters. The most literal come last."""
    segments = segments[:-1] if segments[-1:] == [""] else segments
    patterns = [(list(filter(None, route.path.split("/"))), route) for route in abi.routes]
    for parts, route in sorted(patterns, key=lambda p: [not part.startswith("{") for part in p[0]]):
        pairs = list(zip(parts, segments, strict=False))
        if len(parts) == len(segments) and all(s and (p == s or p[0] == "{") for p, s in pairs):
            yield route.verb, (route, {p[1:-1]: s for p, s in pairs if p[0] == "{"})


def _arguments(
    visit: Visit, body: bytes, parameters: dict[str, Schema], from_path: dict[str, str]
) -> dict[str, Any]:
    nesting = visit.settings.max_nesting
    args = calls.parse_args(body, visit.settings)
    query = visit.query_params
    given = [(name, query.getlist(name)) for name in query]
    for name, texts in given + [(name, [text]) for name, text in from_path.items()]:
        value = _from_texts(name, texts, parameters.get(name, {}), nesting)
        if args.setdefault(name, value) != value:
            raise ShoalError("BAD_REQUEST", f"{name} is given twice, with different values")
    return args


def _from_texts(name: str, texts: list[str], schema: Schema, nesting: int) -> Any:
    """A parameter's value. A list is given by repeating the name."""
    for option in [schema, *schema.get("anyOf", ())]:
        if option.get("type") == "array":
            return [_from_texts(name, [text], option.get("items", {}), nesting) for text in texts]
    if len(texts) > 1:
        raise ShoalError("BAD_REQUEST", f"{name} is given twice")
    if schema.keys() - {"default", "description"} and not values.takes_text(schema, texts[0]):
        # If it is no JSON, the check of the arguments says what is wanted.
        with contextlib.suppress(ShoalError):
            return values.parse(
                texts[0].encode(), name=name, code="INVALID_ARGS", max_nesting=nesting
            )
    return texts[0]
