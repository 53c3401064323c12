"""An app's secrets. They go in, and only their names come out."""

from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import Field

from shoal import vault
from shoal.errors import ShoalError
from shoal.names import secret_name
from shoal.serve.about import about
from shoal.serve.routing import Body, OwnerRoute, Visit, json_response

JSON_ESCAPE_BYTES = 6  # the most that one byte of a value can take in a body

owners = APIRouter(route_class=OwnerRoute)


class Secret(Body):
    value: Annotated[str, Field(min_length=1)]


@owners.get("/apps/{app}/secrets")
@about("List the names of an app's secrets", {"secrets": [str]})
async def list_secrets(visit: Visit) -> Response:
    _, names = await visit.line.group.run("strong", "__secrets")
    return json_response({"secrets": names})


@owners.put("/apps/{app}/secrets/{name}", status_code=204)
@about("Set a secret", body=Secret)
async def set_secret(visit: Visit) -> Response:
    name, limit = secret_name(visit.path_params["name"]), visit.settings.max_secret_bytes
    value = (await visit.parse(Secret, JSON_ESCAPE_BYTES * limit)).value
    if len(value.encode()) > limit:
        raise ShoalError("TOO_LARGE", f"a secret may take {limit:,} bytes at most")
    sealed = vault.seal(visit.station.app_secret(visit.deployment.id), name, value)
    return await _change(visit, name, sealed)


@owners.delete("/apps/{app}/secrets/{name}", status_code=204)
@about("Delete a secret")
async def delete_secret(visit: Visit) -> Response:
    return await _change(visit, secret_name(visit.path_params["name"]), None)


async def _change(visit: Visit, name: str, sealed: str | None) -> Response:
    await visit.line.group.run("call", "__set_secret", {"name": name, "sealed": sealed})
    return Response(status_code=204)
