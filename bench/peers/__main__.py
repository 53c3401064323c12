"""`python -m bench.peers [--rounds N] [--plot FILE] [SYSTEM...]`"""

import argparse
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from bench.figures import Figure, ratios, show
from bench.load import require_wrk
from bench.peers import systems, works

SYSTEMS = {
    "shoal": systems.shoal,
    "etcd": systems.etcd,
    "workerd": systems.workerd,
    "Restate": systems.restate,
}
WORKS = {
    "one key": "Increment, one key",
    "many keys": "Increment, 1,000 keys",
    "strong": "Strong view",
    "stale": "Stale view",
    "batch": "Increments in batches of 100",
    "client": "Async client, 256 tasks",
    "events": "Events to 1,000 readers",
    "lone write": "One caller's write",
    "lone view": "One caller's strong view",
}
# shoal's work, a peer and its work, and the ratio between them that must be reached, or is a goal.
TARGETS = [
    ("one key", "Restate", "one key", 15, None),
    ("many keys", "Restate", "many keys", 6, None),
    ("one key", "workerd", "one key", 1, 2),
    ("strong", "Restate", "strong", 6, None),
    ("strong", "etcd", "strong", None, 1),
    ("stale", "workerd", "strong", 0.6, None),
    ("stale", "etcd", "stale", None, 2),
    ("batch", "etcd", "one key", 1.5, None),
    ("batch", "etcd", "batch", None, 2),
    ("client", "etcd", "one key", 1, 2),
    ("events", "etcd", "events", 1, 2),
    ("lone write", "Restate", "lone write", 0.6, 0.3),
    ("lone view", "Restate", "lone view", 0.6, 0.3),
]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", metavar="SYSTEM", default=list(SYSTEMS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    require_wrk()
    values, slowest = defaultdict(list), defaultdict(list)
    for round in range(options.rounds):
        # One at a time, as even an idle one takes some of the machine.
        for name in options.names:
            print(f"Round {round + 1}: {name}", file=sys.stderr)
            with tempfile.TemporaryDirectory() as folder, SYSTEMS[name](Path(folder)) as system:
                for work, value, p99_ms in works.measure(system):
                    values[name, work].append(value)
                    slowest[name, work] += [p99_ms] if p99_ms else []
    show("Work", _measured(values, slowest))
    show("shoal ÷ peer", _compared(values))
    if options.plot:
        _plot(values, options.plot)


def _measured(values, slowest):
    for work, title in WORKS.items():
        for name in (name for name in SYSTEMS if (name, work) in values):
            p99 = f" (p99 {median(tail):.1f} ms)" if (tail := slowest[name, work]) else ""
            yield Figure(f"{title}: {name}{p99}", values[name, work], _unit(work))


def _compared(values):
    for work, peer, theirs, must, goal in TARGETS:
        if ("shoal", work) in values and (peer, theirs) in values:
            title = f"{WORKS[work]} ÷ {peer}" + ("" if work == theirs else f" ({WORKS[theirs]})")
            bound = "at_least" if _unit(work) == "/s" else "at_most"
            relative = ratios(values["shoal", work], values[peer, theirs])
            for kind, target in [("must", must), ("goal", goal)]:
                if target:
                    yield Figure(f"{title}, {kind}", relative, "×", **{bound: target})


def _unit(work):
    return " ms" if work.startswith("lone") else "/s"


def _plot(values, path):
    from matplotlib.figure import Figure as Sheet

    sheet = Sheet(figsize=(10, 5.5), layout="constrained")
    for axes, (work, title) in zip(sheet.subplots(3, 3).flat, WORKS.items(), strict=True):
        names = [name for name in SYSTEMS if (name, work) in values]
        colours = ["#0b7a75" if name == "shoal" else "#a9b2b8" for name in names]
        bars = axes.barh(names, [median(values[name, work]) for name in names], color=colours)
        axes.bar_label(bars, fmt="{:,.0f}" if _unit(work) == "/s" else "{:.1f}", padding=3)
        axes.set(xticks=[], ylim=(3.5, -0.5), xmargin=0.3)
        axes.set_title(f"{title} ({_unit(work).strip()})", loc="left", fontsize=10)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    path.parent.mkdir(exist_ok=True)
    sheet.savefig(path, dpi=90)


main()
