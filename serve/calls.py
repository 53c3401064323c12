"""Calls, views and batches."""

import hashlib
import hmac
import re
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Response
from msgspec.structs import replace
from pydantic import Field

from shoal import values
from shoal.chains import Chain
from shoal.errors import ShoalError
from shoal.events import MAX_INDEX
from shoal.jobs import Call, Job, Ticket
from shoal.passkeys import Purpose
from shoal.serve.about import CALLED, ERROR, RAN, RECEIPT, RUNNING, VIEWED, about
from shoal.serve.account import own_account
from shoal.serve.routing import ENVELOPE_BYTES, Body, JsonText, LenientRoute, Visit, shaped
from shoal.settings import Settings

# The most answers that one sender can make a replica keep.
TICKET_WINDOW = 100_000
UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)

router = APIRouter(route_class=LenientRoute)

Number = Annotated[int, Field(ge=0, le=values.MAX_INTEGER)]


class Invocation(Body):
    method: Annotated[str, Field(min_length=1, max_length=256)]
    args: dict[str, Any] | None = None


class Keyed(Invocation):
    idempotency_key: Annotated[str, Field(min_length=1, max_length=256)] | None = None


class TicketBody(Body):
    sender: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{16,64}$")]
    number: Number
    floor: Number


class Resendable(Body):
    ticket: TicketBody | None = None
    resent: bool = False


class Intent(Keyed, Resendable):
    confirm: dict[str, Any] | None = None


class Batch(Resendable):
    calls: list[Keyed]
    ordered: bool = True


class View(Invocation):
    consistency: Literal["strong", "stale"] | None = None
    min_index: Annotated[int, Field(ge=0, le=MAX_INDEX)] | None = None
    node: Annotated[str, Field(max_length=256)] | None = None


@router.post("/apps/{app}/intents")
@about("Call a method", CALLED, body=Intent, errors=RUNNING)
async def intents(visit: Visit) -> Response:
    intent = await visit.parse(Intent, room_for_args(visit.settings), code="INVALID_ARGS")
    call = make_call(intent, intent.idempotency_key, visit.settings)
    job = _resendable(visit, intent, Job("call", [call], digest=call.digest))
    refusal = None
    if intent.confirm is not None:
        known = (await own_account(visit)).passkeys
        try:
            call.challenge = visit.station.passkeys.asserted(
                _purpose(visit, call), known, intent.confirm
            )
        except ShoalError as error:
            refusal = error  # it goes on all the same, as a retry may get an earlier answer
    try:
        return JsonText(await send(visit, job))
    except ShoalError as error:
        if error.code != "CONFIRM_REQUIRED":
            raise
    reason = "this assertion has been used" if call.challenge else "this call must be confirmed"
    known = (await own_account(visit)).passkeys
    raise refusal or visit.station.passkeys.demand(_purpose(visit, call), known, reason)


@router.post("/apps/{app}/views")
@about("Run a method without changing anything", VIEWED, body=View, errors=f"{RUNNING} NOT_FOUND")
async def views(visit: Visit) -> Response:
    view = await visit.parse(View, room_for_args(visit.settings), code="INVALID_ARGS")
    call = make_call(view, None, visit.settings)
    job = Job(
        view.consistency or "strong", [call], digest=call.digest, min_index=view.min_index or 0
    )
    if view.node is not None:
        if view.consistency == "strong":
            raise ShoalError("BAD_REQUEST", "a view on a chosen node is stale: drop one of the two")
        job.kind, job.node = "stale", view.node
    return JsonText(await send(visit, job))


