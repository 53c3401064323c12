"""The result of a route's run, in the form that the gateway gets."""

import msgspec

from shoal import values
from shoal.runs import Outcome
from shoal.sandbox.contract import failed
from shoal.sdk.web import Response


class _Claimed(msgspec.Struct, forbid_unknown_fields=True):
    status: int = 200
    headers: dict[str, str] = {}
    body: bytes = b""
    blob: str | None = None


def for_route(outcome: Outcome, *, is_response: bool) -> Outcome:
    """Its result becomes a checked response, or else the one item of an array.

    So no value that a user has stored can pass for a response.
    """
    if outcome.failure or outcome.asks:
        return outcome
    if not is_response:
        outcome.result = b"[%b]" % outcome.result
        return outcome
    try:
        claimed = msgspec.json.decode(outcome.result, type=_Claimed)
        outcome.result = values.encode(Response(**msgspec.structs.asdict(claimed)))
    except (msgspec.DecodeError, ValueError) as error:
        return msgspec.structs.replace(failed("BAD_RESULT", str(error)), log=outcome.log)
    return outcome
