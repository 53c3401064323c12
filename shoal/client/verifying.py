"""Attesting an app's replicas, and holding each answer to their keys."""

import asyncio
import contextlib
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from shoal import values
from shoal.client.nodes import Nodes, Request
from shoal.client.retries import Kind, Retries
from shoal.errors import ShoalError
from shoal.trust import checks
from shoal.trust.forms import ReplicaClaim

_SIGNED = re.compile(r"/apps/([^/]+)/(?:intents|views|batch)")


@dataclass
class Attested:
    root: bytes
    replicas: dict[str, ReplicaClaim] = field(default_factory=dict)


@dataclass
class Trust:
    """Whose receipts a client checks. It outlasts the client's sessions."""

    root: bytes | None  # if it checks those of every app
    apps: dict[str, Attested] = field(default_factory=dict)


class VerifyingRetries(Retries):
    def __init__(self, nodes: Nodes, retry_s: float, trust: Trust) -> None:
        super().__init__(nodes, retry_s)
        self._trust = trust
        self._attesting: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def verify_cluster(self, app: str, root: bytes) -> list[ReplicaClaim]:
        record = await self.send(Request("GET", f"/apps/{app}"))
        claims = await self._attest(app, root)
        checks.check_whole(record, claims)
        self._trust.apps[app] = Attested(root, {claim.node: claim for claim in claims})
        return claims

    async def send(self, request: Request, kind: Kind = "read") -> Any:
        trust = self._trust
        if not (trust.root or trust.apps) or not (signed := _SIGNED.fullmatch(request.path)):
            return await super().send(request, kind)
        app = signed[1]
        if trust.root and app not in trust.apps:
            await self._learn(app, trust.root, None)  # first, so that an impostor gets no call
        answer = await super().send(request, kind)
        if known := trust.apps.get(app):
            asked = values.decode(request.body or b"")
            try:
                checks.verify_receipt(asked, answer, known.replicas.values())
            except ShoalError:
                # The replica may be new, or have new keys. An error from asking must not get out,
                # as it would say that the call did not run.
                with contextlib.suppress(ShoalError):
                    await self._learn(app, known.root, known)
                checks.verify_receipt(asked, answer, trust.apps[app].replicas.values())
        return answer

    async def _learn(self, app: str, root: bytes, known: Attested | None) -> None:
        """Add the keys of the replicas that answer: one that is down must not stop the calls."""
        async with self._attesting[app]:
            if self._trust.apps.get(app) is known:
                fresh = {claim.node: claim for claim in await self._attest(app, root)}
                self._trust.apps[app] = Attested(root, (known.replicas if known else {}) | fresh)

    async def _attest(self, app: str, root: bytes) -> list[ReplicaClaim]:
        nonce = checks.new_nonce()
        answer = await self.send(Request("GET", f"/apps/{app}/attestation?nonce={nonce}"))
        return checks.attested_replicas(answer, app, root, nonce)
