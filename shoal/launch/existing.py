"""The hosts of a Ray cluster that exists already, on which shoal is a guest.

Each gets a second Ray node, which is shoal's. That one has the label and the settings that shoal
needs, and can end and start without touching the cluster's other work.
"""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import ray
from ray._private.services import canonicalize_bootstrap_address_or_die
from ray.exceptions import RayError, RayTaskError

from shoal.actors.labels import NODE
from shoal.actors.network import NAMESPACE
from shoal.errors import ShoalError
from shoal.launch import host
from shoal.launch.head import VERSION, Head
from shoal.launch.plan import Plan
from shoal.serve.gateway import stop_gateways


class Existing:
    guest = True

    def __init__(self, address: str | None, chosen: Sequence[str]) -> None:
        try:
            self.head = canonicalize_bootstrap_address_or_die(address or "auto")
        except (ConnectionError, ValueError):
            raise ShoalError(
                "UNAVAILABLE",
                "found no Ray cluster: run this on one of its hosts, and give --address HOST:PORT. "
                "`shoal up` runs shoal on one machine",
            ) from None
        nodes = sorted(Head(self.head).nodes(), key=lambda node: (not node.is_head, node.address))
        if any(node.is_head and NODE in node.labels for node in nodes):
            raise ShoalError("EXISTS", "this Ray cluster is shoal's own: use `ray up` to change it")
        self._ids = {node.address: node.id for node in nodes if NODE not in node.labels}
        if unknown := {*chosen} - {*self._ids}:
            raise ShoalError(
                "BAD_REQUEST", f"Ray has no node at {min(unknown)}, only at {', '.join(self._ids)}"
            )
        self.addresses = list(dict.fromkeys(chosen or self._ids))

    def hand_out(self, plans: list[Plan]) -> None:
        running = {node.labels[VERSION] for node in Head(self.head).hosts()}
        if running - {plans[0].version}:
            raise ShoalError("EXISTS", "shoal runs here with other code or settings: `shoal stop`")
        take: Any = ray.remote(num_cpus=0)(_take)
        with _driver(self.head):
            if not running:
                _clear(self.head)
            taking = {
                plan.address: take.options(
                    label_selector={"ray.io/node-id": self._ids[plan.address]}
                ).remote(plan)
                for plan in plans
            }
            for address, taken in taking.items():
                try:
                    trouble = ray.get(taken)
                except RayError as error:
                    cause = error.cause if isinstance(error, RayTaskError) else error
                    trouble = f"{cause}. Is shoal installed beside Ray there?"
                if trouble:
                    raise ShoalError("UNAVAILABLE", f"on {address}: {trouble}")


def leave(head: str) -> None:
    with _driver(head):
        _clear(head)


def _take(plan: Plan) -> str | None:
    try:
        host.take(plan)
    except ShoalError as error:
        return error.message
    return None


def _clear(head: str) -> None:
    """Remove all that Ray would start again once shoal's nodes are back."""
    stop_gateways()
    named: Any = ray.util.list_named_actors()
    for name in named:
        ray.kill(ray.get_actor(name, NAMESPACE))
    Head(head).erase_notes()


@contextlib.contextmanager
def _driver(head: str) -> Iterator[None]:
    ray.init(head, namespace=NAMESPACE, logging_level=logging.ERROR)
    try:
        yield
    finally:
        ray.shutdown()
