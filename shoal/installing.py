"""From an app that has a name and an empty group to one that is live, or to none."""

import contextlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec

from shoal import wiring
from shoal.abi import Abi
from shoal.chains import Chain
from shoal.directory.client import Directory
from shoal.directory.tables import Deployment
from shoal.errors import ShoalError
from shoal.group import Group

if TYPE_CHECKING:
    from shoal.settings import Settings

Fill = Callable[[Deployment], Awaitable[list[str]]]  # gives an app its state, and any warnings


@dataclass
class Installer:
    directory: Directory
    group_of: Callable[[Deployment], Group]
    settings: "Settings"

    async def install(self, app: Deployment, first: Fill | dict[str, Any]) -> list[str]:
        """`first` fills its state, or is the arguments of its init. Returns the warnings."""
        try:
            await self.group_of(app).run("call", "__begin", wait_s=self.settings.deploy_seconds)
            warnings, args = (await first(app), None) if callable(first) else ([], first)
            first_index, wired = await self._start(app, args)
        except Exception as error:
            with contextlib.suppress(ShoalError):  # the coordinator would do it a little later
                await self.directory.run("call", "end", id=app.id, stage="founding")
            if not isinstance(error, ShoalError) or error.code == "BAD_BUNDLE":
                raise
            if callable(first) and error.status < 500:
                raise
            if error.status == 503 or error.code == "APP_NOT_FOUND":
                raise ShoalError(
                    "UNAVAILABLE", f"the deploy was undone: {error.message.partition(';')[0]}"
                ) from None
            raise ShoalError(
                "INIT_FAILED", f"init failed: {error.message}", **error.details
            ) from None
        await self.directory.run("call", "activate", id=app.id, first_index=first_index)
        return warnings + wired

    async def _start(self, app: Deployment, args: dict[str, Any] | None) -> tuple[int, list[str]]:
        """Fill the group's log, up to its init. Returns the last index, and the warnings."""
        directory, group = self.directory, self.group_of(app)
        deadline = time.monotonic() + self.settings.deploy_seconds
        role = await directory.run("strong", "role_in", caller=app.owner, name=app.organization)
        chain = Chain(app.owner, role, organization=app.organization)

        async def run(group: Group, method: str, args: dict[str, Any] | None = None) -> int:
            wait_s = deadline - time.monotonic()
            return (await group.run("call", method, args, chain=chain, wait_s=wait_s))[0]

        async for number, data in directory.bundle_chunks(app.bundle):
            await run(group, "__stage", {"number": number, "data": data})
        _, described = await group.run("strong", "__abi", wait_s=deadline - time.monotonic())
        abi = msgspec.convert(described, Abi)
        receivers, narrower = wiring.receivers(abi), [event.name for event in abi.events]
        await directory.run(
            "call",
            "wire",
            id=app.id,
            receivers=receivers,
            narrower=narrower,
            has_open_routes=abi.has_open_routes,
        )
        apps = {each.name: each for each in await directory.wired(app.id)}
        for publisher, added in wiring.subscriptions(list(apps.values()), app).items():
            try:
                await run(self.group_of(apps[publisher]), "__subscribe", added)
            except ShoalError as error:
                if error.code != "APP_NOT_FOUND":  # a publisher may be deleted at any time
                    raise ShoalError(
                        "UNAVAILABLE", f"{publisher} did not take the subscription"
                    ) from None
        if args is not None:
            await run(group, "__init", args)
        index = await run(group, "__start", described)
        return index, wiring.warnings(list(apps.values()), app, abi)
