"""One app, as the async client reaches it."""

import asyncio
import contextlib
import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self, TypeVar, cast
from urllib.parse import quote, urlencode

import httpx

from shoal.client import backups, tables
from shoal.client.backups import Progress
from shoal.client.credentials import StrPath
from shoal.client.nodes import Request
from shoal.client.session import Seen, Sessions
from shoal.client.streams import AsyncStream, Roster, frames
from shoal.client.tables import Table
from shoal.client.wire import Answer, Event, Json, Present, Update
from shoal.errors import ShoalError
from shoal.names import account_name, secret_name
from shoal.sdk import AppError

Consistency = Literal["strong", "stale"]

T = TypeVar("T")

UPLOAD_S = 60
DIGESTS_S = 60
DOWNLOAD_ATTEMPTS = 3


@dataclass(frozen=True)
class AsyncApp:
    name: str
    _sessions: Sessions = field(repr=False)
    idempotency_key: str | None = None
    consistency: Consistency | None = None
    min_index: int | None = None
    node: str | None = None

    def options(
        self,
        *,
        idempotency_key: str | None = None,
        consistency: Consistency | None = None,
        min_index: int | None = None,
        node: str | None = None,
    ) -> Self:
        """The same app, with a key for its calls, or with terms for its views."""
        return replace(
            self,
            idempotency_key=self.idempotency_key if idempotency_key is None else idempotency_key,
            consistency=self.consistency if consistency is None else consistency,
            min_index=self.min_index if min_index is None else min_index,
            node=self.node if node is None else node,
        )

    async def call(self, method: str, /, **args: object) -> Any:
        """Run a method once, and give its result. Calls made at the same time have no order."""
        return (await self._call(method, args, alone=False))["result"]

    async def intent(self, method: str, /, **args: object) -> Answer:
        """As `call`, but gives the whole answer: index, result, events and receipt."""
        return await self._call(method, args, alone=True)

    async def view(self, method: str, /, **args: object) -> Any:
        """Run a method without keeping its changes, and give its result."""
        return (await self.observe(method, **args))["result"]

    async def observe(self, method: str, /, **args: object) -> Answer:
        """As `view`, but gives the whole answer: index, result and receipt."""
        seen = self._seen
        # Who chooses a replica wants to see it as it is, even if it is behind.
        if self.node or self.consistency != "stale" or seen.index <= (self.min_index or 0):
            return await self._view(method, args, self.consistency, self.min_index)
        try:
            return await self._view(method, args, "stale", seen.index)
        except ShoalError as error:
            if error.code != "NOT_CAUGHT_UP":
                raise
        # Someone may have deleted the app and made it again, and then its indexes began anew.
        with seen.recount():
            return await self._view(method, args, "strong", self.min_index)

    def watch(self, method: str, /, **args: object) -> AsyncStream[Update]:
        """A view's index and result: now, and again whenever the result changes.

        If the view comes to fail, the stream raises its error, and can be read on after that.
        """
        query = urlencode({"method": method, "args": self._sessions.current().encoder.json(args)})

        def noted(update: Json) -> Update:
            self._seen.note(update["index"])
            return cast(Update, update)

        return self._stream(f"watch?{query}", {}, noted)

    def events(
        self, start: int | None = None, *, after: str | None = None, kind: str | Iterable[str] = ()
    ) -> AsyncStream[Event]:
        """The events from entry `start` on, or those after the one at "index:seq", or from now."""
        query = [("kind", each) for each in ([kind] if isinstance(kind, str) else kind)]
        if start is not None:
            query.append(("from", str(start)))

        def noted(event: Json) -> Event:
            self._seen.note(event["index"])
            return cast(Event, event)

        headers = {"last-event-id": after} if after else {}
        return self._stream(f"events?{urlencode(query)}", headers, noted)

    async def announce(self, state: object = None) -> float:
        """Say that this account is present. Gives the seconds for which that holds."""
        session = self._sessions.current()
        request = Request("POST", f"{self._path}/presence", session.encoder.body(state=state))
        return float((await session.retries.send(request, "set"))["seconds"])

    async def present(self) -> list[Present]:
        """Who is present now."""
        return list((await self._get("/presence"))["present"])

    def presence(self) -> AsyncStream[list[Present]]:
        """The whole list of who is present: now, and again whenever it changes."""
        return self._stream("presence/stream", {}, Roster().after)

    async def put_blob(self, data: bytes | Path) -> str:
        """Upload bytes or a file, and give the id. It expires unless a method keeps it."""
        body = await asyncio.to_thread(data.read_bytes) if isinstance(data, Path) else data
        if not isinstance(body, bytes):
            raise TypeError(f"put_blob takes bytes or a Path, not {type(data).__name__}")
        headers = {"content-type": "application/octet-stream"}
        request = Request("POST", f"{self._path}/blobs", body, headers, extra_s=UPLOAD_S)
        return str((await self._sessions.current().change(request, "set"))["id"])

    async def get_blob(self, id: str) -> bytes:
        """A blob's bytes, checked against its id."""
        request = Request("GET", f"{self._path}/blobs/{quote(id, safe='')}", stream=True)
        for _ in range(DOWNLOAD_ATTEMPTS):
            response = await self._sessions.current().retries.send(request)
            async with contextlib.aclosing(response):
                with contextlib.suppress(httpx.RequestError):
                    data: bytes = await response.aread()
                    if hashlib.sha256(data).hexdigest() == id:
                        return data
        raise ShoalError("UNAVAILABLE", "the blob's download kept breaking off: try again")

    async def backup(
        self, path: StrPath, *, overwrite: bool = False, progress: Progress | None = None
    ) -> Json:
        """Write a backup of the app to a file, which appears whole or not at all.

        `progress` is told how many bytes have come, and about how many there are in all.
        """
        retries = self._sessions.current().retries
        return await backups.download(retries, self.name, Path(path), overwrite, progress)

    async def record(self) -> Json:
        return await self._get("")

    async def abi(self) -> Json:
        return await self._get("/abi")

    async def storage(self) -> Json:
        return await self._get("/storage")

    async def collections(self) -> list[Json]:
        """Each as `{name, private, keys}`. This, `page` and `digests` are for the app's owner."""
        return Table((await self._get("/collections"))["collections"])

    async def page(
        self,
        collection: str,
        *,
        prefix: str = "",
        after: str | None = None,
        limit: int = 100,
        reverse: bool = False,
    ) -> Json:
        """`{index, entities: [{key, value}], next}`. Give `next` as `after` until it is None."""
        terms = {"prefix": prefix, "after": after, "limit": limit, "reverse": reverse}
        query = urlencode({name: term for name, term in terms.items() if term is not None})
        return tables.page(await self._get(f"/collections/{quote(collection, safe='')}?{query}"))

    async def digests(self) -> Json:
        """`{replicas: [{node, appliedIndex, rows, digest}], agree}`, of all of the app's state."""
        request = Request("GET", f"{self._path}/digests", extra_s=DIGESTS_S)
        return tables.digests(await self._sessions.current().retries.send(request))

    async def compare(self, method: str, /, **args: object) -> Table:
        """A stale view on each replica, as `{node, index, result}` or `{node, error}`."""

        async def on(node: str) -> Json:
            try:
                answer = await self.options(node=node).observe(method, **args)
            except (ShoalError, AppError) as error:
                return {"node": node, "error": str(error)}
            return {"node": node, "index": answer["index"], "result": answer["result"]}

        return Table(await asyncio.gather(*map(on, (await self.record())["replicas"])))

    async def replicas(self) -> Table:
        """Each replica's role and positions. This and `hand_over` need the ops key."""
        for app in (await self._sessions.current().get("/ops/status"))["apps"]:
            if app["app"] == self.name:
                return tables.replicas(app)
        raise ShoalError("APP_NOT_FOUND", f"there is no app {self.name!r}")

    async def hand_over(self, node: str) -> Json:
        """Make the replica on `node` lead."""
        session = self._sessions.current()
        path = f"/ops/apps/{quote(self.name, safe='')}/leader"
        led: Json = await session.change(
            Request("POST", path, session.encoder.body(node=node)), "set"
        )
        return led

    async def logs(self) -> list[Json]:
        """What the app has printed or logged lately, oldest first."""
        return list((await self._get("/logs"))["lines"])

    async def delete(self) -> None:
        """Delete the app and all its data."""
        await self._sessions.current().change(Request("DELETE", self._path), "once")
        self._sessions.seen.pop(self.name, None)

    async def add_member(self, account: str) -> None:
        await self._change_member("PUT", account)

    async def remove_member(self, account: str) -> None:
        await self._change_member("DELETE", account)

    async def token(self, subject: str | None = None, *, ttl: float) -> str:
        """A credential for this app only: the caller's own, or from its owner, for a subject."""
        session = self._sessions.current()
        body = session.encoder.body(subject=subject, ttl=ttl)
        request = Request("POST", f"{self._path}/tokens", body)
        return str((await session.retries.send(request, "set"))["token"])

    async def revoke(self, subject: str) -> None:
        """End all the tokens that a subject has been given so far."""
        # A bare "." or ".." would be taken as a step in the path.
        path = f"{self._path}/tokens/{quote(subject, safe='').replace('.', '%2E')}"
        await self._sessions.current().retries.send(Request("DELETE", path), "set")

    async def secrets(self) -> list[str]:
        """Their names. Nothing gives a value back."""
        return list((await self._get("/secrets"))["secrets"])

    async def set_secret(self, name: str, value: str) -> None:
        session, path = self._sessions.current(), f"{self._path}/secrets/{secret_name(name)}"
        await session.retries.send(Request("PUT", path, session.encoder.body(value=value)), "set")

    async def delete_secret(self, name: str) -> None:
        request = Request("DELETE", f"{self._path}/secrets/{secret_name(name)}")
        await self._sessions.current().retries.send(request, "set")

    @property
    def _path(self) -> str:
        return f"/apps/{self.name}"

    @property
    def _seen(self) -> Seen:
        return self._sessions.seen[self.name]

    async def _get(self, route: str) -> Json:
        answer: Json = await self._sessions.current().get(self._path + route)
        return answer

    async def _call(self, method: str, args: Json, *, alone: bool) -> Answer:
        session, seen = self._sessions.current(), self._seen
        text = session.encoder.body(method=method, args=args, idempotencyKey=self.idempotency_key)
        # A stream that was asked for before this call must get its events.
        if opening := session.opening.get(self.name):
            await asyncio.wait(opening)
        calls = session.calls(self.name)
        answer: Answer = await (calls.alone(text) if alone else calls.together(text))
        seen.note(answer["index"])
        return answer

    async def _view(
        self, method: str, args: Json, consistency: Consistency | None, min_index: int | None
    ) -> Answer:
        session, seen = self._sessions.current(), self._seen
        body = session.encoder.body(
            method=method, args=args, consistency=consistency, minIndex=min_index, node=self.node
        )
        answer: Answer = await session.retries.send(Request("POST", f"{self._path}/views", body))
        seen.note(answer["index"])
        return answer

    def _stream(
        self, route: str, headers: dict[str, str], item: Callable[[Json], T]
    ) -> AsyncStream[T]:
        session = self._sessions.current()
        request = Request("GET", f"{self._path}/{route}", headers=headers, stream=True)
        stream = AsyncStream(frames(session.retries, request), item)
        session.opening[self.name].add(stream.opening)
        stream.opening.add_done_callback(session.opening[self.name].discard)
        return stream

    async def _change_member(self, verb: str, account: str) -> None:
        request = Request(verb, f"{self._path}/members/{account_name(account)}")
        await self._sessions.current().retries.send(request, "set")
