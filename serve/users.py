"""Issuing tokens, and revoking a subject's."""

import re
import time
from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import Field

from shoal.errors import ShoalError
from shoal.sdk.credentials import MAX_TOKEN_SECONDS, SUBJECT, SUBJECT_RULE
from shoal.serve.about import about
from shoal.serve.gate import no_key
from shoal.serve.routing import AccountRoute, Body, OwnerRoute, Visit, json_response, not_a_manager
from shoal.tokens import Token

router = APIRouter(route_class=AccountRoute)
owners = APIRouter(route_class=OwnerRoute)


class Wanted(Body):
    subject: str | None = None
    ttl: Annotated[float, Field(gt=0, le=MAX_TOKEN_SECONDS)]


@router.post("/apps/{app}/tokens")
@about("Make a token for this app", {"token": str, "expires": float}, body=Wanted, keyed=True)
async def issue(visit: Visit) -> Response:
    if (credential := visit.question[0]) is None:
        raise no_key()
    wanted, app = await visit.parse(Wanted), visit.deployment.id
    if wanted.subject is not None:
        if visit.token or not visit.grant.manages:
            raise not_a_manager("a token for a subject")
        subject, revoked = _subject(wanted.subject), visit.line.revoked
        await revoked.confirm()
        token = Token.of_user(app, subject, revoked.stamp(subject), time.time(), wanted.ttl)
    elif isinstance(credential, Token):
        token = credential.link(time.time(), wanted.ttl)
    else:
        token = Token.of_account(app, credential, time.time(), wanted.ttl)
    signed = token.signed(visit.station.app_secret(app))
    response = json_response({"token": signed, "expires": token.expires})
    response.headers["cache-control"] = "no-store"
    return response


@owners.delete("/apps/{app}/tokens/{subject:path}", status_code=204)
@about("Revoke a subject's tokens")
async def revoke(visit: Visit) -> Response:
    subject = _subject(visit.path_params["subject"])
    await visit.line.group.run("call", "__revoke", {"subject": subject})
    await visit.line.revoked.confirm()
    return Response(status_code=204)


def _subject(text: str) -> str:
    if not re.match(SUBJECT, text):
        raise ShoalError("BAD_REQUEST", SUBJECT_RULE)
    return text
