"""An answer as JSON, signed by the node whose replica gave it."""

import base64
from typing import Any

from msgspec import Raw
from nacl.bindings import crypto_sign, crypto_sign_BYTES, crypto_sign_seed_keypair

from shoal import values
from shoal.events import reaches
from shoal.jobs import Answer, Job


class Signer:
    def __init__(self, app: str, node: str, seed: bytes) -> None:
        self._app, self._node = app, node
        public, self._secret = crypto_sign_seed_keypair(seed)
        self._public_key = base64.b64encode(public).decode()

    def one(self, job: Job, answer: Answer) -> bytes:
        if answer.failure:
            raise answer.failure.error()
        body = _as_json(answer, job)
        if job.digest:
            body["receipt"] = self._receipt(answer.index, job.digest, answer.result)
        return values.encode(body)

    def batch(self, job: Job, answers: list[Answer]) -> bytes:
        listed = values.encode([_as_json(answer, job) for answer in answers])
        index = max((answer.index for answer in answers if not answer.failure), default=0)
        return values.encode(
            {"answers": Raw(listed), "receipt": self._receipt(index, job.digest, listed)}
        )

    def attest(self, nonce: str) -> dict[str, Any]:
        """The key that signs this replica's receipts, with proof that it is held now."""
        claim = {
            "app": self._app,
            "kind": "software",
            "node": self._node,
            "nonce": nonce,
            "receiptKey": self._public_key,
        }
        return self._signed(b"shoal-attestation-v1\n", claim)

    def _receipt(self, index: int, request_hash: str, result: bytes) -> dict[str, Any]:
        receipt = {
            "app": self._app,
            "index": index,
            "node": self._node,
            "requestHash": request_hash,
            "resultHash": values.digest(result),
        }
        return self._signed(b"shoal-receipt-v1\n", receipt)

    def _signed(self, purpose: bytes, fields: dict[str, Any]) -> dict[str, Any]:
        """`fields` are texts and integers in the order of their names, which is canonical."""
        signed = crypto_sign(purpose + values.encode(fields), self._secret)
        fields["signature"] = signed[:crypto_sign_BYTES]  # bytes are encoded as base64
        return fields


def _as_json(answer: Answer, job: Job) -> dict[str, Any]:
    if answer.failure:
        return {"error": answer.failure.as_json()}
    body = {"index": answer.index, "result": Raw(answer.result)}
    if job.writes and job.source == "client":
        body["events"] = [
            {"index": answer.index, "seq": seq, "kind": event.kind, "data": Raw(event.data)}
            for seq, event in enumerate(answer.events)
            if reaches(event.audience, job.chain.caller)
        ]
    return body
