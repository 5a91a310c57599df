"""A Chart as inline SVG. Its title, axis labels and legend are left to the page, where text can wrap."""

import io
import math
import textwrap
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator
from matplotlib.transforms import Affine2D, Bbox

from .._util.arrays import Array
from .._util.quiet import quietly
from .._util.redaction import shortened
from ..results import Chart, Mark, Series
from .pens import Interval, Pen, mark_pen, series_pen
from .svg import compact
from .wording import rounded

LARGEST = 1e200  # nearer to the largest float, Matplotlib's margins and ticks overflow
MOST_ACROSS = 16  # markers of one curve, or labels of categories, that fit side by side
LINE_OF_TEXT = 48  # characters that fit under the axes
MOST_OVERLAP = 0.5  # two bands that overlap at a larger share of their points read as one
TICKS = 6  # intervals at most: more labels collide on a phone
DIGITS = 5  # of a tick's label

STYLE: dict[Any, Any] = {
    "figure.figsize": (4.6, 2.9),  # about a phone's width, so that the labels stay legible there
    "figure.subplot.right": 0.95,
    "figure.subplot.top": 0.97,
    "figure.frameon": False,
    "axes.facecolor": "none",
    "figure.dpi": 72,  # an SVG's unit is the point
    "svg.hashsalt": "ccsgd",  # the same ids in every process
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8c959f",
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": "#e6e9ed",
    "xtick.color": "#57606a",
    "ytick.color": "#57606a",
    "ytick.left": False,
    "ytick.major.size": 0,
}

# All threads share rcParams: two that each saved and restored those would leave ours in force.
_DRAWING_LOCK = threading.Lock()


@dataclass(frozen=True)
class Drawing:
    """A chart's SVG, which is empty if no point can be shown, and what its legend needs."""

    chart: Chart
    svg: str
    series: list[tuple[Series, Pen]]
    marks: list[tuple[Mark, Pen]]
    left_out: dict[str, int]  # by label, the number of points that the axes cannot show


def draw(chart: Chart, *, scatter: bool = False) -> Drawing:
    """In a ``scatter`` plot only theory is a line."""
    document = io.StringIO()
    # The caller's own matplotlib settings neither reach the chart nor are changed by it.
    # Matplotlib warns of glyphs that its fonts lack, but it is the browser that draws the text.
    with _DRAWING_LOCK, matplotlib.style.context(["default", STYLE]), quietly():
        figure, axes = _shared_figure()
        _fit_axes(axes, chart)
        marks = [(mark, pen) for index, mark in enumerate(chart.marks) if (pen := _draw_mark(axes, mark, index))]
        series, left_out = [], {}
        pens = _series_pens(chart, axes.yaxis, scatter)
        for index, (one, pen) in enumerate(zip(chart.series, pens, strict=True)):
            shown = _draw_series(axes, one, pen, _offset(chart, pens, index))
            if shown:
                series.append((one, pen))
            if shown < len(one.y):
                left_out[one.label] = len(one.y) - shown
        longest = max(len(label.get_text()) for label in axes.get_yticklabels())
        figure.subplots_adjust(left=(longest + 2) / LINE_OF_TEXT)
        figure.savefig(document, format="svg", bbox_inches=_frame(figure, axes) if chart.categories else None)
    return Drawing(chart, compact(document.getvalue()) if series else "", series, marks, left_out)


@cache
def _shared_figure() -> tuple[Figure, Axes]:
    """Every chart is drawn on the same axes, because making axes and their ticks costs as much as drawing them."""
    figure = Figure()
    axes = figure.add_subplot()
    # The page has the title and the labels. Fixed places keep Matplotlib from measuring the ticks to place empty ones.
    axes.set_title("", y=1)
    axes.xaxis.set_label_coords(0, 0)
    axes.yaxis.set_label_coords(0, 0)
    return figure, axes


