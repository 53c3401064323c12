"""One app under test, as one caller reaches it."""

import hashlib
import secrets
import time
from collections.abc import Coroutine, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal, Protocol, Self, TypeVar

from shoal import values, vault
from shoal.chains import Chain
from shoal.chunks import CHUNK_BYTES
from shoal.client.wire import Encoder, Event, Json, exception
from shoal.directory.tables import Role
from shoal.errors import ShoalError
from shoal.events import reaches, split
from shoal.group import Group
from shoal.jobs import Call, Job, pack
from shoal.names import secret_name
from shoal.node import FIRST_ACCOUNT
from shoal.sandbox.outgoing import check_size
from shoal.testing.host import HeldReplica

__tracebackhide__ = True  # pytest then shows a failure at the test's own line

T = TypeVar("T")


class Wait(Protocol):
    """Does some work on the replicas' event loop."""

    def __call__(self, work: Coroutine[Any, Any, T]) -> T: ...


def explained(replica: HeldReplica, wait: Wait, work: Coroutine[Any, Any, T]) -> T:
    """Does the work. Errors are raised as by the client, with what the app logged meanwhile."""
    earlier = {id(line): line for line in wait(replica.app_log())}
    try:
        return wait(work)
    except ShoalError as error:
        raised = exception(error.failure)
        for line in wait(replica.app_log()):
            if id(line) not in earlier:
                raised.add_note(line.text)
        raise raised from None


@dataclass(frozen=True)
class App:
    name: str
    warnings: list[str]  # of its deploy
    _replica: HeldReplica = field(repr=False)
    _group: Group = field(repr=False)
    _wait: Wait = field(repr=False)
    caller: str | None = FIRST_ACCOUNT
    role: Role | None = None
    passkey: bool = False
    idempotency_key: str | None = None

    def by(self, caller: str | None, role: Role | None = None, *, passkey: bool = False) -> Self:
        """The same app for another caller: an account, "user:NAME", or None for nobody.

        With `passkey`, the caller confirms each call that needs it.
        """
        return replace(self, caller=caller, role=role, passkey=passkey)

    def options(self, *, idempotency_key: str | None) -> Self:
        return replace(self, idempotency_key=idempotency_key)

    def call(self, method: str, /, **args: object) -> Any:
        """Run a method, commit its changes, and give its result. Its messages stay pending."""
        return self._run("call", method, args)

    def view(self, method: str, /, **args: object) -> Any:
        """Run a method without keeping its changes, and give its result."""
        return self._run("strong", method, args)

    def events(self, kind: str | None = None) -> list[Event]:
        """All that the app has emitted, or all of one kind, that this caller's stream would get."""

        async def read() -> list[Event]:
            found, after = [], 0
            while page := self._replica.service.reader.events(after).events:
                after = page[-1][0]
                for position, event in page:
                    if reaches(event.audience, self.caller) and kind in (None, event.kind):
                        (index, seq), data = split(position), values.decode(event.data)
                        found.append(Event(index=index, seq=seq, kind=event.kind, data=data))
            return found

        return self._wait(read())

    def pending(self) -> list[Json]:
        """What it has yet to send, as `{endpoint, args, due}`. A ready message has no due."""

        async def read() -> list[Json]:
            return [
                {
                    "endpoint": f"{message.app}.{message.method}",
                    "args": values.decode(message.args),
                    "due": datetime.fromtimestamp(due, UTC) if due else None,
                }
                for due, _, message in self._replica.service.reader.outbox.everything()
                if due is not None
            ]

        return self._wait(read())

    def parked(self) -> list[Json]:
        """The messages that it has given up on, as the client gives them."""
        found: list[Json] = []
        while page := self._own("strong", "__parked", after=_position(found[-1]) if found else 0):
            found += page
        return found

    def replay(self, message: Json) -> None:
        """Make one of `parked()` pending again."""
        self._own("call", "__replay", position=_position(message))

    def logs(self) -> list[str]:
        """What it has printed or logged, with the tracebacks of its failures."""
        return [line.text for line in self._wait(self._replica.app_log())]

    def set_secret(self, name: str, value: str) -> None:
        sealed = vault.seal(self._replica.home.secret, secret_name(name), value)
        self._own("call", "__set_secret", name=name, sealed=sealed)

    def put_blob(self, data: bytes) -> str:
        """Upload bytes, and give the id. They expire unless a method keeps them."""

        def step(method: str, *args: object) -> Any:
            return self._send(Job("call", [Call(method, pack(args))], source="shoal"))

        id, upload = hashlib.sha256(data).hexdigest(), step("__begin_upload")
        for number, start in enumerate(range(0, len(data), CHUNK_BYTES)):
            step("__add_chunk", upload, number, data[start : start + CHUNK_BYTES])
        step("__finish_upload", upload, id, len(data))
        return id

    def _run(self, kind: Literal["call", "strong"], method: str, args: Json) -> Any:
        settings = self._replica.home.settings
        text = values.encode(plain(args))
        check_size("The call", len(text), settings.max_args_bytes)
        values.parse(text, name="args", code="INVALID_ARGS", max_nesting=settings.max_nesting)
        call = Call(method, text, self.idempotency_key, values.digest_call(method, text))
        if self.passkey:  # a challenge begins with its expiry
            call.challenge = f"{time.time() + 60:012.0f}{secrets.token_hex(8)}"
        return self._send(Job(kind, [call], Chain(self.caller, self.role)))

    def _own(self, kind: Literal["call", "strong"], method: str, **args: object) -> Any:
        return self._send(Job(kind, [Call(method, values.encode(args))], source="shoal"))

    def _send(self, job: Job) -> Any:
        async def send() -> bytes:
            wait_s = self._replica.home.settings.request_seconds
            return await self._group.send(job, time.monotonic() + wait_s)

        return values.decode(explained(self._replica, self._wait, send()))["result"]


def plain(args: Mapping[str, object]) -> Json:
    """Arguments in the JSON form in which the client sends them."""
    return dict(values.decode(Encoder().body(args=dict(args)))["args"])


def _position(parked: Json) -> int:
    return int(parked["id"].rpartition("-")[2])
