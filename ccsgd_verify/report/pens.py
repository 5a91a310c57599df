"""How each series and mark of a chart is drawn. The chart and its legend both read it, so they cannot disagree."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, cycle
from typing import TYPE_CHECKING, Any, Literal

from .axis import Axis

if TYPE_CHECKING:
    from ..results import Chart, Mark, Series

# Okabe and Ito's colours. Dashes and markers differ too, so that nothing rests on colour.
COLOURS = {
    "measured": ("#0072b2",),
    "control": ("#d55e00",),
    "theory": ("#1b1f24",),
    "other": ("#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#666666"),
}
MARK_COLOUR = "#57606a"
DASHES: tuple[tuple[float, ...], ...] = ((), (4, 2), (1, 1.6), (6, 2, 1, 2), (8, 3), (2, 2))
FIRST_DASHES = {"measured": 0, "control": 1, "theory": 2, "other": 3}
MARK_DASHES = ((), (8, 4), (8, 3, 1, 3), (3, 5))
MARKERS = "os^Dv<>"
# As shares of the axis: a band shows at three times its line's width, and a bar if it is longer than its marker.
NARROWEST_BAND, SHORTEST_BAR = 0.024, 0.038
MOST_OVERLAP = 0.5  # two bands that overlap at a larger share of their points read as one

Interval = Literal["none", "band", "bars", "too narrow"]
Extents = dict[float, tuple[float, float]]  # by x, the ends of an interval as positions on the axis


@dataclass(frozen=True)
class Pen:
    """``interval`` says how a series' intervals, or a mark's span, appear."""

    colour: str
    dashes: tuple[float, ...]
    marker: str = ""
    joined: bool = True
    interval: Interval = "none"

    @property
    def line(self) -> dict[str, Any]:
        return {"color": self.colour, "linestyle": (0, self.dashes) if self.joined else "none"}


def series_pens(chart: Chart, y_axis: Axis, scatter: bool = False) -> list[Pen]:
    """A pen for each series. Curves get bands, unless two would merge: then every interval is a bar."""
    extents = [_extents(series, y_axis) for series in chart.series]
    bands = [own for own in extents if _widest(own, y_axis) >= NARROWEST_BAND]
    bands_merge = any(_overlap(first, second) > MOST_OVERLAP for first, second in combinations(bands, 2))
    pens = []
    seen: Counter[str] = Counter()
    for index, (series, own) in enumerate(zip(chart.series, extents, strict=True)):
        colours, repeat = COLOURS[series.role], seen[series.role]
        seen[series.role] += 1
        joined = not chart.categories and len(series.x) > 1 and (series.role == "theory" or not scatter)
        marker = "" if series.role == "theory" and joined else MARKERS[index % len(MARKERS)]
        dashes = DASHES[(FIRST_DASHES[series.role] + repeat) % len(DASHES)]
        interval = _interval(own, y_axis, as_band=joined and not bands_merge)
        pens.append(Pen(colours[repeat % len(colours)], dashes, marker, joined, interval))
    return pens


def mark_pens(marks: Sequence[Mark], x_axis: Axis, y_axis: Axis) -> list[tuple[Mark, Pen]]:
    """The marks that have a place on their axis, each with its pen. A span too narrow to see becomes a line."""
    shown = []
    for mark, dashes in zip(marks, cycle(MARK_DASHES)):
        axis = x_axis if mark.axis == "x" else y_axis
        width = 0.0 if mark.until is None else abs(axis.reach(mark.until) - axis.reach(mark.at))
        if width / axis.span >= NARROWEST_BAND:
            shown.append((mark, Pen(MARK_COLOUR, dashes, interval="band")))
        elif not math.isnan(axis.place(mark.at)):
            shown.append((mark, Pen(MARK_COLOUR, dashes)))
    return shown


def _extents(series: Series, y_axis: Axis) -> Extents:
    ends = zip(series.x, map(y_axis.reach, series.low), map(y_axis.reach, series.high), strict=False)
    return {x: (low, high) for x, low, high in ends if low <= high}


def _widest(extents: Extents, y_axis: Axis) -> float:
    return max((high - low for low, high in extents.values()), default=0) / y_axis.span


def _overlap(first: Extents, second: Extents) -> float:
    """The share of their common x at which two bands meet."""
    common = first.keys() & second.keys()
    meetings = sum(first[x][0] <= second[x][1] and second[x][0] <= first[x][1] for x in common)
    return meetings / max(1, len(common))


def _interval(extents: Extents, y_axis: Axis, *, as_band: bool) -> Interval:
    if not extents:
        return "none"
    if _widest(extents, y_axis) < (NARROWEST_BAND if as_band else SHORTEST_BAR):
        return "too narrow"
    return "band" if as_band else "bars"
