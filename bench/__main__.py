"""`python -m bench [NAME...]` runs the named benchmarks, or all, each on a cluster of its own."""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

from bench.figures import show
from bench.load import require_wrk
from tests.harness import Cluster

BENCHMARKS = (
    *("counter", "search", "streams", "chains", "watch", "mixes", "sizes", "strain"),
    *("footprint", "many", "wakings", "flat", "large", "hosts"),
)


def main(names):
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"There is no benchmark {min(unknown)!r}: choose from {', '.join(BENCHMARKS)}")
    require_wrk()
    for name in names:
        print(f"Running {name}", file=sys.stderr)
        module = import_module(f"bench.{name}")
        kind, options = getattr(module, "KIND", Cluster), getattr(module, "CLUSTER", {})
        with tempfile.TemporaryDirectory() as at, kind(Path(at) / "data", **options) as cluster:
            show(name, module.run(cluster))


main(sys.argv[1:] or BENCHMARKS)
