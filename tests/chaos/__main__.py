"""Harms a cluster while clients use it, and then checks all that they were told."""

import argparse
import resource
import secrets
import shutil
import tempfile
import textwrap
from pathlib import Path

from shoal import sandbox
from tests.chaos.in_process import in_process
from tests.chaos.on_hosts import on_hosts
from tests.chaos.run import Run

GROUNDS = {"hosts": on_hosts, "process": in_process}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(1_000_000))
    parser.add_argument("--on", choices=GROUNDS, default="hosts")
    # With three, every node holds every app, and no replica can move.
    parser.add_argument("--nodes", type=int, choices=range(3, 8), default=4)
    parser.add_argument("--faults", type=str.split, metavar="'A B'", help="only these kinds")
    parser.add_argument("--keep", action="store_true", help="keep a good run's folder too")
    options = parser.parse_args()
    sandbox.prepare()
    folder = Path(tempfile.mkdtemp(prefix=f"shoal-chaos-{options.seed}-"))
    print(f"Seed {options.seed}, in {folder}", flush=True)
    with GROUNDS[options.on](folder, options.nodes) as ground:
        if unknown := set(options.faults or ()) - set(ground.FAULTS):
            parser.error(f"there is no fault {min(unknown)}: use {' '.join(ground.FAULTS)}")
        run = Run(ground, folder, options.seed, faults=options.faults)
        run.go(options.minutes * 60)
    print(f"\n{report(run, options)}\n")
    print(f"This process peaked at {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB.")
    if not options.keep:
        shutil.rmtree(folder)


def report(run, options):
    """Markdown, for docs/faults.md."""
    command = f"make chaos MINUTES={options.minutes:g} SEED={options.seed} ON={options.on}"
    faults = ", ".join(f"{count} `{name}`" for name, count in sorted(run.struck.items()))
    lines = [f"`{command}` found nothing, on {len(run.ground.nodes)} nodes.", ""]
    lines += [textwrap.fill(f"{run.struck.total():,} faults: {faults}.", 100), ""]
    lines += ["| What | Count |", "|---|---|"]
    lines += [f"| {what.capitalize()} | {count:,} |" for what, count in run.counts.most_common()]
    return "\n".join(lines)


if __name__ == "__main__":
    main()
