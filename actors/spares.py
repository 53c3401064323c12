"""Idle workers, of which Ray makes actors at once. Starting one takes most of a second."""

from contextlib import suppress
from itertools import cycle
from typing import Any

import psutil
import ray
from ray.exceptions import RayError

SPARES = (3, 6)  # for one app, and then for two
BUSY_PERCENT = 50  # starting workers would only slow a deploy or a load that is under way
RESOURCES = {"spares": 1.0}
PAUSE_S = 1


def _nothing() -> None:
    pass


_task: Any = ray.remote(resources=RESOURCES)(_nothing)


def keep_spares() -> None:
    """Ray has no call for this, but it starts as many workers as there are tasks waiting.

    A worker that has run a task can't become an actor. These tasks can only run one at a time, so
    they all go to the same worker, and leave the others fresh.
    """
    here = _task.options(label_selector={"ray.io/node-id": ray.get_runtime_context().get_node_id()})
    for wanted in cycle(SPARES):
        while psutil.cpu_percent(PAUSE_S) > BUSY_PERCENT:
            pass
        with suppress(RayError):
            ray.get([here.remote() for _ in range(wanted + 1)])
