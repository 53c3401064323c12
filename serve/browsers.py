"""What a page needs beside the routes that every client uses."""

from functools import cache
from importlib import resources

from fastapi import APIRouter, Request, Response

from shoal.serve import account
from shoal.serve.about import Media, about
from shoal.serve.routing import LenientRoute

TYPES = {"/shoal.js": "text/javascript", "/shoal.d.ts": "text/plain"}
# A browser fetches a module from another origin only if that allows it, and these hold no secret.
HEADERS = {"access-control-allow-origin": "*", "cache-control": "max-age=300"}

router = APIRouter()


@router.get("/shoal.js")
@router.get("/shoal.d.ts")
@about("The client for browsers, or its types", Media("text/*"))
async def client(request: Request) -> Response:
    path = request.scope["path"]
    return Response(_read(path), headers=HEADERS, media_type=TYPES[path])


# A token opens no route outside its app, and its holder must fail over too.
router.add_api_route("/apps/{app}/nodes", account.nodes, route_class_override=LenientRoute)


@cache
def _read(path: str) -> bytes:
    return resources.files("shoal").joinpath(f"client{path}").read_bytes()
