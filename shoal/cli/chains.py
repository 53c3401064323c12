"""Trails and wiring, laid out for people."""

import re

from shoal.cli import output
from shoal.client.wire import Json


def trail(hops: list[str]) -> None:
    """One hop on each line. If the last has come before, a bracket joins its visits."""
    visits = [number for number, hop in enumerate(hops) if hop == hops[-1]]
    for number, hop in enumerate(hops):
        if len(visits) < 2 or number < visits[0]:
            mark = ""
        elif number in visits:
            mark = "+->" if number < visits[-1] else "+--"
        else:
            mark = "|"
        visit = f"   (visit {visits.index(number) + 1})" if mark.startswith("+") else ""
        output.line(f"  {mark:<4}{output.one_line(hop)}{visit}")


def parked(messages: list[Json]) -> None:
    if not messages:
        output.line("No message is parked.")
    for message in messages:
        tries = "1 attempt" if message["attempts"] == 1 else f"{message['attempts']} attempts"
        way = f"{message['app']} -> {message['endpoint']}"
        output.line(f"{message['id']}  {way}  {message['code']}, {tries}")
        if "error" in message:
            output.line(f"  {output.one_line(message['error']['message'])}")
            output.line(f"  args: {output.readable(message['args'])}")
        trail(message["trail"])
        output.line("")


def graph(graph: Json) -> None:
    for app in graph["apps"]:
        output.line(app)
        for wire in (wire for wire in graph["wires"] if wire["publisher"] == app):
            notes = ["on a condition"] * wire["conditional"] + ["IN A CIRCLE"] * wire["inCircle"]
            note = f"   ({', '.join(notes)})" if notes else ""
            output.line(
                f"  ~{output.one_line(wire['event'])} -> {wire['app']}.{wire['method']}{note}"
            )
    for each in graph["waiting"]:
        event = output.one_line(each["on"])
        output.line(f"{each['app']}.{each['method']} waits for {event}, whose app is not deployed")
    for circle in graph["circles"]:
        output.line("\nThese receivers could close a circle:")
        trail(circle)


def mermaid(graph: Json) -> None:
    nodes = {app: f"app{number}" for number, app in enumerate(graph["apps"])}
    output.line("flowchart LR")
    for app, node in nodes.items():
        output.line(f'  {node}["{app}"]')
    for number, wire in enumerate(graph["wires"]):
        event = re.sub(r"[^\w.-]", lambda sign: f"#{ord(sign[0])};", wire["event"])
        label = f"{event} → {wire['method']}" + " (circle)" * wire["inCircle"]
        arrow = "-.->" if wire["conditional"] else "-->"
        output.line(f'  {nodes[wire["publisher"]]} {arrow}|"{label}"| {nodes[wire["app"]]}')
        if wire["inCircle"]:
            output.line(f"  linkStyle {number} stroke:red,stroke-width:3px")
