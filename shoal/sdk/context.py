"""A run in progress, as its method sees it."""

import re
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import UTC, datetime
from inspect import isawaitable
from typing import Any, Literal

from shoal.sdk import blobs, credentials, fetches, messages
from shoal.sdk.attempt import DECLARED_VIEWS, Attempt
from shoal.sdk.blobs import Blobs
from shoal.sdk.collection import Collection
from shoal.sdk.credentials import MAX_REVOKES, SALT_BYTES, Secrets
from shoal.sdk.errors import Mismatch, SafetyException
from shoal.sdk.fetches import Fetched
from shoal.sdk.host import dumps
from shoal.sdk.layout import STORAGE
from shoal.sdk.messages import MAX_LOCK_LENGTH, Outbox, Target, seconds
from shoal.sdk.replay import Replay, Running
from shoal.sdk.scalars import text
from shoal.sdk.web import Request

MAX_KIND_LENGTH = 128


class Context:
    """The first argument of every method."""

    __slots__ = ("_attempt",)

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    @property
    def caller(self) -> str | None:
        """The calling account, or "user:" and a token's subject, or None if there is neither."""
        return self._attempt.run.get("caller")

    @property
    def role(self) -> Literal["owner", "admin", "member"] | None:
        """The caller's standing in the app's organization."""
        return self._attempt.run.get("role")

    @property
    def now(self) -> datetime:
        """The run's time, in UTC. It stands still while the run lasts."""
        return datetime.fromtimestamp(self._attempt.now, UTC)

    @property
    def readonly(self) -> bool:
        """Whether this run may only read. Its changes and events will be dropped."""
        return "readonly" in self._attempt.run

    @property
    def trail(self) -> list[str]:
        """The hops that led here, with this run's own last."""
        return self._attempt.batch.host.trail(self._attempt.ordinal)

    @property
    def idempotency_key(self) -> str:
        """The same in every retry of this run."""
        return self._attempt.batch.host.key(self._attempt.ordinal)

    @property
    def storage(self) -> Collection[Any]:
        """An unmanaged method's raw keys, each with any JSON value."""
        if STORAGE not in self._attempt.tables:
            self._attempt.open(STORAGE)
        return Collection(STORAGE)

    @property
    def blobs(self) -> Blobs:
        """The app's blobs. What the run does to them commits with it."""
        return Blobs(self._attempt)

    @property
    def secrets(self) -> Secrets:
        """What the app's owner has set, by name."""
        return Secrets(self._attempt)

    @property
    def request(self) -> Request:
        """The HTTP request, less shoal's credentials. Only a run that a route began has one."""
        if not (found := self._attempt.ask("request")["request"]):
            raise RuntimeError("This run has no ctx.request, since no route began it")
        return Request(**found | {"body": b64decode(found["body"])})

    def token(self, subject: str, ttl: float) -> str:
        """A credential for `ttl` seconds. It reaches this app only, as "user:" + subject."""
        attempt, subject, ttl = self._attempt, credentials.subject(subject), credentials.ttl(ttl)
        revokes = attempt.revokes.count(subject)
        return str(attempt.ask("token", subject=subject, ttl=ttl, revokes=revokes)["token"])

    def revoke(self, subject: str) -> None:
        """When the run commits, end all the tokens that a subject has been given so far."""
        attempt = self._attempt
        if attempt.kind in ("effect", "computation", "condition"):
            raise RuntimeError("ctx.revoke changes state: make the method a transition")
        if len(attempt.revokes) >= MAX_REVOKES:
            raise ValueError(f"A run may revoke {MAX_REVOKES:,} times: do it in parts")
        attempt.revokes += (credentials.subject(subject),)

    def hash_password(self, text: str) -> Running[str]:
        """A salted Argon2id hash, to store in place of the password."""
        replay = self._replay("hash_password")
        salt = b64encode(self._attempt.random_bytes(SALT_BYTES)).decode()
        ask = {"op": "hashPassword", "password": credentials.password(text), "salt": salt}
        return replay.expect("ctx.hash_password", replay.ask(ask))

    def check_password(self, text: str, hash: str | None) -> Running[bool]:
        """Whether it fits the hash. For an unknown user give None: that takes as long to refuse."""
        replay = self._replay("check_password")
        password, hash = credentials.password(text), credentials.password_hash(hash)
        ask = {"op": "checkPassword", "password": password, "hash": hash}
        return replay.expect("ctx.check_password", replay.ask(ask))

    def emit(self, kind: str, data: object = None, audience: Iterable[str] | None = None) -> None:
        """Publish an event when the run commits. With `audience`, only those callers see it."""
        if type(kind) is not str or not 0 < len(kind) <= MAX_KIND_LENGTH:
            raise ValueError(f"An event's kind must be a str of 1 to {MAX_KIND_LENGTH} characters")
        if isinstance(audience, str):
            raise TypeError(f"An audience is a list of callers: write [{audience!r}]")
        part = "kind"
        try:
            event: dict[str, Any] = {"kind": text(kind)}
            part = "data"
            event["data"] = self._attempt.batch.encode_any(data)
            if audience is not None:
                part = "audience"
                event["audience"] = [text(caller) for caller in audience]
        except Mismatch as mismatch:
            raise mismatch.under(f"The event's {part}") from None
        self._attempt.events.append(event)

    def discard(self) -> None:
        """Drop the changes, events and messages so far. Objects read before are no longer saved."""
        for table in self._attempt.tables.values():
            table.discard()
        if self._attempt.changed_blobs:
            blobs.ask(self._attempt, "discardBlobs")
        self._attempt.events.clear()
        self._attempt.outbox, self._attempt.revokes = None, ()

    def call(self, endpoint: Target, args: object = None) -> Running[Any]:
        """The JSON result of "store.orders.approve", or of the app's own ".walk"."""
        replay = self._replay("call")
        ask = {"op": "call", **self._message(endpoint, args)}
        return replay.expect(f"ctx.call({ask['endpoint']!r})", replay.ask(ask))

    def gather(self, *calls: Awaitable[Any], return_exceptions: bool = False) -> Running[list[Any]]:
        """Several at once. All have ended when it returns, or raises the first one's exception."""
        replay = self._replay("gather")
        if not all(map(isawaitable, calls)):
            raise TypeError("gather takes calls that aren't awaited yet, as in ctx.gather(*calls)")
        return replay.expect("ctx.gather", replay.gather(calls, return_exceptions))

    def fetch(
        self,
        url: str,
        method: str = "GET",
        headers: Mapping[str, str] | None = None,
        body: bytes | str | None = None,
        json: object = None,
        timeout: float | None = None,
    ) -> Running[Fetched]:
        """An HTTP request, made at least once, to a host that the operator has allowed."""
        replay = self._replay("fetch")
        if json is not None:
            if body is not None:
                raise TypeError("Give body or json, not both")
            try:
                body = dumps(self._attempt.batch.encode_any(json))
            except Mismatch as mismatch:
                raise mismatch.under("json") from None
            headers = fetches.with_json_type(headers or {})
        ask = fetches.request(url, method, headers or {}, body, timeout)

        async def fetch() -> Fetched:
            return fetches.response(await replay.ask(ask))

        return replay.expect("ctx.fetch", fetch())

    def lock(self, name: str, ttl: float = 30) -> AbstractAsyncContextManager[None, None]:
        """An advisory lock among this app's runs. It is held until the run has ended."""
        replay = self._replay("lock")
        if not 0 < len(text(name)) <= MAX_LOCK_LENGTH:
            raise ValueError(f"A lock's name must have 1 to {MAX_LOCK_LENGTH} characters")
        ask = {"op": "lock", "name": name, "ttl": seconds("ttl", ttl, zero=False)}
        return _Lock(replay.expect(f"ctx.lock({name!r})", replay.ask(ask, same_as=["lock", name])))

    def task(
        self,
        endpoint: Target,
        args: object = None,
        on_success: Target | None = None,
        on_failure: Target | None = None,
        retry: Sequence[float] | None = None,
    ) -> None:
        """Call a method durably once this run has committed. `retry` lists waits in seconds."""
        attempt, task = self._attempt, self._message(endpoint, args)
        reached = [task["endpoint"]]
        for field, target in (("onSuccess", on_success), ("onFailure", on_failure)):
            if target is not None:
                task[field] = messages.endpoint(target, attempt.batch.own_name)
                reached.append(task[field])
        if retry is not None:
            task["retry"] = messages.waits(retry)
        if attempt.kind in DECLARED_VIEWS:
            attempt.replay = attempt.replay or Replay(())
            for each in reached:
                attempt.replay.assume({"op": "mayRead", "endpoint": each})
        self._outbox().tasks.append(task)

    def delay(
        self,
        endpoint: Target,
        args: object = None,
        *,
        interval: float,
        overdue: float | None = None,
        unchained: bool = False,
    ) -> str:
        """Call a method in `interval` seconds, unless it is `overdue` seconds late. Gives an id."""
        task = self._message(endpoint, args)
        self._refuse_in_view(task["endpoint"])
        id = self._attempt.random_bytes(16).hex()
        task.update(id=id, interval=seconds("interval", interval), unchained=bool(unchained))
        if overdue is not None:
            task["overdue"] = seconds("overdue", overdue)
        self._outbox().tasks.append(task)
        return id

    def cancel(self, id: str) -> None:
        """Drop a delay of this app's, unless it has run already."""
        self._refuse_in_view("ctx.cancel")
        if not (isinstance(id, str) and re.match(messages.ID, id)):
            raise ValueError(f"cancel takes an id that ctx.delay gave, not {id!r:.100}")
        self._outbox().cancel(id)

    def _message(self, target: Target, args: object) -> dict[str, Any]:
        batch = self._attempt.batch
        return {
            "endpoint": messages.endpoint(target, batch.own_name),
            "args": messages.arguments(args, batch.encode_any),
        }

    def _outbox(self) -> Outbox:
        self._attempt.outbox = self._attempt.outbox or Outbox()
        return self._attempt.outbox

    def _replay(self, what: str) -> Replay:
        if not (self._attempt.awaits and self._attempt.replay):
            raise RuntimeError(
                f"ctx.{what} must be awaited, in a method that is `async def`. "
                "A plain def can call others with ctx.task"
            )
        return self._attempt.replay

    def _refuse_in_view(self, endpoint: str) -> None:
        if self._attempt.kind in DECLARED_VIEWS:
            trail = self.trail
            name = messages.spoken(endpoint, trail)
            raise SafetyException(f"'{name}' may change state, and this call may only read", trail)


class _Lock:
    def __init__(self, taking: Awaitable[Any]) -> None:
        self._taking: Awaitable[Any] | None = taking

    async def __aenter__(self) -> None:
        if self._taking:
            await self._taking
            self._taking = None

    async def __aexit__(self, *error: object) -> None:
        """The host lets go, and only after the run has committed what it did under the lock."""
