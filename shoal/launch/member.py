"""The runtime's part on a host of a cluster: it joins Ray, and learns whose node it is."""

import contextlib
import secrets
import time
from collections.abc import Callable
from typing import Any, TypeVar

import httpx
import msgspec
import ray
from msgspec.structs import replace
from ray._private.node import Node as Processes
from ray._private.parameter import RayParams

from shoal.actors.labels import NODE
from shoal.actors.network import NAMESPACE
from shoal.disk import write_private
from shoal.errors import ShoalError
from shoal.launch import banner
from shoal.launch.authority import certify
from shoal.launch.environment import OBJECT_STORE_BYTES
from shoal.launch.folder import finish_founding, found_alone
from shoal.launch.head import CLUSTER, COORDINATES, EMPTY, FOUND, STOP, VERSION, Head
from shoal.launch.head_memory import HeadMemory
from shoal.launch.listening import TLS_FILE
from shoal.launch.plan import PLAN, Plan
from shoal.node import GROUPS, Identity, Node, Tls
from shoal.settings import Settings

T = TypeVar("T")

# Actors ask for none, but Ray starts this many workers at once. A guest offers none, or the
# tasks of its cluster's other users would come.
CPUS = 4
PAUSE_S = 0.2
WATCH_S = 1


class Member:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._head = plan, Head(plan.head)
        finish_founding(plan.data)
        self._identity = Identity.read(plan.data)
        # A host that has lost its folder comes back under the same name.
        self._name = self._identity.node if self._identity else plan.address.replace(":", "-")
        self._memory = HeadMemory(plan) if plan.runs_head else None
        self._id = ""  # of its Ray node

    def start_ray(self, scratch: str, resources: dict[str, float]) -> Processes:
        plan = self._plan
        if self._memory:
            self._memory.open(self._identity)
            role: dict[str, Any] = {"gcs_server_port": int(plan.head.rpartition(":")[2])}
        else:
            banner.step(f"Waiting for Ray's head at {plan.head}")
            _until(self._may_join)
            self._adopt()  # before Ray can start any actor on a folder of another cluster
            self._bury_former_selves()
            role = {"gcs_address": plan.head}
        empty = not self._identity and not (plan.data / GROUPS).exists()
        labels = {NODE: self._name, VERSION: plan.version}
        labels |= {EMPTY: str(empty), COORDINATES: str(plan.coordinates)}
        options = RayParams(
            node_ip_address=plan.address,
            labels=labels,
            num_cpus=0 if plan.guest else CPUS,
            num_gpus=0,
            resources=resources,
            object_store_memory=OBJECT_STORE_BYTES,
            temp_dir=scratch,
            include_dashboard=False,
            dashboard_agent_listen_port=0,
            no_monitor=True,  # an autoscaler would end a host that it can't reach, disk and all
            **role,
        )
        options.update(include_log_monitor=False)
        processes = Processes(options, plan.runs_head, shutdown_at_exit=False, spawn_reaper=False)
        self._id = processes.node_id
        self._bury_former_selves()
        ray.init(plan.head, namespace=NAMESPACE, _node_ip_address=plan.address, _temp_dir=scratch)
        return processes

    def node(self, settings: Settings) -> Node:
        """A host with no identity waits for one. It founds a cluster only on an order."""
        plan = self._plan

        def settled() -> Identity | None:
            if not self._identity and self._head.read(FOUND.format(self._id)):
                self._identity = found_alone(plan.data, self._name, settings)
            self._adopt()
            return self._identity

        identity = _until(settled)
        if self._memory:
            self._memory.keep(identity)
        tls = self._tls(identity)
        return Node(self._name, plan.data, plan.address, plan.port, tls, plan.url, own_host=True)

    def watch(self) -> None:
        """Return when this Ray node must end. That its head is gone is no reason."""
        while True:
            time.sleep(WATCH_S)
            with contextlib.suppress(ShoalError):
                hosts = self._head.hosts()
                if self._head.read(STOP.format(self._id)):
                    return (self._plan.folder / PLAN).unlink(missing_ok=True)
                if self._id not in {host.id for host in hosts}:
                    return banner.step("Ray's head is new, or has given this host up")
                if self._memory and self._memory.is_cut_off(hosts):
                    return banner.step("This head is cut off from every other host")

    def _may_join(self) -> bool:
        """The coordinator's host comes first, and its version is the cluster's."""
        labels = [host.labels for host in self._head.hosts()]
        versions = [each[VERSION] for each in labels if each[COORDINATES] == "True"]
        return self._plan.coordinates or self._plan.version in versions

    def _bury_former_selves(self) -> None:
        for host in self._head.hosts():
            if host.labels[NODE] == self._name and host.id != self._id:
                if host.address != self._plan.address and host.is_listening():
                    raise ShoalError(
                        "CONFLICT",
                        f"the node {self._name} runs at {host.address} already: drain and stop "
                        "that one, or give this host an empty folder and another address",
                    )
                self._head.bury(host)

    def _adopt(self) -> None:
        """Tell the other hosts which cluster this is, or learn it from them."""
        if self._identity:
            shared = replace(self._identity, receipt_seed=bytes(32))  # that stays here
            self._head.offer(CLUSTER, msgspec.json.encode(shared))
        if not (note := self._head.read(CLUSTER)):
            return
        cluster, data = msgspec.json.decode(note, type=Identity), self._plan.data
        if not self._identity:
            self._identity = replace(cluster, node=self._name, receipt_seed=secrets.token_bytes(32))
            self._identity.write(data)
        elif self._identity.cluster_secret != cluster.cluster_secret:
            raise ShoalError("CONFLICT", f"{data} belongs to another cluster: move it away")

    def _tls(self, identity: Identity) -> Tls | None:
        plan = self._plan
        if plan.behind_proxy and not plan.tls:
            return None
        names = [plan.address, *([httpx.URL(plan.url).host] if plan.url else [])]
        pem, trusted = plan.tls or certify(identity, names)
        write_private(plan.folder / TLS_FILE, pem.encode())
        return Tls(plan.folder / TLS_FILE, trusted)


def _until(probe: Callable[[], T | None]) -> T:
    said = None
    while True:
        try:
            if result := probe():
                return result
        except ShoalError as error:
            if error.code != "UNAVAILABLE":
                raise
            if error.message != said:
                banner.step(said := error.message)
        time.sleep(PAUSE_S)
