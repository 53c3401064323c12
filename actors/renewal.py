"""Ending a process that has met too many actors. Ray or Serve starts it again, as after a crash.

Each waking of an app makes new actors. Ray keeps about 6 KB for each one that a process has ever
reached, and has no call to free that.
"""

import logging
import os
import random
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from shoal.actors.network import RayNetwork
from shoal.waiting import within

if TYPE_CHECKING:
    from shoal.settings import Settings

logger = logging.getLogger(__name__)


async def renew(
    name: str, network: RayNetwork, settings: "Settings", finish: Callable[[], Awaitable[object]]
) -> None:
    """It ends right after a look-up, which shows that Ray's head is there to start it again."""
    # All gateways meet the same actors, and must not end together.
    limit = settings.max_actors_met * random.uniform(0.5, 1)
    await network.found.until(lambda: network.met > limit)
    logger.warning("%s starts again, to free what Ray keeps of %d actors", name, network.met)
    try:
        await within(finish(), settings.request_seconds)
    finally:
        os._exit(0)
