"""A Chart as inline SVG. Its title, axis labels and legend are left to the page, where text can wrap."""

from __future__ import annotations

import io
import math
import textwrap
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import compress
from typing import TYPE_CHECKING, Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._util.quiet import quietly
from .axis import Axis, position
from .pens import Pen, mark_pens, series_pens
from .svg import compact

if TYPE_CHECKING:
    from ..results import Chart, Mark, Series

WIDTH, HEIGHT = 330, 190  # points: about a phone's width, so that its labels stay legible there
CHARACTER = 6.2  # points that a character of a tick label takes, at most
MOST_MARKERS = 12  # on one curve; more would hide the line
MOST_CATEGORY_LABELS = 16
LONGEST_CATEGORY = 24  # characters, unless the categories are so few that each has more of ALL_CATEGORIES
ALL_CATEGORIES = 96
MOST_LABEL_LINES = 3  # a label that needs more is slanted instead
BAR_SPACING = 0.02  # of the axis, between the bars of different curves at one x

STYLE = {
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
    "ytick.major.size": 0,
}

# All threads share the one figure, and rcParams: two that each saved and restored those would leave ours in force.
_DRAWING_LOCK = threading.Lock()


@dataclass(frozen=True)
class Drawing:
    """A chart's SVG, which is empty if no point can be shown, and what its legend needs."""

    chart: Chart
    svg: str
    series: list[tuple[Series, Pen]]
    marks: list[tuple[Mark, Pen]]
    left_out: dict[str, int]  # by label, the number of points that the axes cannot show


def draw(chart: Chart, name: str, *, scatter: bool = False) -> Drawing:
    """``name`` keeps this SVG's ids apart from others on the page. In a ``scatter`` plot only theory is a line."""
    x_axis, y_axis = _axes(chart)
    shown = [_points_shown(chart, one) for one in chart.series]
    left_out = {one.label: len(one.y) - n for one, n in zip(chart.series, shown, strict=True) if n < len(one.y)}
    series = list(compress(zip(chart.series, series_pens(chart, y_axis, scatter), strict=True), shown))
    marks = mark_pens(chart.marks, x_axis, y_axis)
    if not series:
        return Drawing(chart, "", series, marks, left_out)
    document = io.StringIO()
    # The caller's own matplotlib settings neither reach the chart nor are changed by it.
    settings: list[Any] = ["default", {**STYLE, "svg.hashsalt": name}]
    # Matplotlib warns of glyphs that its fonts lack, but it is the browser that draws the text.
    with _DRAWING_LOCK, matplotlib.style.context(settings), quietly():
        figure = _figure(chart, series, marks, x_axis, y_axis)
        figure.savefig(document, format="svg", transparent=True)
    return Drawing(chart, compact(document.getvalue()), series, marks, left_out)


def _points_shown(chart: Chart, series: Series) -> int:
    log_x = chart.log_x and not chart.categories
    points = zip(series.x, series.y, strict=False)
    return sum(math.isfinite(position(x, log_x)) and math.isfinite(position(y, chart.log_y)) for x, y in points)


def _axes(chart: Chart) -> tuple[Axis, Axis]:
    def marked(axis: str) -> list[float]:
        return [v for mark in chart.marks if mark.axis == axis for v in (mark.at, mark.until) if v is not None]

    ys = [value for series in chart.series for value in (*series.y, *series.low, *series.high)]
    y_axis = Axis.around(ys + marked("y"), chart.log_y)
    if chart.categories:
        return Axis(-0.5, len(chart.categories) - 0.5, log=False), y_axis
    return Axis.around([x for series in chart.series for x in series.x] + marked("x"), chart.log_x), y_axis


def _figure(
    chart: Chart, series: Sequence[tuple[Series, Pen]], marks: Sequence[tuple[Mark, Pen]], x_axis: Axis, y_axis: Axis
) -> Figure:
    figure, axes = _frame(_category_ticks(chart.categories) or x_axis.ticks(), y_axis.ticks())
    axes.set(xlim=(x_axis.low, x_axis.high), ylim=(y_axis.low, y_axis.high))
    for mark, pen in marks:
        _draw_mark(axes, mark, pen, x_axis if mark.axis == "x" else y_axis)
    pens = [pen for _, pen in series]
    for (one, pen), offset in zip(series, _offsets(chart, pens, x_axis), strict=True):
        _draw_series(axes, one, pen, [x_axis.place(x) + offset for x in one.x], y_axis)
    return figure


def _offsets(chart: Chart, pens: Sequence[Pen], x_axis: Axis) -> list[float]:
    """How far each series moves sideways, so that the points of a category, or bars at one x, stand side by side."""
    places = [x for series in chart.series for x in series.x]
    if len(set(places)) == len(places):
        return [0.0] * len(pens)
    moved = [index for index, pen in enumerate(pens) if chart.categories or pen.interval == "bars"]
    spacing = 0.5 / len(pens) if chart.categories else BAR_SPACING * x_axis.span
    offsets = {index: spacing * (rank - (len(moved) - 1) / 2) for rank, index in enumerate(moved)}
    return [offsets.get(index, 0.0) for index in range(len(pens))]


