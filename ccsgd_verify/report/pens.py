"""How each series and mark of a chart is drawn. The chart and its legend both read it, so they cannot disagree."""

from dataclasses import dataclass
from typing import Literal

from ..results import Chart

# Okabe and Ito's colours. Dashes and markers differ too, so that nothing rests on colour.
COLOURS = {
    "measured": ("#0072b2",),
    "control": ("#d55e00",),
    "theory": ("#1b1f24",),
    "other": ("#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#666666"),
}
DASHES = ((), (4, 2), (1, 1.6), (6, 2, 1, 2), (2, 2), (8, 3))  # each role starts at its place in COLOURS
# As SVG paths from a point: a circle, a square, a triangle, a diamond, and triangles that face the other ways.
MARKERS = (
    "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
    "m-3-3h6v6h-6z",
    "m0-3.5l3.5 7h-7z",
    "m0-4l4 4-4 4-4-4z",
    "m0 3.5l3.5-7h-7z",
    "m-3.5 0l7-3.5v7z",
    "m3.5 0l-7-3.5v7z",
)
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