def _frame(figure: Figure, axes: Axes) -> Bbox:
    """The figure and the labels under it, in inches. Matplotlib's "tight" frame would draw everything twice."""
    labels: Any = axes.xaxis.get_tightbbox()
    in_points = Bbox.union([figure.bbox, labels.padded(STYLE["font.size"] / 2)])
    return in_points.transformed(figure.dpi_scale_trans.inverted())


def _fit_axes(axes: Axes, chart: Chart) -> None:
    """Clear the axes, and give them the chart's scales and ticks, and limits that hold all that can be shown."""
    for artist in [*axes.lines, *axes.collections, *axes.patches]:
        artist.remove()
    axes.relim()
    axes.set(xlim=(1, 10), ylim=(1, 10))  # they stay where there are no values, and suit either scale
    for tick in axes.xaxis.majorTicks:
        tick.label1.set(rotation=0, ha="center", rotation_mode="default")
    values: dict[str, list[Any]] = {"x": [], "y": []}
    for series in chart.series:
        values["x"] += series.x
        values["y"] += [*series.y, *series.low, *series.high]
    for mark in chart.marks:
        values[mark.axis] += [mark.at, mark.until]
    axes.set_xscale("log" if chart.log_x and not chart.categories else "linear")
    axes.set_yscale("log" if chart.log_y else "linear")
    axes.minorticks_off()
    axes.set_autoscale_on(True)
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        # So wide at least that the digits of the labels tell the ticks apart.
        reach = np.outer(_shown(axis, values[name]), [1 - 10 ** (2 - DIGITS), 1 + 10 ** (2 - DIGITS)]).ravel()
        axes.update_datalim(np.column_stack([reach, reach]), updatex=name == "x", updatey=name == "y")
        axes.autoscale_view()
        _set_ticks(axis)
    axes.autoscale(False)
    if chart.categories:
        _label_categories(axes, chart.categories)


def _set_ticks(axis: Axis) -> None:
    """Each label is complete, and plain text. Matplotlib's own need mathtext, or a factor at the axis's end."""
    low, high = axis.get_view_interval()
    is_linear = axis.get_scale() == "linear"
    # The least ratios of its ends at which a logarithmic axis is sure of two ticks of each kind.
    if is_linear or high < 5 * low:
        axis.set_major_locator(MaxNLocator(TICKS, steps=[1, 2, 5, 10]))
    elif high < 100 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    least = (high - low) / 10**DIGITS if is_linear else 0  # the tick at zero may carry a rounding error
    axis.set_major_formatter(lambda value, _: rounded(value if abs(value) > least else 0, DIGITS))


