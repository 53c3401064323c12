"""Ending all that the runtime started."""

import contextlib
import ctypes
import os
import sys

import psutil

PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Inherit what the runtime leaves behind: a container may have no init that would."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def reap_orphans() -> None:
    while orphans := psutil.Process().children():
        for orphan in orphans:
            orphan.kill()
            orphan.wait()


def end_session(session: int) -> None:
    """Kill every other process in a session. Replicas are made to be killed at any moment."""
    while doomed := [p for p in psutil.process_iter() if _belongs(p, session)]:
        for process in doomed:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _belongs(process: psutil.Process, session: int) -> bool:
    try:
        inside = process.pid != os.getpid() and os.getsid(process.pid) == session
    except OSError:
        return False
    return inside and is_alive(process)
