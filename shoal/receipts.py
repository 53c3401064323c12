"""An answer as JSON, signed by the node whose replica gave it."""

from typing import Any

from msgspec import Raw

from shoal import values
from shoal.events import reaches
from shoal.jobs import Answer, Job
from shoal.trust.forms import Receipt, SigningKey


class Signer:
    def __init__(self, app: str, node: str, key: SigningKey) -> None:
        self._app, self._node, self._key = app, node, key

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

    def _receipt(self, index: int, request_hash: str, result: bytes) -> dict[str, Any]:
        receipt = Receipt(self._app, index, self._node, request_hash, values.digest(result))
        return self._key.sign(receipt)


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
