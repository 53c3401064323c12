"""Reaching actors by name, through handles that are kept."""

import asyncio
import logging
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import ray
from ray.core.generated import gcs_pb2
from ray.exceptions import ActorDiedError, RayError, RayTaskError

from shoal.network import Unreachable
from shoal.waiting import Signal

NAMESPACE = "shoal"
COORDINATOR = "coordinator"
# Calls to a paused actor never fail, so they would pile up without end.
MAX_UNANSWERED = 128
LOOK_UP_AGAIN_S = 0.05
# Only Ray's head knows the names, and while it is gone a look-up doesn't return.
LOOK_UP_S = 3
LOOK_UPS_AT_ONCE = 8
ALIVE = vars(gcs_pb2)["ActorTableData"].ALIVE

logger = logging.getLogger(__name__)


def replica_name(group: str, node: str) -> str:
    return f"replica/{group}/{node}"


@dataclass(slots=True)
class _Contact:
    handle: Any = None
    lookup: asyncio.Future[Any] | None = None
    waiting: asyncio.Future[Any] | None = None  # for the look-up, but not for long
    looked_at: float = 0
    unanswered: int = 0


class RayNetwork:
    def __init__(self) -> None:
        self.met, self.found = 0, Signal()  # how many look-ups have found an actor, and when
        self._contacts: dict[str, _Contact] = {}
        self._looking = ThreadPoolExecutor(LOOK_UPS_AT_ONCE, "look-up")

    def ask(self, group: str, node: str, method: str, *args: Any) -> asyncio.Future[Any]:
        return self._ask_actor(replica_name(group, node), method, *args)

    def ask_coordinator(self, method: str, *args: Any) -> asyncio.Future[Any]:
        return self._ask_actor(COORDINATOR, method, *args)

    def greet(self, group: str, node: str) -> None:
        """See to it that this replica can be reached without Ray's head.

        A handle learns where its actor is, and follows it from then on, only once it is called.
        """
        name = replica_name(group, node)
        contact = self._contact(name)
        known = contact.handle is not None and contact.handle._get_local_state() == ALIVE
        if not known and not contact.unanswered:
            self._ask_actor(name, "__ray_ready__").cancel()  # the answer is of no interest

    def _contact(self, name: str) -> _Contact:
        return self._contacts.get(name) or self._contacts.setdefault(name, _Contact())

    def _ask_actor(self, name: str, method: str, *args: Any) -> asyncio.Future[Any]:
        contact = self._contact(name)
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
            except (ValueError, RayError):
                contact.looked_at = time.monotonic()

        def count(_: object) -> None:
            if contact.handle is not None:
                self.met += 1
                self.found.fire()

        if contact.lookup is None or contact.lookup.done():
            contact.lookup = asyncio.get_running_loop().run_in_executor(self._looking, look_up)
            contact.lookup.add_done_callback(count)
        if contact.waiting is None or contact.waiting.done():
            waiting = asyncio.wait([contact.lookup], timeout=LOOK_UP_S)
            contact.waiting = asyncio.create_task(waiting)
        return contact.waiting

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
