"""Checks what an ABI says of receivers, schedules, events and routes."""

import re
from collections.abc import Iterator

from shoal import schedules
from shoal.abi import Abi, Method
from shoal.errors import ShoalError
from shoal.sdk import routes
from shoal.sdk.app import UNCONFIRMABLE, UNSEARCHABLE
from shoal.sdk.changes import CHANGE_EVENTS
from shoal.sdk.messages import EVENT


def check(abi: Abi) -> None:
    if fault := next(_faults(abi), None):
        raise ShoalError("BAD_BUNDLE", fault)


def _faults(abi: Abi) -> Iterator[str]:
    methods = {method.name: method for method in abi.methods}
    for method in abi.methods:
        if fault := _trigger_fault(method) or schedules.fault(method):
            yield f"{method.name}: {fault}"
    for collection in abi.collections:
        if collection.private and collection.search:
            yield f"{collection.name}: {UNSEARCHABLE}"
    names = set(CHANGE_EVENTS)
    for event in abi.events:
        if event.name in names:
            yield f"There is already an event named {event.name}"
        names.add(event.name)
    taken: set[str] = set()
    for route in abi.routes:
        if route.method in methods:
            arguments = methods[route.method].args.get("properties", {})
            fault = routes.fault(route.verb, route.path, arguments, taken)
        else:
            fault = f"the app has no method {route.method}"
        if fault:
            yield f"{route.verb} {route.path[:200]}: {fault}"


def _trigger_fault(method: Method) -> str | None:
    required = set(method.args.get("required", ()))
    scheduled = method.every is not None or method.cron is not None
    if method.confirm and (scheduled or method.on is not None or not method.public):
        return UNCONFIRMABLE
    if method.on is None:
        if method.conditional:
            return "only a receiver can have a condition"
        return "a scheduled method gets no arguments" if scheduled and required else None
    if not re.match(EVENT, method.on):
        return "`on` must name an event, as in 'store.orders.updated'"
    if scheduled:
        return "a receiver can't have a schedule too"
    return "a receiver gets no argument but `event`" if required - {"event"} else None
