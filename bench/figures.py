"""Rounds of measurements, and the table that shows them."""

from dataclasses import dataclass
from statistics import median

from rich import box
from rich.console import Console
from rich.table import Table


@dataclass
class Figure:
    """One value from each round. A target is met or missed by their median."""

    name: str
    values: list[float]
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    def cells(self):
        middle = median(self.values)
        target = verdict = ""
        if self.at_least:
            target, met = f"≥ {self.at_least:g}{self.unit}", middle >= self.at_least
        elif self.at_most:
            target, met = f"≤ {self.at_most:g}{self.unit}", middle <= self.at_most
        if target:
            verdict = "met" if met else "MISSED"
        spread = f"{_number(min(self.values))} to {_number(max(self.values))}"
        return self.name, _number(middle) + self.unit, spread, target, verdict


def alternate(rounds, measures):
    """Each measure's values. They take turns, so that a slow spell falls on all of them alike."""
    values = {name: [] for name in measures}
    for _ in range(rounds):
        for name, measure in measures.items():
            values[name].append(measure())
    return values


def flooded(name, floods):
    """The figures of some rounds of wrk."""
    yield Figure(name, [flood.per_second for flood in floods], "/s")
    yield Figure("  median", [flood.median_ms for flood in floods], " ms")
    yield Figure("  p99", [flood.p99_ms for flood in floods], " ms")
    if refused := sum(flood.refused for flood in floods):
        yield Figure("  refused", [refused], "")


def ratios(values, baseline):
    return [value / base for value, base in zip(values, baseline, strict=True)]


def show(title, figures):
    table = Table(title, "Median", "Spread", "Target", "", box=box.MARKDOWN)
    for figure in figures:
        table.add_row(*figure.cells())
    Console(width=140).print(table)


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"
