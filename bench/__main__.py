"""`python -m bench [NAME...]` runs the named benchmarks, or all, each on a cluster of its own."""

import sys
import tempfile
from pathlib import Path

from bench import chains, counter, search, streams
from bench.figures import show
from bench.load import require_wrk
from tests.harness import Cluster

BENCHMARKS = {
    "counter": counter.run,
    "search": search.run,
    "streams": streams.run,
    "chains": chains.run,
}


def main(names):
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"There is no benchmark {min(unknown)!r}: choose from {', '.join(BENCHMARKS)}")
    if {"counter", "chains"} & set(names):
        require_wrk()
    for name in names:
        print(f"Running {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder) / "data") as cluster:
            show(name, BENCHMARKS[name](cluster))


main(sys.argv[1:] or list(BENCHMARKS))
