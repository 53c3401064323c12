"""Organizations and their members."""

from fastapi import APIRouter, Response

from shoal.directory.tables import Role
from shoal.names import account_name
from shoal.serve.about import about
from shoal.serve.routing import AccountRoute, Body, Visit, json_response

ORGANIZATION = {"name": str, "members": dict[str, Role]}

router = APIRouter(route_class=AccountRoute)


class Named(Body):
    name: str


class Standing(Body):
    role: Role = "member"


@router.post("/organizations", status_code=201)
@about("Found an organization", ORGANIZATION, body=Named, errors="EXISTS")
async def create(visit: Visit) -> Response:
    name = account_name((await visit.parse(Named)).name, "an organization")
    await visit.directory("call", "create_organization", name=name)
    return json_response({"name": name, "members": {visit.account: "owner"}}, 201)


@router.get("/organizations")
@about("List the account's organizations", {"organizations": [{"name": str, "role": Role}]})
async def list_own(visit: Visit) -> Response:
    roles = await visit.directory("strong", "own_organizations")
    return json_response({"organizations": [{"name": n, "role": r} for n, r in roles.items()]})


@router.get("/organizations/{name}")
@about("List an organization's members", ORGANIZATION)
async def describe(visit: Visit) -> Response:
    name = _name(visit)
    members = await visit.directory("strong", "organization_members", name=name)
    return json_response({"name": name, "members": members})


@router.put("/organizations/{name}/members/{account}", status_code=204)
@router.delete("/organizations/{name}/members/{account}", status_code=204)
@about(
    {"PUT": "Add a member, or change one's role", "DELETE": "Remove a member"},
    body=Standing,
    optional=True,
    errors="CONFLICT",
)
async def set_role(visit: Visit) -> Response:
    role = (await visit.parse(Standing, optional=True)).role if visit.method == "PUT" else None
    account = account_name(visit.path_params["account"])
    await visit.directory("call", "set_role", name=_name(visit), account=account, role=role)
    return Response(status_code=204)


def _name(visit: Visit) -> str:
    return account_name(visit.path_params["name"], "an organization")
