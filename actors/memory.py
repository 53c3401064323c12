"""How much memory this host has left. Ray's figures heed a container's limit."""

from typing import Any

from ray._common import utils as common
from ray._private import utils as private

_used: Any = private.get_used_memory


def free_percent() -> float:
    return float(100 * (1 - _used() / common.get_system_memory()))
