"""The host's part in a batch's tokens, revocations and secrets. The guest never sees a key."""

import time
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from shoal import revocations, vault
from shoal.runs import Run, State, Write
from shoal.sandbox.protocol import Broken, GetSecret, GuestOutcome, MintToken
from shoal.tokens import Token

if TYPE_CHECKING:
    from shoal.settings import Settings

Issuer = tuple[str, bytes]  # an app's id, and its secret


class Credentials:
    """They last for one entry into the guest."""

    def __init__(self, state: State, issuer: Issuer | None) -> None:
        """A program that is not an app's current one has no issuer, and so none of these."""
        self._state, self._issuer = state, issuer

    def answer(self, question: MintToken | GetSecret, run: Run) -> dict[str, Any]:
        if self._issuer is None:
            raise Broken("TRAP", "The app asked for a token or a secret before it was deployed")
        app, secret = self._issuer
        if isinstance(question, GetSecret):
            return {"value": vault.read(self._state, secret, question.name)}
        now = run.now or self._now
        stamp = revocations.stamp(self._state, question.subject, now, question.revokes)
        # The writes that would justify a dry run's token are dropped, so it expires at time 0.
        ttl = -now if run.dry else question.ttl
        token = Token.of_user(app, question.subject, stamp, now, ttl)
        return {"token": token.signed(secret)}

    def revoke(self, subjects: list[str], run: Run, settings: "Settings") -> list[Write]:
        began, limit = run.now or self._now, settings.max_revocations
        return revocations.revoke(self._state, subjects, began, time.time(), limit)

    def redact(self, claimed: GuestOutcome) -> None:
        """Hide all of the app's secrets: a run may have one that an earlier run read."""
        claimed.log = [self._redacted(line) for line in claimed.log]
        if claimed.failure:
            claimed.failure.message = self._redacted(claimed.failure.message)

    @cached_property
    def _now(self) -> float:
        return time.time()

    @cached_property
    def _redacted(self) -> Callable[[str], str]:
        return vault.redactor(self._state, self._issuer[1]) if self._issuer else str