@router.post("/apps/{app}/batch")
@about(
    "Call several methods",
    {"answers": [(RAN, ERROR)], "receipt": RECEIPT},
    body=Batch,
    errors="INVALID_ARGS",
)
async def batch(visit: Visit) -> Response:
    settings = visit.settings
    text = await visit.read(settings.max_batch_bytes + ENVELOPE_BYTES)
    # A call's arguments lie three levels down.
    body = values.parse(
        text, name="body", code="INVALID_ARGS", max_nesting=settings.max_nesting + 3
    )
    listed = body.get("calls") if isinstance(body, dict) else None
    if isinstance(listed, list) and len(listed) > settings.max_batch_calls:
        raise ShoalError("TOO_LARGE", f"a batch takes {settings.max_batch_calls:,} calls at most")
    if listed:  # a flood is refused before each of its calls has been checked and encoded
        chain, resent = Chain(visit.grant.account), bool(body.get("resent"))
        visit.line.group.check_room(Job("batch", [], chain, resent=resent))
    given = shaped(Batch, body)
    calls = []
    for keyed in given.calls:
        try:
            calls.append(make_call(keyed, keyed.idempotency_key, settings, hashed=False))
        except ShoalError as error:
            calls.append(Call(keyed.method, refusal=error.failure))
    job = Job("batch", calls, digest=values.digest(values.encode(listed)), ordered=given.ordered)
    return JsonText(await send(visit, _resendable(visit, given, job)))


def _purpose(visit: Visit, call: Call) -> Purpose:
    return ["call", visit.account, visit.deployment.id, call.digest]


def room_for_args(settings: Settings) -> int:
    """The limit is on compact UTF-8, which a client's spaces and escapes can make larger."""
    return 3 * settings.max_args_bytes


def parse_args(body: bytes, settings: Settings) -> dict[str, Any]:
    """Arguments that are a whole body, which may be empty."""
    nesting = settings.max_nesting
    args = values.parse(body or b"{}", name="body", code="INVALID_ARGS", max_nesting=nesting)
    if not isinstance(args, dict):
        raise ShoalError("BAD_REQUEST", "the body must be a JSON object")
    return args


def make_call(
    given: Invocation, key: str | None, settings: Settings, *, hashed: bool = True
) -> Call:
    if given.method.startswith("__"):
        raise ShoalError("RESERVED_METHOD", "methods whose names begin with __ are shoal's own")
    call = Call(given.method, values.encode(given.args or {}), key)
    if len(call.args) > settings.max_args_bytes:
        raise ShoalError(
            "TOO_LARGE", f"arguments may take {settings.max_args_bytes:,} bytes at most"
        )
    if hashed or key:
        call.digest = values.digest_call(call.method, call.args)
    return call


def _resendable(visit: Visit, given: Resendable, job: Job) -> Job:
    job.resent = given.resent
    if ticket := given.ticket:
        floor = max(min(ticket.floor, ticket.number), ticket.number - TICKET_WINDOW)
        job.ticket = Ticket(f"{visit.grant.account or ''}/{ticket.sender}", ticket.number, floor)
    return job


def _blinded(call: Call) -> Call:
    """A keyed call's digest is stored, and would let a password among its arguments be guessed.

    So it is hashed under the key, which is random, and of which only a hash is stored.
    """
    key = str(call.key).encode(errors="backslashreplace")
    digest = hmac.new(key, call.digest.encode(), "sha256").hexdigest()
    return replace(call, key=hashlib.sha256(key).hexdigest()[:32], digest=digest)


async def send(visit: Visit, job: Job) -> bytes:
    if job.kind != "stale" and (visit.token or not visit.station.gate.in_touch):
        try:
            await visit.admit(lenient=False)
        except ShoalError as error:
            raise job.not_run(error.message) if error.code == "UNAVAILABLE" else error from None
    grant, chain = visit.grant, job.chain
    # Anonymous callers share their keys, so a key must be one that no other would guess.
    if not grant.account and not all(UUID.fullmatch(call.key) for call in job.calls if call.key):
        raise ShoalError("BAD_REQUEST", "without an API key, an idempotency key must be a UUID")
    job.calls = [_blinded(call) if call.key else call for call in job.calls]
    chain.caller, chain.role = grant.account, grant.role
    chain.organization = visit.deployment.organization
    job.min_index = max(job.min_index, visit.deployment.first_index)
    job.version, visit.version = visit.version, None
    try:
        return await visit.line.group.send(job, visit.deadline)
    except ShoalError as error:
        if error.code == "METHOD_NOT_FOUND" and job.version is not None:  # its version has gone
            visit.version = job.version
            await visit.line.code.refresh()
        raise
