"""The process that starts Ray and shoal's actors. It ends if Ray or its own parent does."""

import os
import pickle
import resource
import sys
import threading
import time

import ray

from shoal.actors.coordinator import start_coordinator
from shoal.actors.network import NAMESPACE
from shoal.launch.processes import end_session
from shoal.serve.gateway import start_gateways

# Large messages pass through Ray's object store, and leave it at once.
OBJECT_STORE_BYTES = 512 * 1024 * 1024
ESSENTIAL = ("gcs_server", "raylet")


def main() -> None:
    nodes, settings, scratch = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65_536 + settings.max_event_streams
    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if most < 0 else min(wanted, most), most))
    ray.init(
        "local",
        namespace=NAMESPACE,
        # Actors ask for none, but Ray starts this many workers at once, and all will be needed.
        num_cpus=3 * len(nodes) + 2,
        num_gpus=0,
        include_dashboard=False,
        object_store_memory=OBJECT_STORE_BYTES,
        _temp_dir=scratch,
    )
    start_coordinator(nodes, settings.plain())
    start_gateways(nodes, settings)
    head = ray._private.worker._global_node
    assert head
    while not any(kind in ESSENTIAL for kind, _ in head.dead_processes()):
        time.sleep(0.2)
    os._exit(1)


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    end_session(os.getpid())
    os._exit(0)


if __name__ == "__main__":
    main()
