"""The directory, as gateways and the coordinator use it."""

import asyncio
import contextlib
import hashlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from shoal import chunks
from shoal.chains import Chain
from shoal.directory import DIRECTORY
from shoal.directory.tables import Deployment
from shoal.errors import ShoalError
from shoal.group import Group
from shoal.network import Network, Unreachable

if TYPE_CHECKING:
    from shoal.settings import Settings


class Directory:
    def __init__(
        self, network: Network, nodes: list[str], here: str | None, settings: "Settings"
    ) -> None:
        self.group = Group(network, DIRECTORY, nodes, here, settings)
        self.index = 0  # the highest that any answer has had

    async def run(
        self,
        kind: Literal["call", "strong", "stale"],
        method: str,
        /,
        *,
        caller: str | None = None,
        wait_s: float | None = None,
        **args: Any,
    ) -> Any:
        """A method's result. A stale view is no older than any earlier answer."""
        try:
            index, result = await self.group.run(
                kind, method, args, chain=Chain(caller), min_index=self.index, wait_s=wait_s
            )
        except ShoalError as error:
            if "appCode" in error.details:
                raise ShoalError(error.details["appCode"], error.message) from None
            raise
        self.index = max(self.index, index)
        return result

    async def changed(self, index: int, wait_s: float) -> None:
        """Return as soon as the directory is past `index`, and at the latest after `wait_s`."""
        await asyncio.sleep(0.02)  # so that a burst of changes is one
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(wait_s):
                for node in list(self.group.nodes):
                    with contextlib.suppress(Unreachable):
                        await self.group.ask(node, "passes", index)
                        return
                await asyncio.sleep(wait_s)

    async def all_apps(
        self, kind: Literal["strong", "stale"] = "strong", wait_s: float | None = None
    ) -> list[Deployment]:
        return msgspec.convert(await self.run(kind, "all_apps", wait_s=wait_s), list[Deployment])

    async def awake_apps(self, also: list[str]) -> list[Deployment]:
        return msgspec.convert(await self.run("stale", "awake_apps", also=also), list[Deployment])

    async def wired(self, id: str) -> list[Deployment]:
        return msgspec.convert(await self.run("strong", "wired", id=id), list[Deployment])

    async def put_bundle(self, bundle: bytes, caller: str) -> str:
        hash, pieces = hashlib.sha256(bundle).hexdigest(), chunks.split(bundle)
        if await self.run("call", "begin_bundle", caller=caller, hash=hash, size=len(pieces)):
            for number, data in enumerate(pieces):
                await self.run("call", "put_chunk", hash=hash, number=number, data=data)
        return hash

    async def bundle_chunks(self, hash: str) -> AsyncIterator[tuple[int, str]]:
        number = 0
        while data := await self.run("strong", "get_chunk", hash=hash, number=number):
            yield number, data
            number += 1