def _category_ticks(categories: Sequence[str]) -> dict[float, str]:
    longest = max(LONGEST_CATEGORY, ALL_CATEGORIES // max(1, len(categories)))

    def label(category: str) -> str:
        text = "".join(character if character.isprintable() else " " for character in category)
        return _shortened(text, longest)

    step = max(1, math.ceil(len(categories) / MOST_CATEGORY_LABELS))
    return {index: label(categories[index]) for index in range(0, len(categories), step)}


def _shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _frame(x_ticks: dict[float, str], y_ticks: dict[float, str]) -> tuple[Figure, Axes]:
    """Empty axes with these ticks. Margins follow from the labels' lengths: a layout engine would draw twice."""
    left = 8 + CHARACTER * max(map(len, y_ticks.values()), default=0)
    width_per_tick = (WIDTH - left) / max(1, len(x_ticks))
    room = max(1, int(width_per_tick / CHARACTER))  # characters
    lines = [textwrap.wrap(label, room, break_long_words=False) for label in x_ticks.values()]
    slanted = any(len(label) > MOST_LABEL_LINES or any(len(line) > room for line in label) for label in lines)
    if slanted:
        x_ticks = {place: _shortened(label, LONGEST_CATEGORY) for place, label in x_ticks.items()}
        extent = 0.62 * CHARACTER * max(map(len, x_ticks.values()))
        left, bottom = max(left, extent), 16 + extent
    else:
        bottom = 10 + 12 * max(map(len, lines), default=1)
    height = HEIGHT + bottom
    figure, axes = _shared_figure()
    for artist in [*axes.lines, *axes.collections, *axes.patches]:
        artist.remove()
    figure.set_size_inches(WIDTH / 72, height / 72)
    axes.set_position((left / WIDTH, bottom / height, 1 - (left + 14) / WIDTH, (HEIGHT - 6) / height))
    if slanted:
        axes.set_xticks(list(x_ticks), x_ticks.values(), rotation=45, ha="right", rotation_mode="anchor")
    else:
        wrapped = ["\n".join(label) for label in lines]
        axes.set_xticks(list(x_ticks), wrapped, rotation=0, ha="center", rotation_mode="default")
    axes.set_yticks(list(y_ticks), y_ticks.values())
    return figure, axes


@cache
def _shared_figure() -> tuple[Figure, Axes]:
    """Every chart is drawn on the same axes, because making axes and their ticks costs more than drawing them."""
    figure = Figure()
    axes = figure.add_axes((0, 0, 1, 1))
    # The page has the title and the labels. Fixed places keep Matplotlib from measuring the ticks to place empty ones.
    axes.set_title("", y=1)
    axes.xaxis.set_label_coords(0, 0)
    axes.yaxis.set_label_coords(0, 0)
    return figure, axes


def _draw_mark(axes: Axes, mark: Mark, pen: Pen, axis: Axis) -> None:
    line, span = (axes.axvline, axes.axvspan) if mark.axis == "x" else (axes.axhline, axes.axhspan)
    if mark.until is None or pen.interval != "band":
        line(axis.place(mark.at), linewidth=1, **pen.line)
    else:
        ends = axis.reach(mark.at), axis.reach(mark.until)
        span(
            *ends,
            facecolor=(pen.colour, 0.12),
            edgecolor=pen.colour,
            linewidth=0.5,
            linestyle=(0, pen.dashes),
        )


def _draw_series(axes: Axes, series: Series, pen: Pen, xs: Sequence[float], y_axis: Axis) -> None:
    stride = math.ceil(len(xs) / MOST_MARKERS) if pen.joined else 1
    intervals = list(zip(xs, map(y_axis.reach, series.low), map(y_axis.reach, series.high), strict=False))
    if pen.interval == "band":
        at, lows, highs = zip(*intervals, strict=True)
        axes.fill_between(at, lows, highs, color=pen.colour, alpha=0.18, linewidth=0)
    elif pen.interval == "bars":  # one path with gaps, which is far smaller than a path for each bar
        bars = [point for x, low, high in intervals[::stride] for point in ((x, low), (x, high), (x, math.nan))]
        axes.plot(*zip(*bars, strict=True), color=pen.colour, linewidth=1.5)
    ys = [y_axis.place(y) for y in series.y[: len(xs)]]
    # Without its marker, a point between two gaps would not show at all.
    has_gaps = any(map(math.isnan, ys))
    axes.plot(
        xs[: len(ys)],
        ys,
        linewidth=0.75 if pen.interval == "bars" else 1.5,  # thin, or it would hide the bars
        marker=pen.marker,
        # A small filled marker over a larger hollow one: both show where two curves coincide.
        markersize=4 if series.role == "measured" else 6,
        markerfacecolor=pen.colour if series.role == "measured" else "white",
        markevery=1 if has_gaps else stride,
        zorder=3 if series.role in ("measured", "theory") else 2.5,
        **pen.line,
    )
