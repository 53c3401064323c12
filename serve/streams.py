"""Server-sent event streams: their number is capped, and each lasts only while its key does."""

import asyncio
import gc
import time
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing

from fastapi import Response
from starlette.types import Receive, Scope, Send

from shoal.directory.tables import Grant
from shoal.errors import ShoalError
from shoal.serve.gate import Gate, Question
from shoal.settings import Settings

KEEP_ALIVE = b":\n\n"
KEEP_ALIVE_S = 5
# An event renews the few objects that each of its readers waits on. At Python's usual threshold
# the collector would trace them again and again, and every so often stop for a full collection.
YOUNG_OBJECTS = 50_000
HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]
# Only \r and \n end a line in a stream, but some readers also split at these three.
_ESCAPES = [(c.encode(), b"\\u%04x" % ord(c)) for c in "\u0085\u2028\u2029"]

Pass = tuple[Question, str, str | None]  # what the gate was asked, the app's id, and the role


def data_line(json: bytes) -> bytes:
    """The line that carries a JSON text, and ends its frame."""
    if not json.isascii():
        for raw, escaped in _ESCAPES:
            json = json.replace(raw, escaped)
    return b"data: %b\n\n" % json.translate(None, b"\r\n")


class Streams:
    def __init__(self, gate: Gate, settings: Settings) -> None:
        self._gate, self._limit = gate, settings.max_event_streams
        self._open: defaultdict[Pass, set[Stream]] = defaultdict(set)
        self._count = 0
        gc.set_threshold(YOUNG_OBJECTS)

    def __len__(self) -> int:
        return self._count

    def apps(self) -> set[str]:
        """The ids of those that have a stream open."""
        return {app_id for _, app_id, _ in self._open}

    async def open(
        self, question: Question, grant: Grant, chunks: AsyncGenerator[bytes, None]
    ) -> Response:
        """A response that sends `chunks`. An error before the first of them is still an error."""
        if self._count >= self._limit:
            raise ShoalError(
                "TOO_MANY_STREAMS",
                f"this node holds {self._limit:,} streams: try another, or later",
            )
        self._count += 1
        try:
            first = await anext(chunks)
        except BaseException:
            self._count -= 1
            raise
        stream = Stream(self, _pass(question, grant), first, chunks)
        self._open[stream.pass_].add(stream)
        return stream

    def release(self, stream: "Stream") -> None:
        self._count -= 1
        self._open[stream.pass_].discard(stream)
        if not self._open[stream.pass_]:
            del self._open[stream.pass_]

    async def police(self) -> None:
        while True:
            await self._gate.polled()
            await asyncio.gather(*map(self._check, list(self._open)))

    async def _check(self, pass_: Pass) -> None:
        question = pass_[0]
        try:
            grant = await self._gate.renew(question, time.monotonic() + 2)
            if _pass(question, grant) == pass_:
                return
        except ShoalError as error:
            if error.code == "OVERLOADED":
                return
        for stream in self._open.get(pass_, ()):
            stream.over.set()


def _pass(question: Question, grant: Grant) -> Pass:
    """A watched view runs with its caller's role, so a stream also ends when that changes."""
    return question, grant.app.id if grant.app else "", grant.role


class Stream(Response):
    def __init__(
        self,
        streams: Streams,
        pass_: Pass,
        first: bytes,
        chunks: AsyncGenerator[bytes, None],
    ) -> None:
        self.pass_, self.status_code = pass_, 200
        self.over = asyncio.Event()
        self._streams, self._first, self._chunks = streams, first, chunks

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write() -> None:
            await send({"type": "http.response.body", "body": self._first, "more_body": True})
            if scope["method"] != "HEAD":
                # `send` waits for a slow reader, so each holds one chunk and delays nobody.
                async for chunk in self._chunks:
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
            self.over.set()

        async def listen() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            self.over.set()

        try:
            await send({"type": "http.response.start", "status": 200, "headers": HEADERS})
            async with aclosing(self._chunks), asyncio.TaskGroup() as group:
                tasks = [group.create_task(write()), group.create_task(listen())]
                await self.over.wait()
                for task in tasks:
                    task.cancel()
        finally:
            self._streams.release(self)
        async with asyncio.timeout(KEEP_ALIVE_S):
            await send({"type": "http.response.body"})
