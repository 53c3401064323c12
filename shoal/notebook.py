"""What only makes sense in a notebook: a live display of an app, and a drawing of a trail."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from html import escape
from itertools import pairwise
from typing import Any

from IPython import display as ipython

from shoal.client import App, ShoalError
from shoal.client.tables import Table
from shoal.client.wire import Json

EVENTS_SHOWN = 8
ROW, DOT, MARGIN = 26, 60, 8  # in pixels


def monitor(app: App, seconds: float, *, every_s: float = 0.2) -> list[Json]:
    """Show an app's replicas and its latest events, live. Gives each replica's samples in time."""
    events: deque[Json] = deque(maxlen=EVENTS_SHOWN)
    samples: list[Json] = []
    screen: Any = ipython
    shown, began = screen.display(screen.HTML(""), display_id=True), time.monotonic()

    def listen() -> None:
        try:
            for event in stream:
                events.append(dict(event))
        except ShoalError as error:
            events.append({"kind": error.code, "data": error.message})

    with app.events() as stream:
        threading.Thread(target=listen, daemon=True).start()
        while (elapsed := time.monotonic() - began) < seconds:
            replicas, latest = app.replicas(), Table(events.copy(), ["index", "kind", "data"])
            samples += [{"seconds": elapsed, **replica} for replica in replicas]
            html = replicas._repr_html_() + latest._repr_html_()
            shown.update(screen.HTML(html))
            time.sleep(every_s)
    return samples


class Trail(list[str]):
    """The hops of a refused call, drawn from the top. Arcs join the visits of the last one."""

    def _repr_svg_(self) -> str:
        return _drawing(self)


def _drawing(hops: Sequence[str]) -> str:
    heights = [MARGIN + ROW * (number + 0.5) for number in range(len(hops))]
    visits = [y for y, hop in zip(heights, hops, strict=True) if hop == hops[-1]]
    parts = [f'<path d="M{DOT} {heights[0]}V{heights[-1]}" stroke="#999"/>'] if hops else []
    for top, low in pairwise(visits):
        curve = f"M{DOT} {top}C0 {top} 0 {low} {DOT} {low}"
        parts.append(f'<path d="{curve}" fill="none" stroke="#c0392b" stroke-width="2"/>')
    for y, hop in zip(heights, hops, strict=True):
        colour = "#c0392b" if y in visits else "#666"
        label = escape(hop) + " ← refused" * (y == heights[-1])
        parts.append(f'<circle cx="{DOT}" cy="{y}" r="5" fill="{colour}"/>')
        parts.append(f'<text x="{DOT + 14}" y="{y + 4}" fill="{colour}">{label}</text>')
    width = DOT + 8 * (max(map(len, hops), default=0) + 14)
    size = f'width="{width}" height="{2 * MARGIN + ROW * len(hops)}"'
    style = "background: white; font: 13px monospace"
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size} style="{style}">{"".join(parts)}</svg>'