def _label_categories(axes: Axes, categories: Sequence[str]) -> None:
    """Labels are wrapped if every word fits, and otherwise cut and slanted."""
    places = range(0, len(categories), math.ceil(len(categories) / MOST_ACROSS))
    labels = ["".join(letter if letter.isprintable() else " " for letter in categories[place]) for place in places]
    room = LINE_OF_TEXT // len(labels)
    axes.set_xlim(-0.5, len(categories) - 0.5)
    if all(len(word) <= room for label in labels for word in label.split()):
        axes.set_xticks(places, [textwrap.fill(shortened(label, 2 * LINE_OF_TEXT), room) for label in labels])
    else:
        cut = [shortened(label, LINE_OF_TEXT // 2) for label in labels]
        axes.set_xticks(places, cut, rotation=45, ha="right", rotation_mode="anchor")


def _shown(axis: Axis, values: Any) -> Array:
    """The values, with NaN, which leaves a gap, for each that the axis cannot show."""
    array = np.array(values, float)
    least = 1 / LARGEST if axis.get_scale() == "log" else -LARGEST
    return np.where((least <= array) & (array <= LARGEST), array, np.nan)


def _ends(axis: Axis, low: Any, high: Any) -> Array:
    """The ends of intervals. One that is off the axis runs to the frame."""
    return np.clip(np.array([low, high], float), *axis.get_view_interval())


def _is_visible(axis: Axis, ends: Array) -> bool:
    """Whether any of these intervals is too long to hide behind a marker."""
    place = axis.get_transform().transform
    lengths = np.abs(place(ends[1]) - place(ends[0]))
    marker = rcParams["lines.markersize"] / axis.axes.bbox.height * np.ptp(place(axis.get_view_interval()))
    return bool(np.any(lengths >= marker))


def _series_pens(chart: Chart, axis: Axis, scatter: bool) -> list[Pen]:
    """A pen for each series. Curves get bands, unless two would merge: then every interval is a bar."""
    intervals = [_ends(axis, series.low, series.high) for series in chart.series]
    visible = [ends for ends in intervals if _is_visible(axis, ends)]
    bands_merge = any(
        first.shape == second.shape and np.mean((first[0] <= second[1]) & (second[0] <= first[1])) > MOST_OVERLAP
        for first, second in combinations(visible, 2)
    )
    pens = []
    for index, (series, ends) in enumerate(zip(chart.series, intervals, strict=True)):
        joined = not chart.categories and len(series.x) > 1 and (series.role == "theory" or not scatter)
        interval: Interval = "none" if np.isnan(ends).all() else "too narrow"
        if _is_visible(axis, ends):
            interval = "band" if joined and not bands_merge else "bars"
        pens.append(series_pen(chart, index, interval, joined=joined))
    return pens


def _offset(chart: Chart, pens: Sequence[Pen], index: int) -> float:
    """The points by which a series moves, so that those of a category, or bars at one x, stand side by side."""
    places = set(chart.series[index].x)
    neighbours = [
        other
        for other, series in enumerate(chart.series)
        if places.intersection(series.x) and (chart.categories or pens[other].interval == "bars")
    ]
    return (
        rcParams["lines.markersize"] * (neighbours.index(index) - (len(neighbours) - 1) / 2)
        if index in neighbours
        else 0
    )


def _draw_mark(axes: Axes, mark: Mark, index: int) -> Pen | None:
    """Its pen, or None if it has no place on its axis. A span too narrow to see becomes a line."""
    axis: Axis = axes.xaxis if mark.axis == "x" else axes.yaxis
    line, span = (axes.axvline, axes.axvspan) if mark.axis == "x" else (axes.axhline, axes.axhspan)
    ends = _ends(axis, [mark.at], [mark.until])
    if _is_visible(axis, ends):
        pen = mark_pen(index, "band")
        span(*ends.flat, facecolor=(pen.colour, 0.12), edgecolor=pen.colour, linewidth=0.5, linestyle=(0, pen.dashes))
        return pen
    if np.isnan(_shown(axis, mark.at)):
        return None
    pen = mark_pen(index, "none")
    line(mark.at, linewidth=1, **pen.line)
    return pen


def _draw_series(axes: Axes, series: Series, pen: Pen, offset: float) -> int:
    """The number of its points that the axes show."""
    x, y = _shown(axes.xaxis, series.x), _shown(axes.yaxis, series.y)
    shown = int(np.count_nonzero(~np.isnan(x + y)))
    moved = axes.transData + Affine2D().translate(offset, 0)
    # Without its marker, a point between two gaps would not show at all.
    stride = math.ceil(shown / MOST_ACROSS) if pen.joined and shown == len(x) else 1
    low, high = _ends(axes.yaxis, series.low, series.high)
    if pen.interval == "band":
        axes.fill_between(x, low, high, color=pen.colour, alpha=0.18, linewidth=0)
    elif pen.interval == "bars":
        axes.vlines(x[::stride], low[::stride], high[::stride], color=pen.colour, transform=moved)
    is_measured = series.role == "measured"
    axes.plot(
        x,
        y,
        transform=moved,
        linewidth=0.75 if pen.interval == "bars" else 1.5,  # thin, or it would hide the bars
        marker=pen.marker,
        # A small filled marker over a larger hollow one: both show where two curves coincide.
        markersize=4 if is_measured else None,
        markerfacecolor=pen.colour if is_measured else "white",
        markevery=stride,
        zorder=3 if series.role in ("measured", "theory") else 2.5,
        **pen.line,
    )
    return shown
