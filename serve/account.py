"""What any account may ask about itself and the cluster."""

from fastapi import APIRouter, Response

from shoal.serve.routing import AccountRoute, Visit, json_response

router = APIRouter(route_class=AccountRoute)


@router.get("/account")
async def account(visit: Visit) -> Response:
    return json_response({"account": visit.grant.account})


@router.get("/nodes")
async def nodes(visit: Visit) -> Response:
    return json_response({"nodes": [node.url for node in visit.station.nodes]})
