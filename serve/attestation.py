"""What an app's replicas say of themselves, under their nodes' keys."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Response

from shoal.errors import ShoalError
from shoal.serve.about import Shape, about
from shoal.serve.routing import AccountRoute, Visit, json_response
from shoal.trust.forms import MAX_NONCE_LENGTH, Certificate, Claim, Form, ReplicaClaim

PATIENCE_S = 3
NONCE = {"nonce?": Annotated[str, msgspec.Meta(max_length=MAX_NONCE_LENGTH)]}

router = APIRouter(route_class=AccountRoute)


def attested(claim: type[Claim]) -> Shape:
    return _signed(claim) | {"certificate": _signed(Certificate)}


def _signed(form: type[Form]) -> dict[str, Shape]:
    return {f.encode_name: f.type for f in msgspec.structs.fields(form)} | {"signature": bytes}


@router.get("/apps/{app}/attestation")
@about(
    "Ask an app's replicas to attest themselves",
    {"replicas": [attested(ReplicaClaim)]},
    query=NONCE,
)
async def attestation(visit: Visit) -> Response:
    signed = await visit.line.group.survey(
        "attest", nonce_of(visit), visit.deployment.first_index, timeout_s=PATIENCE_S
    )
    return json_response({"replicas": [signed[node] for node in sorted(signed)]})


def nonce_of(visit: Visit) -> str:
    if len(nonce := visit.query_params.get("nonce", "")) > MAX_NONCE_LENGTH:
        raise ShoalError("BAD_REQUEST", f"a nonce may have {MAX_NONCE_LENGTH} characters at most")
    return nonce
