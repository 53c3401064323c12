"""Getting hold of handles before they are needed. Without Ray's head, no actor can be found."""

import contextlib

from shoal.actors.network import RayNetwork
from shoal.directory import DIRECTORY
from shoal.directory.client import Directory
from shoal.directory.tables import Deployment
from shoal.errors import ShoalError

ROUND_S = 2


async def keep_in_touch(
    network: RayNetwork, directory: Directory, group: str | None = None
) -> None:
    """Hold handles to all that a replica of `group` may call, or with no group, a gateway."""
    apps: list[Deployment] = []
    held: set[tuple[str, str]] = set()
    seen = -1
    while True:
        wanted = {(DIRECTORY, node) for node in directory.group.nodes}
        wanted |= {(app.id, node) for app in within_reach(apps, group) for node in app.holders}
        for id, node in held - wanted:
            network.forget(id, [node])
        for id, node in (held := wanted):
            network.greet(id, node)
        await directory.changed(seen, ROUND_S)
        with contextlib.suppress(ShoalError):
            await directory.run("stale", "nothing")
            if seen < (index := directory.index):
                apps, seen = await directory.awake_apps([]), index


def within_reach(awake: list[Deployment], group: str | None) -> list[Deployment]:
    if group is None:
        return awake
    own = next((app for app in awake if app.id == group), None)
    return [app for app in awake if own and app.is_neighbour(own)]
