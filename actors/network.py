"""Reaching actors by name, through handles that are kept."""

import asyncio
import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import ActorDiedError, RayTaskError

from shoal.network import Unreachable

NAMESPACE = "shoal"
COORDINATOR = "coordinator"
# Calls to a paused actor never fail, so they would pile up without end.
MAX_UNANSWERED = 128
LOOK_UP_AGAIN_S = 0.05

logger = logging.getLogger(__name__)


def replica_name(group: str, node: str) -> str:
    return f"replica/{group}/{node}"


@dataclass(slots=True)
class _Contact:
    handle: Any = None
    lookup: asyncio.Future[Any] | None = None
    looked_at: float = 0
    unanswered: int = 0


class RayNetwork:
    def __init__(self) -> None:
        self._contacts: dict[str, _Contact] = {}

    def ask(self, group: str, node: str, method: str, *args: Any) -> asyncio.Future[Any]:
        return self._ask_actor(replica_name(group, node), method, *args)

    def ask_coordinator(self, method: str, *args: Any) -> asyncio.Future[Any]:
        return self._ask_actor(COORDINATOR, method, *args)

    def _ask_actor(self, name: str, method: str, *args: Any) -> asyncio.Future[Any]:
        contact = self._contacts.get(name) or self._contacts.setdefault(name, _Contact())
        loop = asyncio.get_running_loop()
        answer = loop.create_future()
        if contact.unanswered >= MAX_UNANSWERED:
            answer.set_exception(Unreachable(sent=False))
            return answer
        contact.unanswered += 1

        def send(_: object = None) -> None:
            if contact.handle is None:
                contact.unanswered -= 1
                if not answer.done():
                    answer.set_exception(Unreachable(sent=False))
                return
            reference = getattr(contact.handle, method).remote(*args)
            reference.future().add_done_callback(
                lambda done: loop.call_soon_threadsafe(self._settle, contact, answer, done)
            )

        if contact.handle is None:
            self._look_up(name, contact).add_done_callback(send)
        else:
            send()
        return answer

    def forget(self, group: str, nodes: Iterable[str]) -> None:
        for node in nodes:
            self._contacts.pop(replica_name(group, node), None)

    def _look_up(self, name: str, contact: _Contact) -> asyncio.Future[Any]:
        def look_up() -> None:
            time.sleep(max(0, contact.looked_at + LOOK_UP_AGAIN_S - time.monotonic()))
            try:
                contact.handle = ray.get_actor(name, NAMESPACE)
            except ValueError:
                contact.looked_at = time.monotonic()

        if contact.lookup is None or contact.lookup.done():
            contact.lookup = asyncio.get_running_loop().run_in_executor(None, look_up)
        return contact.lookup

    def _settle(self, contact: _Contact, answer: asyncio.Future[Any], done: Any) -> None:
        contact.unanswered -= 1
        error = done.exception()
        if isinstance(error, ActorDiedError):
            contact.handle = None  # another actor may take the name
        elif isinstance(error, RayTaskError):
            logger.error("an actor failed: %s", error)
        if answer.done():
            return
        if error:
            answer.set_exception(Unreachable(sent=True))
        else:
            answer.set_result(done.result())
