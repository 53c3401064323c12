"""The console's files, which lie beside this one. They hold no secret, so they take no key."""

import secrets
from functools import cache
from importlib import resources
from pathlib import PurePath

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.exceptions import HTTPException

from shoal.serve.about import ANYTHING, Media, about

TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
HEADERS = {
    "cache-control": "no-cache",
    "cross-origin-opener-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}
# 'self' would let in the scripts that apps serve on this origin. A module's imports share its
# nonce. With no trusted types, the browser refuses to make markup of any string.
POLICY = (
    "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)

router = APIRouter()


@router.get("/console")
@about("The console", Media("text/html"))
async def page() -> Response:
    nonce = secrets.token_hex(16)
    headers = HEADERS | {"content-security-policy": POLICY.format(nonce=nonce)}
    return HTMLResponse(_files()["index.html"].format(nonce=nonce), headers=headers)


@router.get("/", status_code=307)
@router.get("/console/", status_code=307)
@about("Leads to the console")
async def lead_there(request: Request) -> Response:
    return RedirectResponse("console" if request.url.path == "/" else "../console")


@router.get("/console/{name}")
@about("A file of the console's", ANYTHING)
async def file(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in _files() or not (type := TYPES.get(PurePath(name).suffix)):
        raise HTTPException(404)
    return Response(_files()[name], headers=HEADERS, media_type=type)


@cache
def _files() -> dict[str, str]:
    found = resources.files(__name__).iterdir()
    return {f.name: f.read_text("utf-8") for f in found if f.name.endswith((".html", *TYPES))}
