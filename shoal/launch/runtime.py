"""The process that starts Ray and shoal's actors. It ends if Ray or its own parent does."""

import contextlib
import os
import pickle
import resource
import shutil
import sys
import threading
import time
import traceback
from collections.abc import Callable
from functools import partial

import psutil
import ray

from shoal.actors.coordinator import start_coordinator
from shoal.actors.network import NAMESPACE
from shoal.actors.spares import RESOURCES, keep_spares
from shoal.launch.processes import end_session, is_alive
from shoal.node import Node
from shoal.serve.gateway import start_gateways
from shoal.settings import Settings

# Large messages pass through Ray's object store, and leave it at once.
OBJECT_STORE_BYTES = 512 * 1024 * 1024
AGENTS = ("/agent.py", "/agent/main.py", "Agent")  # their programs, and later their titles


def main() -> None:
    nodes, settings, scratch = pickle.load(sys.stdin.buffer)
    _end_after(lambda: os.read(sys.stdin.fileno(), 1), scratch)  # the parent holds it open
    try:
        _start_ray(nodes, settings, scratch)
        _end_after(partial(_first_death, _essential_processes()), scratch)
        start_coordinator(settings.plain())
        start_gateways(nodes, settings)
        keep_spares()
    except BaseException:
        traceback.print_exc()
        _end(scratch)


def _start_ray(nodes: list[Node], settings: Settings, scratch: str) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65_536 + settings.max_event_streams
    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if most < 0 else min(wanted, most), most))
    ray.init(
        "local",
        namespace=NAMESPACE,
        # Actors ask for none, but Ray starts this many workers at once, and all will be needed.
        num_cpus=3 * len(nodes) + 2,
        num_gpus=0,
        resources=RESOURCES,
        include_dashboard=False,
        object_store_memory=OBJECT_STORE_BYTES,
        _temp_dir=scratch,
    )


def _essential_processes() -> list[psutil.Process]:
    """The raylet gives up when one of its agents dies, but takes half a minute to exit."""
    head = ray._private.worker._global_node
    assert head
    gcs, raylet = (
        psutil.Process(head.all_processes[kind][0].process.pid) for kind in ("gcs_server", "raylet")
    )
    return [gcs, raylet, *(child for child in raylet.children() if _is_agent(child))]


def _is_agent(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return any(word.strip().endswith(AGENTS) for word in process.cmdline()[:3])
    return False


def _first_death(processes: list[psutil.Process]) -> None:
    while all(map(is_alive, processes)):
        time.sleep(0.2)


def _end_after(wait: Callable[[], object], scratch: str) -> None:
    def watch() -> None:
        wait()
        _end(scratch)

    threading.Thread(target=watch, daemon=True).start()


def _end(scratch: str) -> None:
    """Every way out leads here, as the parent may be gone and unable to clean up."""
    end_session(os.getpid())
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main()
