"""What every supervisor does: it holds its folder, runs the runtime, and keeps its log."""

import contextlib
import logging
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from shoal.disk import make_folder
from shoal.errors import ShoalError
from shoal.launch.environment import ray_environment
from shoal.launch.plan import Plan
from shoal.launch.processes import adopt_orphans, end_session, reap_orphans
from shoal.launch.scratch import scratch_folder
from shoal.node import Node
from shoal.settings import Settings

LOG = "shoal.log"
LOG_BYTES = 16 * 1024 * 1024
OLD_LOGS = 2
LINE_BYTES = 64 * 1024
CHATTER = re.compile(rb"^:(job_id|actor_name|task_name):|Set ray log level")  # of each new process


def become_supervisor() -> None:
    """From now on, every signal to stop raises KeyboardInterrupt."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)
    os.umask(0o077)  # Ray and every replica inherit it


def _stop(*_: object) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # a second signal must not cut the clean-up short
    raise KeyboardInterrupt


@contextlib.contextmanager
def claim(data: Path, wait_s: float = 0) -> Iterator[None]:
    lock = FileLock(data / "lock")
    try:
        make_folder(data)
        lock.acquire(timeout=wait_s)
    except Timeout:
        raise ShoalError("EXISTS", f"{data} is in use by another `shoal up`") from None
    except OSError as error:
        raise ShoalError(
            "BAD_REQUEST", f"{data} can't be a data folder: {error.strerror}"
        ) from None
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def run_runtime(
    folder: Path, task: list[Node] | Plan, settings: Settings, ray_variables: dict[str, str]
) -> Iterator[subprocess.Popen[bytes]]:
    with scratch_folder() as scratch, _runtime(folder, ray_variables) as runtime:
        assert runtime.stdin
        pickle.dump((task, settings, scratch), runtime.stdin)
        runtime.stdin.flush()
        yield runtime


@contextlib.contextmanager
def _runtime(folder: Path, ray_variables: dict[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    home = folder / "ray"
    adopt_orphans()
    runtime = subprocess.Popen(
        [sys.executable, "-m", "shoal.launch.runtime"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        cwd=home,  # it goes on every worker's import path
        env=ray_environment(home, ray_variables),
        start_new_session=True,
    )
    assert runtime.stdin
    copying = threading.Thread(target=keep_log, args=(runtime.stdout, folder / LOG), daemon=True)
    copying.start()
    try:
        yield runtime
    finally:
        end_session(runtime.pid)
        runtime.wait()
        reap_orphans()
        copying.join(1)
        with contextlib.suppress(BrokenPipeError):
            runtime.stdin.close()


def keep_log(output: IO[bytes], file: Path, max_bytes: int = LOG_BYTES) -> None:
    """Copy `output` until it ends. On a full disk lines are lost, and no writer is held up."""
    log = RotatingFileHandler(file, "a", max_bytes, OLD_LOGS, "utf-8", delay=True)
    log.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    with output, contextlib.closing(log):
        while line := output.readline(LINE_BYTES):
            if not CHATTER.search(line):
                log.handle(logging.makeLogRecord({"msg": line.decode(errors="replace").rstrip()}))
