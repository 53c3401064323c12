"""Benchmarks on a real cluster. Each module has `run(cluster)`, which yields rows of figures."""
