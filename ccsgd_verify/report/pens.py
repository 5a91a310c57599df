"""How each series and mark of a chart is drawn. The chart and its legend both read it, so they cannot disagree."""

from dataclasses import dataclass
from typing import Any, Literal

from ..results import Chart

# Okabe and Ito's colours. Dashes and markers differ too, so that nothing rests on colour.
COLOURS = {
    "measured": ("#0072b2",),
    "control": ("#d55e00",),
    "theory": ("#1b1f24",),
    "other": ("#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#666666"),
}
DASHES = ((), (4, 2), (1, 1.6), (6, 2, 1, 2), (2, 2), (8, 3))  # each role starts at its place in COLOURS
MARKERS = "os^Dv<>"
MARK_COLOUR = "#57606a"

Interval = Literal["none", "band", "bars", "too narrow"]


@dataclass(frozen=True)
class Pen:
    """``interval`` says how a series' intervals, or a mark's span, appear."""

    colour: str
    dashes: tuple[float, ...]
    interval: Interval
    marker: str = ""
    joined: bool = True

    @property
    def line(self) -> dict[str, Any]:
        return {"color": self.colour, "linestyle": (0, self.dashes) if self.joined else "none"}


def series_pen(chart: Chart, index: int, interval: Interval, *, joined: bool) -> Pen:
    role = chart.series[index].role
    repeat = sum(earlier.role == role for earlier in chart.series[:index])
    colour = COLOURS[role][repeat % len(COLOURS[role])]
    dashes = DASHES[(list(COLOURS).index(role) + repeat) % len(DASHES)]
    marker = "" if role == "theory" and joined else MARKERS[index % len(MARKERS)]
    return Pen(colour, dashes, interval, marker, joined)


def mark_pen(index: int, interval: Interval) -> Pen:
    """Marks take the dashes from the end, where series seldom reach."""
    return Pen(MARK_COLOUR, DASHES[-index % len(DASHES)], interval)
