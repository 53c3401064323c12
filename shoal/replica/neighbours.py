"""What lies outside a replica's own state: other apps, locks, and allowed hosts."""

import asyncio
import contextlib
import time
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from shoal.abi import Method
from shoal.abi_copy import AbiCopy
from shoal.app_group import AppGroup
from shoal.chains import Chain
from shoal.directory.client import Directory
from shoal.directory.tables import Deployment
from shoal.errors import ShoalError
from shoal.mail import Post
from shoal.network import Network
from shoal.replica.turns import Home
from shoal.runs import FetchAsk, LockAsk
from shoal.tokens import caller_in
from shoal.waiting import Tasks

# Calls between apps wait for each other, so a narrow window would make a chain wait for itself.
WINDOW = 64
POLL_S = 3


@dataclass(slots=True)
class Neighbour:
    group: AppGroup
    _code: AbiCopy = field(init=False)

    def __post_init__(self) -> None:
        self._code = AbiCopy(self.group)

    @property
    def deployment(self) -> Deployment:
        return self.group.app

    async def method(self, name: str, deadline: float, *, to_read: bool = False) -> Method | None:
        """A copy of the ABI may be old, so what would lead to a refusal is asked again."""
        method = (await self._code.follow(deadline - time.monotonic())).methods.get(name)
        if not method or (to_read and not method.declared_view):
            await self._code.refresh()
        return self._code.methods.get(name)


class Neighbours:
    """It remembers the apps that it has found, until the directory says that they have changed."""

    def __init__(self, home: Home, network: Network, nodes: list[str], here: str) -> None:
        self._home, self._network, self._here = home, network, here
        self.directory = Directory(network, nodes, here, home.settings)
        self._known: dict[str, Neighbour] = {}
        self._following: asyncio.Task[None] | None = None
        self._tasks = Tasks()

    def close(self) -> None:
        self._tasks.cancel()

    async def stay_awake(self) -> None:
        await self.directory.run("call", "wake", id=self._home.id, dozing=True)

    async def find(self, name: str, deadline: float, *, afresh: bool = False) -> Neighbour | None:
        """An app of the same owner or organization, which may still be founding."""
        known = self._known.get(name)
        if afresh or not known or known.deployment.stage != "live":
            await self._look_up([name], deadline - time.monotonic())
        return self._known.get(name)

    async def live(self, name: str, deadline: float) -> Neighbour:
        found = await self.find(name, deadline)
        if not found or found.deployment.stage != "live":
            raise no_app(name)
        return found

    async def chain_to(self, callee: Neighbour, chain: Chain, deadline: float) -> Chain:
        """The chain with its caller's name in the callee, and role in its organization."""
        if chain.only_in not in (None, callee.deployment.id):
            chain = replace(chain, caller=None, role=None, only_in=None)
        chain = self._seen_from(callee.deployment.name, chain)
        organization = callee.deployment.organization
        if organization == chain.organization:
            return chain
        role = organization and await self.directory.run(
            "strong",
            "role_in",
            caller=chain.caller,
            name=organization,
            wait_s=deadline - time.monotonic(),
        )
        return replace(chain, role=role, organization=organization)

    async def hand_over(self, post: Post, deadline: float) -> None:
        group = (await self.live(post.message.app, deadline)).group
        post.message.chain = self._seen_from(post.message.app, post.message.chain)
        await group.run("call", "__post", {"all": [post]}, wait_s=deadline - time.monotonic())

    async def lock(self, ask: LockAsk, holder: str, deadline: float) -> None:
        group = (await self.live(self._home.name, deadline)).group
        args = {"name": ask.name, "holder": holder, "ttl_s": ask.ttl_s}
        await group.run("strong", "__lock", args, wait_s=deadline - time.monotonic())

    def unlock(self, holder: str) -> None:
        async def release(own: Neighbour) -> None:
            with contextlib.suppress(ShoalError):  # then the locks end with their time, or leader
                await own.group.run("strong", "__unlock", {"holder": holder})

        if own := self._known.get(self._home.name):
            self._tasks.start(release(own))

    async def fetch(self, ask: FetchAsk, deadline: float) -> bytes:
        from shoal import fetch  # few apps need an HTTP client

        name = self._home.name
        if not fetch.is_allowed(ask.url, (await self.live(name, deadline)).deployment.fetch):
            await self._look_up(
                [name], deadline - time.monotonic()
            )  # it may have just been allowed
        allowed = (await self.live(name, deadline)).deployment.fetch
        return await fetch.fetch(ask, allowed, deadline - time.monotonic(), self._home.settings)

    def _seen_from(self, app: str, chain: Chain) -> Chain:
        return replace(chain, caller=caller_in(app, chain.caller, self._home.name))

    async def _look_up(self, names: list[str], wait_s: float) -> None:
        found = await self.directory.run(
            "strong", "neighbours", id=self._home.id, wanted=names, wait_s=wait_s
        )
        for name, app in zip(names, msgspec.convert(found, list[Deployment | None]), strict=True):
            known = self._known.get(name)
            if known and app and known.deployment.id == app.id:
                known.group.follow(app)
                continue
            if known:
                self._known.pop(name).group.close(no_app(name))
            if app:
                group = AppGroup(
                    self._network, self.directory, app, self._here, self._home.settings, WINDOW
                )
                self._known[name] = Neighbour(group)
        if self._known and not self._following:
            self._following = self._tasks.start(self._follow())

    async def _follow(self) -> None:
        seen = self.directory.index
        while True:
            await self.directory.changed(seen, POLL_S)
            with contextlib.suppress(ShoalError):
                await self._look_up(list(self._known), POLL_S)
                seen = self.directory.index


def no_app(name: str) -> ShoalError:
    return ShoalError(
        "APP_NOT_FOUND", f"there is no app {name!r} of this app's owner or organization"
    )
