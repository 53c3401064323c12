"""Server-sent event streams that carry on, on any node, from where they were cut."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncGenerator, Callable, Generator
from dataclasses import replace
from typing import Any, Generic, Self, TypeVar

import httpx

from shoal import values
from shoal.client.nodes import Request
from shoal.client.retries import Kind, Retries
from shoal.client.wire import Json, Present, exception, failure_in
from shoal.errors import ShoalError

RECONNECT_S = 0.1

T = TypeVar("T")
Frame = Json | Exception  # an error is raised in its turn, and the stream goes on after it


class EventGap(ShoalError):
    """Events were dropped before they were read. The stream goes on from `oldest`, "index:seq"."""

    def __init__(self, oldest: str) -> None:
        super().__init__(
            "EVENT_GAP", f"the events before {oldest} are no longer kept", oldest=oldest
        )
        self.args = (oldest,)  # pickle passes these to the constructor
        self.oldest = oldest


async def frames(retries: Retries, request: Request) -> AsyncGenerator[list[Frame], None]:
    """The data of the frames in each piece that arrives. By the first, it is subscribed."""
    kind: Kind = "read"
    last_id = b""
    while not retries.nodes.closed:
        response: httpx.Response = await retries.send(request, kind)
        kind, rest = "resume", b""
        try:
            with contextlib.suppress(httpx.RequestError):
                async for chunk in response.aiter_bytes():
                    # Only \n ends a line here: text may hold the others that Python splits at.
                    *blocks, rest = (rest + chunk).split(b"\n\n")
                    found: list[Frame] = []
                    for block in blocks:
                        fields = dict(line.partition(b": ")[::2] for line in block.split(b"\n"))
                        last_id = fields.get(b"id", last_id)
                        if b"data" in fields:
                            found.append(_frame(fields.get(b"event"), fields[b"data"]))
                    if blocks:
                        yield found
        finally:
            await response.aclose()
        if last_id:
            request = replace(request, headers={"last-event-id": last_id.decode()})
        await asyncio.sleep(RECONNECT_S)


def _frame(event: bytes | None, text: bytes) -> Frame:
    data: Json = values.decode(text)
    if event == b"failure":
        return exception(failure_in(data))
    return EventGap(data["oldest"]) if event == b"gap" else data


class Roster:
    """Makes the whole list of who is present from a snapshot and the changes after it."""

    def __init__(self) -> None:
        self._present: dict[str, Present] = {}

    def after(self, frame: Json) -> list[Present]:
        if "present" in frame:
            self._present.clear()
        for entry in frame.get("present") or frame.get("changed", ()):
            self._present[entry["account"]] = entry
        for account in frame.get("left", ()):
            self._present.pop(account, None)
        return [self._present[account].copy() for account in sorted(self._present)]


class AsyncStream(Generic[T]):
    """An async iterator. Awaiting it, or entering it, waits until it is subscribed.

    It reads only when it is asked to, so a slow reader takes bounded memory. A wait for the next
    item can be cancelled without losing one.
    """

    def __init__(
        self, source: AsyncGenerator[list[Frame], None], item: Callable[[Json], T]
    ) -> None:
        self._source, self._item = source, item
        self._arrived: deque[Frame] = deque()
        self._ended = False
        self.failed = False  # whether the error that it last raised is for good
        self.opening = self._reading = asyncio.create_task(self._read())

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await asyncio.shield(self.opening)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        if not await self.wait():
            raise StopAsyncIteration
        return self.take()

    @property
    def ready(self) -> bool:
        """Whether an item can be taken without waiting."""
        return bool(self._arrived)

    async def wait(self) -> bool:
        """Wait until an item is ready. False if the stream was closed."""
        while not (self._arrived or self._ended):
            if self._reading.done():
                self._reading.result()  # a stream that has failed goes on saying why
                self._reading = asyncio.create_task(self._read())
            await asyncio.wait([self._reading])
        return self.ready

    def take(self) -> T:
        frame = self._arrived.popleft()
        if isinstance(frame, Exception):
            raise frame
        return self._item(frame)

    async def close(self) -> None:
        self._ended = True
        self._reading.cancel()
        await asyncio.gather(self._reading, return_exceptions=True)
        self._arrived.clear()
        await self._source.aclose()

    async def _read(self) -> None:
        try:
            self._arrived += await anext(self._source)
        except StopAsyncIteration:
            self._ended = True
        except Exception:
            self.failed = True
            raise
