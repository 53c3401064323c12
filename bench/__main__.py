"""`python -m bench [NAME...]` runs the named benchmarks, or all, each on a cluster of its own."""

import sys
import tempfile
from pathlib import Path

from bench import chains, counter, flat, hosts, large, many, search, streams, watch
from bench.figures import show
from bench.load import require_wrk
from tests.harness import Cluster

BENCHMARKS = {
    "counter": counter.run,
    "search": search.run,
    "streams": streams.run,
    "chains": chains.run,
    "watch": watch.run,
    "many": many.run,
    "flat": flat.run,
    "large": large.run,
    "hosts": hosts.run,
}


def main(names):
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"There is no benchmark {min(unknown)!r}: choose from {', '.join(BENCHMARKS)}")
    if {"counter", "chains", "watch"} & set(names):
        require_wrk()
    for name in names:
        print(f"Running {name}", file=sys.stderr)
        run = BENCHMARKS[name]
        module = sys.modules[run.__module__]
        kind, options = getattr(module, "KIND", Cluster), getattr(module, "CLUSTER", {})
        with tempfile.TemporaryDirectory() as at, kind(Path(at) / "data", **options) as cluster:
            show(name, run(cluster))


main(sys.argv[1:] or list(BENCHMARKS))
