"""Idle workers, from which Ray makes an actor at once. Starting one takes about a second."""

import asyncio
import time
from typing import Any

import ray

SPARES = 6  # enough for two apps
# Starting workers takes the processor from whatever used up the last ones.
QUIET_S = 0.5


def _occupy() -> None:
    time.sleep(0.05)


_task: Any = ray.remote(_occupy)


async def keep_spares(used: asyncio.Event) -> None:
    while True:
        await used.wait()
        await asyncio.sleep(QUIET_S)
        used.clear()
        # Ray would give tasks with equal needs to one worker in turn, and start no others.
        tasks = [_task.options(num_cpus=1 - k / 100).remote() for k in range(SPARES)]
        await asyncio.gather(*tasks, return_exceptions=True)
