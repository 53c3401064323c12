"""The routes that an app declares for itself."""

import contextlib
from collections.abc import Iterator
from typing import Any, get_args
from urllib.parse import unquote

from fastapi import APIRouter, Response

from shoal import values
from shoal.abi import Abi, Route, Schema, Verb
from shoal.chains import Chain
from shoal.errors import ShoalError
from shoal.jobs import Job, read_answer
from shoal.serve import calls
from shoal.serve.routing import AccountRoute, JsonText, Visit, error_response, shaped

router = APIRouter(route_class=AccountRoute)


@router.api_route("/apps/{app}/routes", methods=list(get_args(Verb)))
@router.api_route("/apps/{app}/routes/{rest:path}", methods=list(get_args(Verb)))
async def serve(visit: Visit) -> Response:
    abi = await visit.abi()
    # Split before unquoting, so that a parameter can hold a slash.
    segments = [unquote(part) for part in visit.scope["raw_path"].decode().split("/")[4:]]
    fitting = dict(_matches(abi, segments))
    verb = visit.method if visit.method in fitting or visit.method != "HEAD" else "GET"
    if verb not in fitting:
        code = "METHOD_NOT_ALLOWED" if fitting else "NOT_FOUND"
        response = error_response(ShoalError(code, f"the app has no route {visit.method} here"))
        response.headers.update({"allow": ", ".join(sorted(fitting))} if fitting else {})
        return response
    route, from_path = fitting[verb]
    schema = next(method.args for method in abi.methods if method.name == route.method)
    args = await _arguments(visit, schema.get("properties", {}), from_path)
    key = visit.headers.get("idempotency-key")
    given = shaped(calls.Keyed, {"method": route.method, "args": args, "idempotencyKey": key})
    call = calls.make_call(given, key, visit.settings, hashed=False)
    job = Job(
        "strong" if route.readonly else "call", [call], Chain(readonly=route.readonly), "route"
    )
    try:
        result = read_answer(await calls.send(visit, job)).result
    except ShoalError as error:
        response = error_response(error)
        response.status_code = error.details.get("status", error.status)
        return response
    return JsonText(bytes(result))


def _matches(abi: Abi, segments: list[str]) -> Iterator[tuple[str, tuple[Route, dict[str, str]]]]:
    """Each route that fits a path, by verb, with its parameters. The most literal come last."""
    segments = segments[:-1] if segments[-1:] == [""] else segments
    patterns = [(list(filter(None, route.path.split("/"))), route) for route in abi.routes]
    for parts, route in sorted(patterns, key=lambda p: [not part.startswith("{") for part in p[0]]):
        pairs = list(zip(parts, segments, strict=False))
        if len(parts) == len(segments) and all(s and (p == s or p[0] == "{") for p, s in pairs):
            yield route.verb, (route, {p[1:-1]: s for p, s in pairs if p[0] == "{"})


async def _arguments(
    visit: Visit, parameters: dict[str, Schema], from_path: dict[str, str]
) -> dict[str, Any]:
    nesting = visit.settings.max_nesting
    text = await visit.read(calls.room_for_args(visit.settings))
    args = values.parse(text or b"{}", name="body", code="INVALID_ARGS", max_nesting=nesting)
    if not isinstance(args, dict):
        raise ShoalError("BAD_REQUEST", "the body must be a JSON object")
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
