"""What an app's replicas say of themselves, under their nodes' keys."""

from fastapi import APIRouter, Response

from shoal.errors import ShoalError
from shoal.serve.routing import AccountRoute, Visit, json_response
from shoal.trust.forms import MAX_NONCE_LENGTH

PATIENCE_S = 3

router = APIRouter(route_class=AccountRoute)


@router.get("/apps/{app}/attestation")
async def attestation(visit: Visit) -> Response:
    signed = await visit.line.group.survey(
        "attest", nonce_of(visit), visit.deployment.first_index, timeout_s=PATIENCE_S
    )
    return json_response({"replicas": [signed[node] for node in sorted(signed)]})


def nonce_of(visit: Visit) -> str:
    if len(nonce := visit.query_params.get("nonce", "")) > MAX_NONCE_LENGTH:
        raise ShoalError("BAD_REQUEST", f"a nonce may have {MAX_NONCE_LENGTH} characters at most")
    return nonce
