"""Which receivers hear which apps, and the mistakes in that which show before anything runs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from msgspec.structs import asdict

from shoal.abi import Abi
from shoal.chains import event_hop
from shoal.directory.tables import Deployment, Receiver
from shoal.mail import Subscribing, Subscription
from shoal.names import full_name, heard_event, publishers
from shoal.sdk.changes import CHANGE_EVENTS

MAX_CIRCLES = 100
# There can be exponentially many paths to try.
MAX_STEPS = 100_000


@dataclass(frozen=True)
class Wire:
    """From an event of `publisher` to a receiver in `app`."""

    publisher: str
    event: str
    app: str
    method: str
    kind: str
    conditional: bool  # the receiver has a condition, or the event is a narrower one
    is_change: bool  # as against an event that is emitted

    @property
    def hops(self) -> list[str]:
        return [event_hop(self.publisher, self.event), f"{full_name(self.app)}.{self.method}"]

    def leads_to(self, other: "Wire") -> bool:
        """Whether this receiver could publish the event that the other hears."""
        kinds = ("transition",) if other.is_change else ("transition", "effect", "unmanaged")
        return self.app == other.publisher and self.kind in kinds


def receivers(abi: Abi) -> list[Receiver]:
    return [Receiver(m.name, m.on, m.kind, m.conditional) for m in abi.methods if m.on]


def wires(apps: Sequence[Deployment]) -> list[Wire]:
    found, by_name = [], {app.name: app for app in apps}
    for app in apps:
        for receiver in app.receivers:
            named = (by_name[name] for name in publishers(receiver.on, app.name) if name in by_name)
            for publisher in filter(app.is_neighbour, named):
                if event := heard_event(receiver.on, app.name, publisher.name):
                    narrower = event in publisher.narrower
                    is_change = narrower or event in CHANGE_EVENTS
                    about = (receiver.method, receiver.kind, receiver.conditional or narrower)
                    found.append(Wire(publisher.name, event, app.name, *about, is_change))
    return found


def unheard(apps: Sequence[Deployment]) -> list[tuple[str, Receiver]]:
    """The receivers whose publisher is not deployed, each with its app."""
    heard = {(wire.app, wire.method) for wire in wires(apps)}
    return [(a.name, r) for a in apps for r in a.receivers if (a.name, r.method) not in heard]


def subscriptions(apps: Sequence[Deployment], new: Deployment) -> dict[str, dict[str, Any]]:
    """What a new app adds, by publisher: its own receivers, and those that waited for it."""
    all_wires = wires(apps)
    heard = {wire.publisher for wire in all_wires if wire.app == new.name}
    added = {publisher: subscribing(apps, publisher, [new]) for publisher in sorted(heard)}
    if waiting := {wire.app for wire in all_wires if wire.publisher == new.name}:
        added[new.name] = subscribing(apps, new.name, [a for a in apps if a.name in waiting])
    return added


def subscribing(
    apps: Sequence[Deployment], publisher: str, listeners: Sequence[Deployment]
) -> dict[str, Any]:
    """The arguments of `__subscribe` that set all that some apps hear of a publisher."""
    ids = {app.name: app.id for app in listeners}
    heard = [
        Subscription(wire.event, wire.app, ids[wire.app], wire.method)
        for wire in wires(apps)
        if wire.publisher == publisher and wire.app in ids
    ]
    return asdict(Subscribing(heard, {app.id: app.first_index for app in listeners}))


def circles(all_wires: Sequence[Wire]) -> list[list[Wire]]:
    """Each way round that the receivers could go, passing no app twice."""
    by_publisher = defaultdict(list)
    for n, wire in enumerate(all_wires):
        by_publisher[wire.publisher].append((n, wire))

    def paths(path: list[Wire], first: int) -> Iterator[list[Wire]]:
        yield path
        for wire in (wire for n, wire in by_publisher[path[-1].app] if n > first):
            if path[-1].leads_to(wire) and all(wire.publisher != w.publisher for w in path):
                yield from paths([*path, wire], first)

    tried = (path for n, wire in enumerate(all_wires) for path in paths([wire], n))
    closed = (path for path in islice(tried, MAX_STEPS) if path[-1].leads_to(path[0]))
    return list(islice(closed, MAX_CIRCLES))


def trail(circle: Sequence[Wire]) -> list[str]:
    """A circle's hops, from a receiver round to the same receiver."""
    return [circle[-1].hops[1], *(hop for wire in circle for hop in wire.hops)]


def warnings(apps: Sequence[Deployment], new: Deployment, abi: Abi) -> list[str]:
    found = []
    for circle in circles(wires(apps)):
        if any(wire.app == new.name for wire in circle):
            unless = " unless a condition stops it" if any(w.conditional for w in circle) else ""
            found.append(
                f"These receivers could close a circle{unless}: {' > '.join(trail(circle))}"
            )
    for receiver in receivers(abi):
        collection, _, change = receiver.on.removeprefix(".").rpartition(".")
        is_collection = any(each.name == collection for each in abi.collections)
        if receiver.on.startswith(".") and is_collection and change in CHANGE_EVENTS:
            found.append(
                f"{receiver.method} hears {receiver.on}, but a change is not named after its "
                f'collection: use on=".{change}", when=lambda e: e.collection == "{collection}"'
            )
    writers = {method.name for method in abi.methods if not method.declared_view}
    return found + [
        f"{route.verb} {route.path} may only read, but {route.method} may change state, so it will "
        "answer 500 SAFETY: make the method an observation, or use POST, or say readonly=False"
        for route in abi.routes
        if route.readonly and route.method in writers
    ]
