"""Checking attestations against a root key, and receipts against attestations."""

import base64
import contextlib
import secrets
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from shoal import values
from shoal.errors import ShoalError
from shoal.trust.forms import KEY_BYTES, Certificate, Claim, Json, Receipt, ReplicaClaim, untrusted

C = TypeVar("C", bound=Claim)

# What reading JSON of an unexpected shape raises.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError)


def new_nonce() -> str:
    return secrets.token_urlsafe(24)


def root_key(text: str | None) -> bytes:
    if not text:
        raise untrusted(
            "no root key is pinned, so whoever answers could pass for the cluster: give the "
            "rootKey in its credentials.json as `root=`, or in SHOAL_ROOT_KEY"
        )
    with contextlib.suppress(ValueError):
        if len(key := base64.b64decode(text.strip(), validate=True)) == KEY_BYTES:
            return key
    raise ShoalError(
        "BAD_REQUEST", "a root key is 32 bytes in base64: copy rootKey from credentials.json"
    )


def attested(form: type[C], signed: Any, root: bytes, nonce: str) -> C:
    """The claim in `signed`, if a node of the root's cluster has made it in answer to `nonce`."""
    try:
        certificate = Certificate.verified(signed["certificate"], root)
    except MALFORMED:
        raise untrusted(
            "an attestation is not certified by the pinned root key: "
            "that key is another cluster's, or something else has answered"
        ) from None
    whose = f"the attestation of {certificate.node}"
    try:
        claim = form.verified(signed, certificate.node_key)
    except MALFORMED as error:
        raise untrusted(f"{whose} was changed: {error}") from None
    if claim.node != certificate.node:
        raise untrusted(f"{whose} speaks for {claim.node!r}")
    if claim.nonce != nonce:
        raise untrusted(f"{whose} answers another nonce, so it may be an old one")
    return claim


def attested_replicas(answer: Json, app: str, root: bytes, nonce: str) -> list[ReplicaClaim]:
    if not isinstance(listed := answer.get("replicas"), list):
        raise untrusted(f"the attestation of {app} lists no replicas")
    claims = [attested(ReplicaClaim, signed, root, nonce) for signed in listed]
    for claim in claims:
        if claim.app != app:
            raise untrusted(f"the attestation of {claim.node} is for {claim.app}, not {app}")
    return claims


def check_whole(record: Json, claims: Sequence[ReplicaClaim]) -> None:
    """Refuse unless all of an app's replicas are among `claims`, and hold its record's bundle."""
    expected = set(record["replicas"]).union(*(claim.voters for claim in claims))
    if (missing := expected - {claim.node for claim in claims}) or not claims:
        raise untrusted(
            f"{record['name']} has no attestation from {' or '.join(sorted(missing)) or 'any node'}"
            ": a replica is down or is being refilled, or its answer was held back"
        )
    for claim in claims:
        if claim.bundle != record["bundle"]:
            raise untrusted(
                f"{claim.node} holds the bundle {claim.bundle}, "
                f"but the record of {claim.app} names {record['bundle']}"
            )


def verify_receipt(request: Any, answer: Any, replicas: Iterable[ReplicaClaim]) -> None:
    """Raise BAD_RECEIPT unless one of an app's `replicas` has signed this answer to this request.

    `request` is `{method, args}` or `{calls}`, and `replicas` come from `verify_app_cluster`.
    """
    try:
        _check_receipt(request, answer, {replica.node: replica for replica in replicas})
    except MALFORMED as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ShoalError(
            "BAD_RECEIPT",
            f"the receipt is bad, as {problem}: don't trust this answer. "
            "A call may have taken effect all the same",
        ) from None


def _check_receipt(request: Any, answer: Any, replicas: dict[str, ReplicaClaim]) -> None:
    if not (replica := replicas.get(answer["receipt"]["node"])):
        raise ValueError("its node is not an attested replica")
    receipt = Receipt.verified(answer["receipt"], replica.receipt_key)
    if "calls" in request:
        asked, result = request["calls"], answer["answers"]
        index = max((each["index"] for each in result if "error" not in each), default=0)
    else:
        asked = {"method": request["method"], "args": request.get("args") or {}}
        result, index = answer["result"], answer["index"]
    for what, signed, actual in [
        ("app", receipt.app, replica.app),
        ("request", receipt.request_hash, values.digest(values.encode(asked))),
        ("result", receipt.result_hash, values.digest(values.encode(result))),
        ("index", receipt.index, index),
    ]:
        if signed != actual:
            raise ValueError(f"it is for another {what}")
