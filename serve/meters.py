"""What a gateway counts of its own requests. Labels name a route, and never hold its values."""

from functools import cache

from prometheus_client import CollectorRegistry, Histogram

REGISTRY = CollectorRegistry()

_requests = Histogram(
    "shoal_request_seconds",
    "Time from a request's arrival at this node to the start of its response",
    ["verb", "route", "status"],
    buckets=[0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5],
    registry=REGISTRY,
)


@cache
def requests(verb: str, route: str, status: int) -> Histogram:
    return _requests.labels(verb, route, status)
