"""An app's ABI, as a gateway or another app holds it. An upgrade outdates it."""

import contextlib
from typing import Literal

import msgspec

from shoal.abi import Abi, Method
from shoal.app_group import AppGroup
from shoal.directory.client import Directory
from shoal.errors import ShoalError

REFRESH_S = 1


class AbiCopy:
    def __init__(self, group: AppGroup) -> None:
        self.abi = Abi()
        self.methods: dict[str, Method] = {}
        self.version = -1  # the index of the switch that brought it, or 0 for the first bundle
        self._group = group
        self._index = -1  # it was true at this entry

    async def follow(self, wait_s: float | None = None) -> "AbiCopy":
        """Catch up with the directory's record of the app, which lags a little."""
        if self._index < self._group.app.first_index:
            await self._fetch("stale", wait_s)
        return self

    async def check(self, directory: Directory) -> None:
        """Catch up with every upgrade that has answered. It wakes the app only if there is one."""
        with contextlib.suppress(ShoalError):
            asked = directory.run("strong", "first_index", id=self._group.id, wait_s=REFRESH_S)
            if await asked > self._index:
                await self.refresh()

    async def refresh(self) -> None:
        """Catch up with the app itself, if it has a leader."""
        with contextlib.suppress(ShoalError):
            await self._fetch("strong", REFRESH_S)

    async def _fetch(self, kind: Literal["strong", "stale"], wait_s: float | None) -> None:
        args, first = {"known": self.version}, self._group.app.first_index
        index, newer = await self._group.run(kind, "__code", args, min_index=first, wait_s=wait_s)
        if newer and newer["version"] > self.version:
            self.version, self.abi = newer["version"], msgspec.convert(newer["abi"], Abi)
            self.methods = {method.name: method for method in self.abi.methods}
        self._index = max(self._index, index)
