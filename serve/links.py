"""Signing in to the console by a link. A browser keeps links, so one holds codes and no keys.

A code stands for the key that asked for it, once, and only at this gateway.
"""

import secrets
import time
from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import Field

from shoal.errors import ShoalError
from shoal.names import key_hash
from shoal.serve.about import about
from shoal.serve.routing import AccountRoute, Body, GuardedRoute, OpsRoute, Visit, json_response

LINK_SECONDS = 15 * 60
MAX_CODES = 1024


class OpenRoute(GuardedRoute):
    async def guard(self, visit: Visit) -> None:
        """The code in the body is the credential."""


accounts = APIRouter(route_class=AccountRoute)
operators = APIRouter(route_class=OpsRoute)
router = APIRouter(route_class=OpenRoute)


class Code(Body):
    code: Annotated[str, Field(max_length=64)]


@accounts.post("/account/codes", status_code=201)
@operators.post("/ops/codes", status_code=201)
@about("Make a code that signs in to the console once", {"code": str, "seconds": int})
async def make_code(visit: Visit) -> Response:
    codes, code = visit.station.codes, secrets.token_urlsafe(16)
    if len(codes) >= MAX_CODES:
        del codes[next(iter(codes))]
    codes[key_hash(code)] = (time.time() + LINK_SECONDS, visit.key())
    return json_response({"code": code, "seconds": LINK_SECONDS}, 201)


@router.post("/console/key")
@about("Spend a code, for the key that made it", {"key": str}, body=Code, errors="UNAUTHENTICATED")
async def spend_code(visit: Visit) -> Response:
    expires, key = visit.station.codes.pop(key_hash((await visit.parse(Code)).code), (0, None))
    if expires < time.time():
        raise ShoalError(
            "UNAUTHENTICATED",
            "this link has been used, or has expired: `shoal console` prints another",
        )
    return json_response({"key": key})
