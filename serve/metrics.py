"""Prometheus metrics: this node's requests and streams, and every replica's positions."""

from collections.abc import Iterator
from typing import Any

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from shoal.serve import meters, ops
from shoal.serve.about import Media, about
from shoal.serve.membership import DIRECTORY_NAME
from shoal.serve.routing import OpsRoute, Visit

router = APIRouter(route_class=OpsRoute)

Status = dict[str, Any]


@router.get("/ops/metrics")
@about("Prometheus metrics", Media("text/plain"))
async def metrics(visit: Visit) -> Response:
    directory, apps, _ = await ops.groups(visit.station)
    cluster = _Cluster([{"app": DIRECTORY_NAME, **directory}, *apps], len(visit.station.streams))
    text = generate_latest(meters.REGISTRY) + generate_latest(cluster)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Cluster(Collector):
    def __init__(self, groups: list[Status], streams: int) -> None:
        self._groups, self._streams = groups, streams

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("shoal_streams", "Open streams on this node", self._streams)
        of_apps = [
            (GaugeMetricFamily, "asleep", "Whether the app sleeps"),
            (GaugeMetricFamily, "has_leader", "Whether a replica of an awake app leads"),
            (CounterMetricFamily, "elections", "Terms so far: each is one election"),
            (CounterMetricFamily, "entries", "Entries committed so far"),
            (GaugeMetricFamily, "outbox_messages", "Messages that are ready, delayed or parked"),
            (GaugeMetricFamily, "parked_messages", "Messages that were given up on"),
        ]
        apps = {name: kind(f"shoal_{name}", text, labels=["app"]) for kind, name, text in of_apps}
        labels = ["app", "node"]
        up = GaugeMetricFamily("shoal_replica_up", "Whether a replica answers", labels=labels)
        lag = GaugeMetricFamily("shoal_replica_lag_entries", "Entries yet to apply", labels=labels)
        for group in self._groups:
            apps["asleep"].add_metric([group["app"]], group.get("asleep", False))
            if group.get("asleep"):
                apps["parked_messages"].add_metric([group["app"]], group["replicas"][0]["parked"])
                continue
            running = [replica for replica in group["replicas"] if replica["role"] != "down"]
            for replica in group["replicas"]:
                up.add_metric([group["app"], replica["node"]], replica in running)
            apps["has_leader"].add_metric([group["app"]], group["leader"] is not None)
            if not running:
                continue
            best = max(running, key=lambda replica: replica["commitIndex"])
            for replica in running:
                behind = best["commitIndex"] - replica["appliedIndex"]
                lag.add_metric([group["app"], replica["node"]], behind)
            apps["elections"].add_metric([group["app"]], group["term"])
            apps["entries"].add_metric([group["app"]], best["commitIndex"])
            apps["outbox_messages"].add_metric([group["app"]], best["outbox"])
            apps["parked_messages"].add_metric([group["app"]], best["parked"])
        yield from (*apps.values(), up, lag)
