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
from typing import Any

import psutil
import ray

from shoal.actors.coordinator import start_coordinator
from shoal.actors.network import NAMESPACE
from shoal.actors.spares import RESOURCES, keep_spares
from shoal.errors import ShoalError
from shoal.launch import banner
from shoal.launch.environment import OBJECT_STORE_BYTES
from shoal.launch.member import Member
from shoal.launch.plan import Plan
from shoal.launch.processes import end_session, is_alive
from shoal.node import Node
from shoal.serve.gateway import start_gateways
from shoal.settings import Settings

AGENTS = ("/agent.py", "/agent/main.py", "Agent")  # their programs, and later their titles


def main() -> None:
    task, settings, scratch = pickle.load(sys.stdin.buffer)
    _end_after(lambda: os.read(sys.stdin.fileno(), 1), scratch)  # the parent holds it open
    try:
        _raise_file_limit(settings)
        if isinstance(task, Plan):
            _run_host(task, settings, scratch)
        else:
            _run_alone(task, settings, scratch)
    except ShoalError as error:
        banner.step(error.message)
    except BaseException:
        traceback.print_exc()
    _end(scratch)


def _run_alone(nodes: list[Node], settings: Settings, scratch: str) -> None:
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
    essential = _essential_processes(ray._private.worker._global_node)
    _end_after(partial(_first_death, essential), scratch)
    start_coordinator(nodes[0], settings.plain())
    start_gateways(nodes, settings)
    keep_spares()


def _run_host(plan: Plan, settings: Settings, scratch: str) -> None:
    member = Member(plan)
    essential = _essential_processes(member.start_ray(scratch, RESOURCES))
    _end_after(partial(_first_death, essential), scratch)
    _end_after(member.watch, scratch)
    node = member.node(settings)
    if plan.coordinates:
        start_coordinator(node, settings.plain())
    start_gateways([node], settings)
    banner.step(f"{node.name} serves at {node.url}")
    if plan.guest:
        threading.Event().wait()
    keep_spares()


def _raise_file_limit(settings: Settings) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65_536 + settings.max_event_streams
    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if most < 0 else min(wanted, most), most))


def _essential_processes(started: Any) -> list[psutil.Process]:
    """The raylet gives up when one of its agents dies, but takes half a minute to exit."""
    raylet, *gcs = (
        psutil.Process(each.process.pid)
        for kind in ("raylet", "gcs_server")
        for each in started.all_processes.get(kind, [])
    )
    return [raylet, *gcs, *(child for child in raylet.children() if _is_agent(child))]


def _is_agent(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return any(word.strip().endswith(AGENTS) for word in process.cmdline()[:3])
    return False


def _first_death(processes: list[psutil.Process]) -> None:
    while all(map(is_alive, processes)):
        time.sleep(0.2)


def _end_after(wait: Callable[[], object], scratch: str) -> None:
    def watch() -> None:
        try:
            wait()
        except Exception:
            traceback.print_exc()
        _end(scratch)

    threading.Thread(target=watch, daemon=True).start()


def _end(scratch: str) -> None:
    """Every way out leads here, as the parent may be gone and unable to clean up."""
    end_session(os.getpid())
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main()
