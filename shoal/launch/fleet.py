"""`shoal start` and `shoal stop`: a node on each of several hosts."""

import contextlib
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

import msgspec
from ray._private.authentication.authentication_utils import is_token_auth_enabled
from ray.autoscaler._private.auth_token import load_local_token
from ray.exceptions import AuthenticationError

from shoal.actors.labels import NODE
from shoal.client.credentials import FILE
from shoal.disk import make_folder
from shoal.errors import ShoalError
from shoal.launch import banner, host
from shoal.launch.authority import certify
from shoal.launch.checks import read_settings
from shoal.launch.head import CLUSTER, EMPTY, FOUND, STOP, VERSION, Head, RayNode
from shoal.launch.listening import Listening
from shoal.launch.plan import Plan, version_of
from shoal.launch.ready import START_S, Probe, write_credentials
from shoal.launch.supervising import LOG
from shoal.node import Identity, Node, Tls

T = TypeVar("T")

STOP_S = 20
PAUSE_S = 0.25


class Hosts(Protocol):
    head: str
    guest: bool
    addresses: list[str]  # the first gets the coordinator

    def hand_out(self, plans: list[Plan]) -> None: ...


@dataclass(frozen=True)
class Options:
    home: str
    port: int
    cert: Path | None
    key: Path | None
    behind_proxy: bool
    urls: Sequence[str]


def start(hosts: Hosts, options: Options) -> None:
    """Return when every host's node serves. Only this founds a cluster, if all hosts are empty."""
    plans, nodes = _plan(hosts, options)
    hosts.hand_out(plans)
    banner.step(f"Waiting for the nodes on {', '.join(hosts.addresses)}")
    first, head = plans[0], Head(hosts.head)

    def absent() -> list[str]:
        return [address for address in hosts.addresses if address not in joined()]

    def joined() -> dict[str, RayNode]:
        return {h.address: h for h in head.hosts() if h.labels[VERSION] == first.version}

    def wait(probe: Callable[[], T | None]) -> T:
        if result := _within(START_S, probe):
            return result
        where = " and ".join(absent()) or "each host"
        raise ShoalError("UNAVAILABLE", f"shoal did not start: see {first.home}/{LOG} on {where}")

    members = wait(lambda: None if absent() else joined())
    if not head.read(CLUSTER) and all(h.labels[EMPTY] == "True" for h in members.values()):
        banner.step("No host has any data, so this is a new cluster")
        head.offer(FOUND.format(members[first.address].id))
    identity = msgspec.json.decode(wait(lambda: head.read(CLUSTER)), type=Identity)
    trusted = (first.tls or certify(identity, hosts.addresses))[1] if nodes[0].tls else None
    names = [members[address].labels[NODE] for address in hosts.addresses]
    with Probe(identity, trusted) as probe:
        key = wait(lambda: probe.first_key([node.direct_url for node in nodes]))
        wait(lambda: probe.holds_directory(nodes[0].direct_url, names))
    urls = [node.url for node in nodes]
    write_credentials(first.folder, identity, urls, key, trusted)
    print(f"\nshoal is ready at {', '.join(urls)}\nIts keys are in {first.folder / FILE}")


def stop(plan: Plan) -> None:
    """End every node that Ray knows of. The others hear of it through the head, so that is last."""
    head = Head(plan.head)
    try:
        nodes = head.hosts()
    except ShoalError as error:
        raise ShoalError(error.code, f"{error.message}: use --here on each host") from None
    left = _end(head, [node for node in nodes if not node.is_head])
    left += _end(head, [node for node in nodes if node.is_head])
    host.resign(plan.folder)
    if plan.guest:
        from shoal.launch.existing import leave  # Serve is slow to load

        leave(plan.head)
    if left:
        names = " and ".join(node.address for node in left)
        raise ShoalError("UNAVAILABLE", f"{names} did not answer: run `shoal stop --here` there")
    stopped = ", ".join(sorted(node.address for node in nodes))
    banner.step(f"Stopped {stopped}. The data stays in {plan.home}/data on each")


def _plan(hosts: Hosts, options: Options) -> tuple[list[Plan], list[Node]]:
    """Each host's plan, and how its node will be reached."""
    addresses, urls, home = hosts.addresses, options.urls, Path(options.home).expanduser()
    if urls and len(urls) != len(addresses):
        raise ShoalError("BAD_REQUEST", f"give --url once for each of {', '.join(addresses)}")
    make_folder(home)
    given = Listening(cert=options.cert, key=options.key, urls=urls).read_certificate()
    settings = read_settings().model_dump(mode="json")
    version, security, plans, nodes = version_of(settings), _ray_security(), [], []
    for k, address in enumerate(addresses):
        node = Node(address, home, address, options.port)
        if given or not options.behind_proxy:
            node = msgspec.structs.replace(node, tls=Tls(home, given[1] if given else ""))
        listening = Listening(address, behind_proxy=True, urls=urls[k : k + 1])
        if given or urls:
            (node,) = listening.place([node], node.tls)
        nodes.append(node)
        plans.append(
            Plan(
                home=options.home,
                address=address,
                port=options.port,
                url=node.public_url,
                behind_proxy=options.behind_proxy,
                tls=given,
                head=hosts.head,
                guest=hosts.guest,
                coordinates=k == 0,
                ray_security=security,
                settings=settings,
                version=version,
            )
        )
    if not urls and len({node.url for node in nodes}) < len(nodes):
        raise ShoalError(
            "BAD_REQUEST", f"{options.cert} doesn't name every host's address: give --url for each"
        )
    return plans, nodes


def _ray_security() -> dict[str, str]:
    """How this process would prove itself to Ray, for those that have another home."""
    tls = {k: v for k, v in os.environ.items() if k.startswith(("RAY_USE_TLS", "RAY_TLS_"))}
    if not is_token_auth_enabled():
        banner.step("Warning: Ray asks for no token, so whoever reaches its ports has all the data")
        return tls | {"RAY_AUTH_MODE": "disabled"}
    try:
        return tls | {"RAY_AUTH_TOKEN": load_local_token()}
    except AuthenticationError:
        raise ShoalError(
            "UNAUTHENTICATED",
            "found no token for Ray: put the cluster's in ~/.ray/auth_token, or set "
            "RAY_AUTH_MODE=disabled if it has none",
        ) from None


def _end(head: Head, nodes: list[RayNode]) -> list[RayNode]:
    """Returns those that were not seen to end."""
    for node in nodes:
        head.offer(STOP.format(node.id))
    _within(STOP_S, lambda: all(map(_has_ended, nodes)))
    left = [node for node in nodes if not _has_ended(node)]
    for node in nodes:
        if node not in left and not node.is_head:
            head.bury(node)
    return left


def _has_ended(node: RayNode) -> bool:
    return node.is_listening() is False


def _within(seconds: float, probe: Callable[[], T | None]) -> T | None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(ShoalError):  # the head is starting
            if result := probe():
                return result
        time.sleep(PAUSE_S)
    return None
