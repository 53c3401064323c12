"""One client's calls to one app: numbered so that they can be resent, and batched if they wait."""

import asyncio
import secrets
from collections import deque
from typing import Any, NamedTuple

from shoal import values
from shoal.client.nodes import Request
from shoal.client.retries import Retries
from shoal.client.wire import exception, failure_in
from shoal.errors import ShoalError
from shoal.sdk import AppError

# Calls gather while this many requests are out. With fewer, one slow call would hold up the rest.
WINDOW = 4
BATCH_CALLS = 1000
BATCH_BYTES = 8 * 1024 * 1024
# A larger call goes alone, for the node to judge by the cluster's own limit.
BATCHED_CALL_BYTES = 512 * 1024
# A batch that is refused whole with one of these did not run, and may hold just one bad call.
BAD_BODY = {"BAD_REQUEST", "INVALID_ARGS", "TOO_LARGE"}


class _Call(NamedTuple):
    text: bytes  # {method, args, idempotencyKey}
    answer: asyncio.Future[Any]


class Calls:
    def __init__(self, retries: Retries, app: str) -> None:
        self._retries, self._path = retries, f"/apps/{app}"
        self._sender = secrets.token_urlsafe(16)
        self._next_number = 0
        self._awaited: dict[int, None] = {}  # the first number of each request, lowest first
        self._queue: deque[_Call] = deque()
        self._carriers: set[asyncio.Task[None]] = set()

    async def alone(self, text: bytes) -> Any:
        """A call's whole answer, with a receipt of its own."""
        return await self._post("intents", text, 1)

    async def together(self, text: bytes) -> Any:
        """A call's answer. It shares a request with whatever else is waiting to go."""
        if len(text) > BATCHED_CALL_BYTES:
            return await self.alone(text)
        call = _Call(text, asyncio.get_running_loop().create_future())
        self._queue.append(call)
        if len(self._carriers) < WINDOW:
            self._carriers.add(asyncio.create_task(self._carry()))
        return await call.answer

    async def _carry(self) -> None:
        try:
            while batch := self._take():
                await self._deliver(batch)
        finally:
            # A done callback would come too late for a call that is queued in between.
            self._carriers.discard(asyncio.current_task())

    def _take(self) -> list[_Call]:
        batch: list[_Call] = []
        size = 0
        while self._queue and len(batch) < BATCH_CALLS:
            if size + len(self._queue[0].text) > BATCH_BYTES:
                break
            if not (call := self._queue.popleft()).answer.cancelled():
                batch.append(call)
                size += len(call.text) + len(",")
        return batch

    async def _deliver(self, batch: list[_Call]) -> None:
        outcomes: list[Any]
        try:
            outcomes = await self._outcomes([call.text for call in batch])
        except ShoalError as error:
            if len(batch) > 1 and error.code in BAD_BODY:
                await self._deliver(batch[: len(batch) // 2])
                await self._deliver(batch[len(batch) // 2 :])
                return
            outcomes = [error.failure.error() for _ in batch]
        except Exception as error:
            outcomes = [error] * len(batch)
        for call, outcome in zip(batch, outcomes, strict=True):
            if call.answer.cancelled():
                continue
            if isinstance(outcome, Exception):
                call.answer.set_exception(outcome)
            else:
                call.answer.set_result(outcome)

    async def _outcomes(self, texts: list[bytes]) -> list[Any]:
        """The answer or the exception for each call."""
        if len(texts) == 1:
            return [await self.alone(texts[0])]
        body = b'{"ordered":false,"calls":[%b]}' % b",".join(texts)
        answers = (await self._post("batch", body, len(texts)))["answers"]
        return [await self._outcome(*pair) for pair in zip(texts, answers, strict=True)]

    async def _outcome(self, text: bytes, answer: Any) -> Any:
        if "error" not in answer:
            return answer
        if not answer["error"].get("batchFull") or "committed" in answer["error"]:
            return exception(failure_in(answer))
        try:
            return await self.alone(text)  # only its neighbours' answers were in its way
        except (ShoalError, AppError) as error:
            return error

    async def _post(self, route: str, body: bytes, count: int) -> Any:
        number = self._next_number
        self._next_number += count
        self._awaited[number] = None
        ticket = {"sender": self._sender, "number": number, "floor": next(iter(self._awaited))}
        body = b'{"ticket":%b,%b' % (values.encode(ticket), body[1:])
        try:
            return await self._retries.send(Request("POST", f"{self._path}/{route}", body), "call")
        finally:
            del self._awaited[number]
