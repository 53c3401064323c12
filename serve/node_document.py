"""The node's OpenAPI document, made from the route table and what each handler says `about` it."""

import inspect
import re
from collections.abc import Iterable
from http import HTTPStatus
from importlib import metadata

from fastapi.routing import APIRoute

from shoal.serve import bearers
from shoal.serve.about import ANYTHING, About
from shoal.serve.documents import GATE, KEYS, Document, Json, security
from shoal.serve.routing import AccountRoute, OpsRoute, OwnerRoute

DESCRIPTION = (
    "Every node answers every route. An app's own methods and routes are typed in "
    "`/apps/{app}/openapi.json`. A key is optional only in an app that anyone reaches."
)
WITH_BODY = ("POST", "PUT", "PATCH")


def build(routes: Iterable[APIRoute]) -> Json:
    document = Document()
    for route in routes:
        for verb in sorted(route.methods or ()):
            document.add(verb, route.path_format, _operation(document, route, verb))
    info = {"title": "shoal", "version": metadata.version("shoal"), "description": DESCRIPTION}
    return document.finish(info, "/", KEYS)


def _operation(document: Document, route: APIRoute, verb: str) -> Json:
    about: About = vars(route.endpoint)["about"]
    one_verb = isinstance(about.summary, str)
    body = about.body if one_verb or verb in WITH_BODY else None
    status = HTTPStatus(route.status_code or 200)
    answer: Json = {"description": status.phrase}
    if about.answer is not None and verb != "HEAD":
        answer["content"] = document.content(about.answer)
    others = document.errors(_codes(route, about, body))
    if about.otherwise:
        others = {
            "default": {"description": about.otherwise, "content": document.content(ANYTHING)}
        }
    return {
        "operationId": verb.lower() + re.sub(r"[/.]", "-", re.sub("[{}]", "", route.path_format)),
        "summary": about.summary if isinstance(about.summary, str) else about.summary[verb],
        "description": inspect.getdoc(route.endpoint),
        "security": _security(route, about, verb),
        "parameters": [
            *document.parameters("path", dict.fromkeys(route.param_convertors, str)),
            *document.parameters("query", about.query),
            *document.parameters("header", about.headers),
        ],
        "requestBody": body and {"required": not about.optional, "content": document.content(body)},
        "responses": {str(status.value): answer, **others},
    }


def _codes(route: APIRoute, about: About, body: object) -> str:
    follow = {
        GATE: isinstance(route, AccountRoute | OpsRoute),
        "BAD_REQUEST TOO_LARGE": body,
        "BAD_REQUEST": about.query,
        "APP_NOT_FOUND": "app" in route.param_convertors,
        "NOT_FOUND": route.param_convertors,
    }
    return " ".join([*(codes for codes, applies in follow.items() if applies), about.errors])


def _security(route: APIRoute, about: About, verb: str) -> object:
    if not isinstance(route, AccountRoute):
        return security(["opsKey"] if isinstance(route, OpsRoute) else [], anonymous=False)
    keys = ["apiKey", "token"] if bearers.opens(verb, route.path) else ["apiKey"]
    keyed = about.keyed or isinstance(route, OwnerRoute) or "app" not in route.param_convertors
    return security(keys, anonymous=not keyed)
