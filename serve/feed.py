"""One app's events on one gateway: fetched and encoded once, for all who read them."""

import asyncio
import contextlib
import time
from bisect import bisect_right
from collections.abc import AsyncGenerator, Collection
from typing import NamedTuple

from msgspec import Raw, msgpack

from shoal import values
from shoal.app_group import AppGroup
from shoal.errors import ShoalError
from shoal.events import Page, event_id, reaches, split
from shoal.network import Unreachable
from shoal.runs import Event
from shoal.serve.streams import KEEP_ALIVE, KEEP_ALIVE_S, data_line
from shoal.waiting import Signal, Tasks, within

# A reader that is further behind than this gets its own pages from a replica's ring.
RECENT_BYTES = 2 * 1024 * 1024
CHUNK_FRAMES = 1024
CHUNK_BYTES = 128 * 1024
# A replica answers within two seconds even if there are no events.
ANSWER_S = 2.5
PAUSE_S = 0.05
PAGES_AT_ONCE = 16

_unpack_page = msgpack.Decoder(Page).decode


class Frame(NamedTuple):
    position: int
    kind: str
    audience: list[str] | None
    text: bytes


class Feed:
    def __init__(self, group: AppGroup) -> None:
        self._group = group
        self._source = 0  # which of the group's nodes to ask
        self._recent: list[Frame] = []  # every event after `_start`
        self._start: int | None = None
        self._size = self._readers = 0
        self._moved = Signal()
        self._paging = asyncio.Semaphore(PAGES_AT_ONCE)
        self._tasks = Tasks()

    async def now(self, min_index: int) -> int:
        """The newest event's position: the leader's, or failing that, any replica's."""
        try:
            _, position = await self._group.run("strong", "__newest_event", wait_s=1)
        except ShoalError:
            _, position = await self._group.run("stale", "__newest_event", min_index=min_index)
        return int(position)

    async def is_yet_to_come(self, position: int) -> bool:
        """Whether the app is sure to have had no event so late."""
        if position <= (self._recent[-1].position if self._recent else self._start or 0):
            return False
        with contextlib.suppress(ShoalError):
            _, newest = await self._group.run("strong", "__newest_event", wait_s=1)
            return bool(position > newest)
        return False

    async def read(
        self, after: int, caller: str | None, kinds: Collection[str]
    ) -> AsyncGenerator[bytes, None]:
        """The frames after a position that this reader may see, and wants to."""
        self._readers += 1
        if self._readers == 1:
            self._tasks.start(self._follow())
            self._tasks.start(self._keep_time())
        try:
            sent_at, sent_up_to = time.monotonic(), after
            while True:
                chunk, after = await self._next(after, caller, kinds)
                if chunk or time.monotonic() - sent_at > KEEP_ALIVE_S:
                    # A reader that resumes from before all that it skipped could meet a gap.
                    skipped = not chunk and kinds and after > sent_up_to
                    yield chunk or (id_line(after) + b"\n" if skipped else KEEP_ALIVE)
                    sent_at, sent_up_to = time.monotonic(), after
        finally:
            self._readers -= 1
            if not self._readers:
                self._tasks.cancel()
                self._recent, self._start, self._size = [], None, 0

    async def _next(
        self, after: int, caller: str | None, kinds: Collection[str]
    ) -> tuple[bytes, int]:
        parts = []
        if self._lacks(after):
            frames, gap = await self._look_back(after)
            if gap:
                parts.append(gap_frame(frames[0].position))
        else:
            first = bisect_right(self._recent, after, key=lambda frame: frame.position)
            if not (frames := self._recent[first : first + CHUNK_FRAMES]):
                await self._moved.wait()
        size = 0
        for after, kind, audience, text in frames:  # noqa: B007
            if reaches(audience, caller) and (not kinds or kind in kinds):
                parts.append(text)
                if (size := size + len(text)) > CHUNK_BYTES:
                    break
        return b"".join(parts), after

    def _lacks(self, after: int) -> bool:
        return self._start is not None and after < self._start

    async def _look_back(self, after: int) -> tuple[list[Frame], bool]:
        """A page that adjoins the recent frames is kept, as readers often resume in crowds."""
        async with self._paging:
            frames, gap = await self._fetch(after) if self._lacks(after) else ([], False)
        start = self._start or 0
        adjoins = frames and not gap and after < start <= frames[-1].position
        if adjoins and self._size < RECENT_BYTES:
            earlier = [frame for frame in frames if frame.position <= start]
            self._recent[:0], self._start = earlier, after
            self._size += sum(len(frame.text) for frame in earlier)
        return frames, gap

    async def _follow(self) -> None:
        while self._start is None:
            with contextlib.suppress(ShoalError):
                _, self._start = await self._group.run("stale", "__newest_event")
            self._moved.fire()
            await asyncio.sleep(0 if self._start is not None else PAUSE_S)
        while True:
            frames, gap = await self._fetch(
                self._recent[-1].position if self._recent else self._start
            )
            if gap:
                self._recent, self._start, self._size = [], frames[0].position - 1, 0
            if frames:
                self._trim()
                self._recent += frames
                self._size += sum(len(frame.text) for frame in frames)
                self._moved.fire()

    def _trim(self) -> None:
        dropped = 0
        while self._size > RECENT_BYTES:
            self._start = self._recent[dropped].position
            self._size -= len(self._recent[dropped].text)
            dropped += 1
        del self._recent[:dropped]

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(KEEP_ALIVE_S / 2)
            self._moved.fire()

    async def _fetch(self, after: int) -> tuple[list[Frame], bool]:
        """The next frames, if any come soon, and whether a gap precedes them."""
        group, source = self._group, self._source
        if group.app.asleep:
            if after >= group.app.rest.newest_event:
                await group.changed.wait()
                return [], False
            group.rouse()
        with contextlib.suppress(Unreachable, TimeoutError):
            asked = group.ask(group.nodes[source % len(group.nodes)], "events", after)
            if packed := await within(asked, ANSWER_S):
                page = _unpack_page(packed)
                return [_frame(*event) for event in page.events], page.gap
        self._source = source + 1
        await asyncio.sleep(PAUSE_S)
        return [], False


def id_line(position: int) -> bytes:
    return b"id: %b\n" % event_id(position).encode()


def gap_frame(oldest: int) -> bytes:
    return b"event: gap\n" + data_line(values.encode({"oldest": event_id(oldest)}))


def _frame(position: int, event: Event) -> Frame:
    index, seq = split(position)
    json = values.encode({"index": index, "seq": seq, "kind": event.kind, "data": Raw(event.data)})
    return Frame(position, event.kind, event.audience, id_line(position) + data_line(json))
