"""A host's supervisor. It runs outside Ray, for as long as the host's home holds a plan.

`python -m shoal.launch.host supervise HOME` is the supervisor, and `... take FILE` takes a plan.
"""

import contextlib
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

from msgspec.structs import replace

from shoal import sandbox
from shoal.disk import make_folder
from shoal.errors import ShoalError
from shoal.launch import banner
from shoal.launch.checks import check_ports
from shoal.launch.environment import ON_A_HOST
from shoal.launch.plan import HEAD_MEMORY, PLAN, Plan
from shoal.launch.supervising import become_supervisor, claim, run_runtime
from shoal.node import IDENTITY, Node
from shoal.settings import Settings

HAND_OVER_S = 5  # for a supervisor that was just ending
END_S = 60
LEAST_RUN_S = 5  # so that a runtime that can't start doesn't take the processor
PAUSE_S = 0.2


def command(*arguments: str | Path) -> str:
    return shlex.join([sys.executable, "-m", "shoal.launch.host", *map(str, arguments)])


def take(plan: Plan) -> None:
    """Run a node by this plan, now and after each boot. If it runs already, nothing changes."""
    home = plan.folder
    make_folder(home)
    if not Plan.read(home / PLAN):
        check_ports([Node(plan.address, plan.data, plan.address, plan.port)])
    sandbox.prepare(banner.step)
    plan.write(home / PLAN)
    if shutil.which("crontab"):
        _start_at_boot(home, True)
    else:
        banner.step(f"Warning: there is no cron. At each boot run: {command('supervise', home)}")
    # Through a shell, so that it is no child of this process, and doesn't end with it.
    in_background = f"{command('supervise', home)} < /dev/null > /dev/null 2>&1 &"
    subprocess.run(in_background, shell=True, check=True, cwd=home, start_new_session=True)


def resign(home: Path) -> None:
    """End the node on this host, until it takes a plan again."""
    (home / PLAN).unlink(missing_ok=True)
    with claim(home, END_S):
        _retire(home)


def supervise(home: Path) -> None:
    become_supervisor()
    with contextlib.suppress(KeyboardInterrupt), claim(home, HAND_OVER_S):
        while plan := Plan.read(home / PLAN):
            earliest = time.monotonic() + LEAST_RUN_S
            with contextlib.suppress(OSError):  # such as a full disk
                _run(plan)
            while time.monotonic() < earliest and Plan.read(home / PLAN) == plan:
                time.sleep(PAUSE_S)
        _retire(home)


def _run(plan: Plan) -> None:
    """Return when the runtime has ended, or had to."""
    home, identity, had_identity = plan.folder, plan.data / IDENTITY, False
    variables = ON_A_HOST | plan.ray_security
    spelled_out = replace(plan, home=str(home))  # the runtime has another ~
    with run_runtime(home, spelled_out, Settings(**plan.settings), variables) as runtime:
        while runtime.poll() is None and Plan.read(home / PLAN) == plan:
            if identity.exists():
                had_identity = True
            elif had_identity:  # its replicas would vouch for writes to files that have no name
                return
            time.sleep(PAUSE_S)


def _retire(home: Path) -> None:
    shutil.rmtree(home / HEAD_MEMORY, ignore_errors=True)
    if shutil.which("crontab"):
        _start_at_boot(home, False)


def _start_at_boot(home: Path, wanted: bool) -> None:
    line = f"@reboot {command('supervise', home)}".replace("%", r"\%")
    before = subprocess.run(["crontab", "-l"], capture_output=True, text=True).stdout.splitlines()
    if (line in before) != wanted:
        after = [*before, line] if wanted else [each for each in before if each != line]
        subprocess.run(["crontab", "-"], input="\n".join([*after, ""]), text=True, check=True)


def main(verb: str, path: str) -> None:
    try:
        if verb == "supervise":
            supervise(Path(path))
        elif plan := Plan.read(Path(path)):
            Path(path).unlink()
            take(plan)
    except ShoalError as error:
        sys.exit(error.message)


if __name__ == "__main__":
    main(*sys.argv[1:])
