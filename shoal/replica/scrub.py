"""Checks a store once a day, while it serves."""

import asyncio

from shoal.store import Store

FIRST_S = 30  # an app that has just woken has callers waiting
LOOK_S = 3600


async def scrub(store: Store) -> None:
    """Raises if the store is damaged."""
    await asyncio.sleep(FIRST_S)
    while True:
        await asyncio.to_thread(store.check_if_due)
        await asyncio.sleep(LOOK_S)
