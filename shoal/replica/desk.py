"""Where a replica takes jobs in batches, and hands back the replies that are ready."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from shoal.errors import ShoalError
from shoal.jobs import Elsewhere, Job, Replies, Reply, pack, unpack_jobs
from shoal.quota import Quota
from shoal.waiting import Signal, Tasks

if TYPE_CHECKING:
    from shoal.settings import Settings

# A sender's next jobs wait for its last exchange, so a slow job holds that up only briefly, and
# one that is known to wait for something else more briefly still.
LINGER_S = 0.04
BRIEF_S = 0.015
POLL_S = 0.4
FORGET_S = 30


@dataclass(slots=True)
class _Tray:
    """The replies that one sender has yet to collect."""

    replies: list[Reply] = field(default_factory=list)
    filled: Signal = field(default_factory=Signal)
    visited_at: float = 0


class Desk:
    def __init__(self, answer: Callable[[Job], Awaitable[bytes]], settings: "Settings") -> None:
        self._answer = answer
        self._trays: dict[bytes, _Tray] = {}
        self._quota = Quota(settings)
        self._tasks = Tasks()

    def close(self) -> None:
        """Send all unfinished jobs back."""
        self._tasks.cancel()

    async def exchange(self, session: bytes, payload: bytes) -> bytes:
        """Start some jobs and wait briefly for them. With none, wait for any earlier one."""
        tray = self._tray(session)
        if jobs := unpack_jobs(payload):
            for number, job in jobs.items():
                self._tasks.start(self._work(tray, jobs, number, job))
            if not await tray.filled.until(lambda: not jobs, BRIEF_S):
                await tray.filled.until(lambda: all(job.waits for job in jobs.values()), LINGER_S)
        else:
            await tray.filled.until(lambda: tray.replies, POLL_S)
        replies, tray.replies = tray.replies, []
        return pack(Replies(time.time(), replies))

    def _tray(self, session: bytes) -> _Tray:
        now = time.monotonic()
        if session not in self._trays:
            self._trays = {s: t for s, t in self._trays.items() if now - t.visited_at < FORGET_S}
            self._trays[session] = _Tray()
        self._trays[session].visited_at = now
        return self._trays[session]

    async def _work(self, tray: _Tray, unfinished: dict[int, Job], number: int, job: Job) -> None:
        reply, share = Reply(number), None
        try:
            # Or its sender has given up, or has yet to learn how this replica's clock differs.
            if job.deadline >= time.time():
                share = self._quota.take(job)
                reply.body = await self._answer(job)
        except ShoalError as error:
            reply.failure = error.failure
        except Elsewhere as elsewhere:
            reply.ran = elsewhere.ran
        except asyncio.CancelledError:
            reply.ran = True
        except Exception:
            reply.failure = ShoalError("INTERNAL", "the replica failed: see its node's log").failure
            raise
        finally:
            if share:
                self._quota.give_back(share)
            del unfinished[number]
            tray.replies.append(reply)
            tray.filled.fire()
