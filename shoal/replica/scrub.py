"""Checks a store once a day, while it serves."""

import asyncio

from shoal.store import Store

FIRST_S = 1  # an app that has just woken has a caller waiting, but may soon sleep again
LOOK_S = 3600


async def scrub(store: Store) -> None:
    """Raises if the store is damaged."""
    await asyncio.sleep(FIRST_S)
    while True:
        await asyncio.to_thread(store.check_if_due)
        await asyncio.sleep(LOOK_S)
