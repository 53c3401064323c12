"""An account's own keys and passkeys."""

from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Response
from pydantic import Field

from shoal.directory.tables import Account, Passkey
from shoal.errors import ShoalError
from shoal.names import key_hash, new_key
from shoal.passkeys import Purpose
from shoal.serve.about import about
from shoal.serve.routing import ENVELOPE_BYTES, AccountRoute, Body, Visit, json_response

router = APIRouter(route_class=AccountRoute)


class Confirmed(Body):
    confirm: dict[str, Any] | None = None


class NewPasskey(Confirmed):
    credential: dict[str, Any]
    name: Annotated[str, Field(max_length=100)] = ""


@router.get("/account")
@about("Name the key's account", {"account": str})
async def account(visit: Visit) -> Response:
    return json_response({"account": visit.account})


@router.get("/nodes")
@about("List the nodes' URLs", {"nodes": [str]})
async def nodes(visit: Visit) -> Response:
    return json_response({"nodes": [node.url for node in visit.station.roster.nodes if node.url]})


@router.get("/account/keys")
@about("List the account's keys", {"keys": [{"id": str, "created": float}]})
async def list_keys(visit: Visit) -> Response:
    keys = await visit.directory("strong", "list_keys")
    return json_response({"keys": [{"id": id, "created": created} for id, created in keys]})


@router.post("/account/keys", status_code=201)
@about("Make a key, which is shown once", {"id": str, "key": str}, errors="TOO_LARGE")
async def add_key(visit: Visit) -> Response:
    key = new_key()
    id = await visit.directory("call", "add_key", key_hash=key_hash(key))
    return json_response({"id": id, "key": key}, 201)


@router.delete("/account/keys/{id}", status_code=204)
@about("Revoke a key", errors="CONFLICT")
async def revoke_key(visit: Visit) -> Response:
    await visit.directory("call", "revoke_key", id=visit.path_params["id"])
    return Response(status_code=204)


@router.get("/account/passkeys")
@about("List the account's passkeys", {"passkeys": [{"id": str, "name": str, "created": float}]})
async def list_passkeys(visit: Visit) -> Response:
    passkeys = (await own_account(visit)).passkeys
    listed = [{"id": each.id, "name": each.name, "created": each.created} for each in passkeys]
    return json_response({"passkeys": listed})


@router.post("/account/passkeys/options")
@about("Get the WebAuthn options for a new passkey", {"options": dict[str, Any]})
async def passkey_options(visit: Visit) -> Response:
    own, passkeys = await own_account(visit), visit.station.passkeys
    options = passkeys.creation_options(_purpose(visit, own, "create"), visit.account, own.passkeys)
    return json_response({"options": options})


@router.post("/account/passkeys", status_code=201)
@about("Add a passkey", {"id": str}, body=NewPasskey, errors="EXISTS CONFLICT CONFIRM_REQUIRED")
async def add_passkey(visit: Visit) -> Response:
    given, own = await visit.parse(NewPasskey, ENVELOPE_BYTES), await own_account(visit)
    new = visit.station.passkeys.created(
        _purpose(visit, own, "create"), given.credential, given.name
    )
    if any(passkey.id == new.id for passkey in own.passkeys):
        raise ShoalError("EXISTS", "this passkey is registered already")
    await _change(visit, own, [*own.passkeys, new], given, "add", new.id, new.public_key)
    return json_response({"id": new.id}, 201)


@router.delete("/account/passkeys/{id}", status_code=204)
@about("Remove a passkey", body=Confirmed, optional=True, errors="CONFLICT CONFIRM_REQUIRED")
async def remove_passkey(visit: Visit) -> Response:
    id, own = visit.path_params["id"], await own_account(visit)
    if (kept := [passkey for passkey in own.passkeys if passkey.id != id]) == own.passkeys:
        raise ShoalError("NOT_FOUND", "this account has no such passkey")
    await _change(visit, own, kept, await visit.parse(Confirmed, optional=True), "remove", id)
    return Response(status_code=204)


async def own_account(visit: Visit) -> Account:
    return msgspec.convert(await visit.directory("strong", "own_account"), Account)


def _purpose(visit: Visit, own: Account, *what: object) -> Purpose:
    return ["passkeys", visit.account, own.passkeys_version, *what]


async def _change(
    visit: Visit, own: Account, wanted: list[Passkey], given: Confirmed, *what: object
) -> None:
    """Once an account has a passkey, its API key alone can change none."""
    passkeys, purpose = visit.station.passkeys, _purpose(visit, own, *what)
    if own.passkeys:
        if given.confirm is None:
            raise passkeys.demand(purpose, own.passkeys, "this change needs a passkey's word")
        passkeys.asserted(purpose, own.passkeys, given.confirm)
    await visit.directory("call", "set_passkeys", passkeys=wanted, version=own.passkeys_version)
