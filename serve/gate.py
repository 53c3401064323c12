"""Who may reach what. The directory decides, and its answers hold until it changes."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from functools import partial
from math import inf
from typing import Literal

import msgspec

from shoal.directory.access import INVITED
from shoal.directory.client import Directory
from shoal.directory.tables import Deployment, Grant
from shoal.errors import ShoalError
from shoal.serve.revoked import Revoked
from shoal.settings import Settings
from shoal.tokens import USER, Token, not_valid
from shoal.waiting import Flights, Signal

POLL_S = 1
QUIET_S = 2  # between polls, unless the nearest replica has news sooner
# Without word from the directory's majority for this long, a revocation may have been missed.
TRUST_S = 4
MAX_GRANTS = 65_536
# Bad keys are never remembered, and a flood of them must leave room for the gate's own polls.
MAX_LOOK_UPS = 8192

Question = tuple[str | Token | None, str | None]  # a key's hash or a token, and an app's name


class Gate:
    def __init__(
        self, directory: Directory, settings: Settings, revoked: Callable[[Deployment], Revoked]
    ) -> None:
        self._directory, self._settings, self._revoked = directory, settings, revoked
        self._grants: dict[Question, Grant] = {}
        self._index = 0  # of the directory, when the grants were given
        self._confirmed_at = -inf
        self._polled = Signal()
        self._looking_up = 0
        self._shared: Flights[Grant] = Flights()

    @property
    def in_touch(self) -> bool:
        return time.monotonic() - self._confirmed_at < TRUST_S

    async def follow(self) -> None:
        while True:
            began = time.monotonic()
            with contextlib.suppress(ShoalError):
                await self._directory.run("strong", "nothing", wait_s=POLL_S)
                self._confirmed_at = began
            self._polled.fire()
            await self._directory.changed(self._directory.index, QUIET_S)

    async def polled(self) -> None:
        await self._polled.wait()

    async def grant(self, question: Question, deadline: float, *, lenient: bool) -> Grant:
        """A `lenient` request is served for a while even if the directory has no majority."""
        if isinstance(token := question[0], Token):
            borne = await self._grant_to_bearer(token, question[1], deadline, lenient=lenient)
            if token.subject and borne.app:
                await self._revoked(borne.app).trust(deadline, lenient=lenient)
            return self._unless_revoked(token, borne)
        if self._index != self._directory.index or len(self._grants) > MAX_GRANTS:
            self._index, self._grants = self._directory.index, {}
        silence_s = time.monotonic() - self._confirmed_at
        lenient = lenient and silence_s < max(TRUST_S, self._settings.gate_grace_seconds)
        if (grant := self._grants.get(question)) and (lenient or silence_s < TRUST_S):
            return grant
        if not lenient:
            return await self._look_up("strong", question, deadline - time.monotonic())
        if silence_s < TRUST_S:
            with contextlib.suppress(_Unanswered):
                return await self._look_up("strong", question, POLL_S)
        return await self._look_up("stale", question, deadline - time.monotonic())

    async def renew(self, question: Question, deadline: float) -> Grant:
        """A lenient grant for a stream that is open. It sends no job to the app."""
        if not isinstance(token := question[0], Token):
            return await self.grant(question, deadline, lenient=True)
        grant = await self._grant_to_bearer(token, question[1], deadline, lenient=True)
        if token.subject and grant.app:
            await self._revoked(grant.app).glance()
        return self._unless_revoked(token, grant)

    async def _grant_to_bearer(
        self, token: Token, app: str | None, deadline: float, *, lenient: bool
    ) -> Grant:
        check_unexpired(token)
        try:
            grant = await self.grant((token.key_hash or INVITED, app), deadline, lenient=lenient)
        except ShoalError as error:
            raise not_valid() if error.code == "APP_NOT_FOUND" else error from None
        if not grant.app or grant.app.id != token.app:
            raise not_valid()
        return Grant(USER + token.subject, grant.app) if token.subject else grant

    def _unless_revoked(self, token: Token, grant: Grant) -> Grant:
        if token.subject and grant.app and self._revoked(grant.app).voids(token):
            raise ShoalError("UNAUTHENTICATED", "this token has been revoked")
        return grant

    async def _look_up(
        self, kind: Literal["strong", "stale"], question: Question, wait_s: float
    ) -> Grant:
        ask = partial(self._ask, kind, question, wait_s)
        if question[0] != INVITED:
            return await ask()
        return await asyncio.shield(self._shared.join((kind, question, self._index), ask))

    async def _ask(
        self, kind: Literal["strong", "stale"], question: Question, wait_s: float
    ) -> Grant:
        key_hash, app = question
        index = self._directory.index
        if self._looking_up >= MAX_LOOK_UPS:
            raise ShoalError("OVERLOADED", "this node has too many keys to check: try again")
        self._looking_up += 1
        try:
            found = await self._directory.run(
                kind, "grant", key_hash=key_hash, name=app, wait_s=wait_s
            )
        except ShoalError as error:
            if error.code == "OVERLOADED":
                raise
            raise _Unanswered from None
        finally:
            self._looking_up -= 1
        if found is None:
            raise ShoalError("UNAUTHENTICATED", "this key is not known, or has been revoked")
        grant = msgspec.convert(found, Grant)
        # A refusal is not remembered, so that a new app or member is let in at once.
        if app and not grant.app:
            raise app_not_found(app) if key_hash else no_key()
        if index == self._index == self._directory.index:
            self._grants[question] = grant
        return grant


class _Unanswered(ShoalError):
    def __init__(self) -> None:
        super().__init__(
            "UNAVAILABLE",
            "this node can't check the key, as it can't reach a majority of the nodes",
        )


def check_unexpired(token: Token) -> None:
    if token.expires <= time.time():
        raise ShoalError("UNAUTHENTICATED", "this token has expired")


def app_not_found(app: str) -> ShoalError:
    return ShoalError("APP_NOT_FOUND", f"there is no app {app!r} that this key reaches")


def no_key() -> ShoalError:
    return ShoalError("UNAUTHENTICATED", "send a key, as `Authorization: Bearer KEY`")
