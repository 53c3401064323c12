"""Sends a replica's messages to the others, in as few actor calls as will do.

A commit needs only a majority. So the leader's appends leave at once for just enough followers, and
gather for the rest. To the protocol that is only a slow network. A follower is also served at once
while a view or a stream there is waiting for news, or while another follower is late.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import msgpack

from shoal.consensus import Member, Message
from shoal.jobs import pack
from shoal.replica.clock import Clock

GATHER_S = 0.1
LATE_S = 0.025
GATHER_BYTES = 128 * 1024
EAGER_S = 3

# Messages and a flag. On the way out: the group is quiet. In a reply: its sender is eager for news.
unpack_parcel = msgpack.Decoder(tuple[list[Message], bool]).decode
NOTHING = pack(([], False))


@dataclass(slots=True)
class _Peer:
    gathered: list[Message] = field(default_factory=list)
    timer: asyncio.TimerHandle | None = None
    unanswered: deque[float] = field(default_factory=deque)  # when each call was sent
    failed: bool = False  # its last call
    eager_until: float = 0

    def is_late(self, now: float) -> bool:
        return self.failed or bool(self.unanswered and now - self.unanswered[0] > LATE_S)


class Post:
    def __init__(
        self,
        send: Callable[[str, bytes], asyncio.Future[Any]],
        on_reply: Callable[[list[Message]], object],
        clock: Clock,
    ) -> None:
        self._send, self._on_reply, self._clock = send, on_reply, clock
        self._peers: defaultdict[str, _Peer] = defaultdict(_Peer)
        self._prompt: list[str] = []  # the followers that make the leader's majority

    @property
    def anyone_eager(self) -> bool:
        now = time.monotonic()
        return any(peer.eager_until > now for peer in self._peers.values())

    def send(self, messages: Sequence[Message]) -> None:
        for node in self._gather(messages):
            self._dispatch(node)

    def send_appends(self, appends: Sequence[Message], members: list[Member]) -> None:
        now, peers = time.monotonic(), self._peers
        voters = [m.node for m in members if m.voter and m.node != appends[0].sender]
        voters.sort(
            key=lambda n: (peers[n].is_late(now), peers[n].eager_until < now, n not in self._prompt)
        )
        self._prompt = voters[: (len(voters) + 1) // 2]
        for node in {*self._gather(appends), *(n for n in self._prompt if peers[n].gathered)}:
            peer = peers[node]
            if node in self._prompt or node not in voters or peer.eager_until > now or _large(peer):
                self._dispatch(node)
            elif peer.timer is None:
                peer.timer = asyncio.get_running_loop().call_later(GATHER_S, self._dispatch, node)

    def hasten(self, node: str) -> None:
        (peer := self._peers[node]).eager_until = time.monotonic() + EAGER_S
        if peer.gathered:
            self._dispatch(node)

    def _gather(self, messages: Sequence[Message]) -> set[str]:
        for message in messages:
            self._peers[message.to].gathered.append(message)
        return {message.to for message in messages}

    def _dispatch(self, node: str) -> None:
        def on_answer(answer: asyncio.Future[bytes]) -> None:
            peer.unanswered.popleft()
            # The protocol allows for lost messages.
            peer.failed = answer.cancelled() or answer.exception() is not None
            if not peer.failed:
                messages, eager = unpack_parcel(answer.result())
                peer.eager_until = time.monotonic() + EAGER_S if eager else 0
                peer.failed = not messages  # it has no store open
                self._on_reply(messages)

        peer = self._peers[node]
        if peer.timer:
            peer.timer.cancel()
        parcel, peer.gathered, peer.timer = pack((peer.gathered, self._clock.quiet)), [], None
        peer.unanswered.append(time.monotonic())
        self._send(node, parcel).add_done_callback(on_answer)


def _large(peer: _Peer) -> bool:
    """Gathering must not slow a follower that has much to catch up on."""
    entries = getattr(peer.gathered[-1], "entries", ())
    return sum([len(entry.data) for entry in entries]) > GATHER_BYTES
