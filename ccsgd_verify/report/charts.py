"""Lays a Chart out as SVG paths, which ``templates/figure.html`` shows. Its title and legend are text that can wrap.

A page may hold thousands of charts and must show them without a script, so no plotting library is used.
"""

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations, groupby

from .._util.redaction import shortened
from ..results import Chart, Mark, Series
from .axes import Axis
from .pens import Interval, Pen, mark_pen, series_pen

# In points, at a font size of 10. The picture is about as wide as a phone, so that its labels stay legible there.
RIGHT, BOTTOM, LETTER, MARKER = 315, 186, 6.5, 6
TOP = MARKER
MOST_ACROSS = 16  # markers of one curve, or labels of categories, that fit side by side
LINE_OF_TEXT = int(RIGHT / LETTER)  # characters that fit under the axes

Span = tuple[float, float]  # the places of an interval's two ends


@dataclass(frozen=True)
class Strokes:
    """A series or a mark as SVG paths, any of which may be empty."""

    source: Series | Mark
    pen: Pen
    line: str = ""
    interval: str = ""
    markers: str = ""


@dataclass(frozen=True)
class Drawing:
    """What can be shown of a chart. Under the x axis each label has a place and its lines of text."""

    x: Axis
    y: Axis
    labels: list[tuple[float, list[str]]]
    is_slanted: bool
    series: list[Strokes]
    marks: list[Strokes]
    left_out: dict[str, int]  # by label, the number of points that the axes cannot show


def draw(chart: Chart, *, scatter: bool = False) -> Drawing:
    """In a ``scatter`` plot only theory is a line."""
    values: dict[str, list[float]] = {"x": [], "y": []}
    for series in chart.series:
        values["x"] += series.x
        values["y"] += [*series.y, *series.low, *series.high]
    for mark in chart.marks:
        values[mark.axis] += [mark.at] if mark.until is None else [mark.at, mark.until]
    y = Axis.holding(values["y"], chart.log_y, BOTTOM, TOP)
    left = LETTER * (1 + max((len(label) for _, label in y.ticks), default=0))
    if chart.categories:
        lines, is_slanted = _category_labels(chart.categories)
        x = Axis(-0.5, len(chart.categories) - 0.5, False, max(left, is_slanted * LETTER * len(lines[0][0]) / 2), RIGHT)
        labels = [(x.place(place), label) for place, label in lines.items()]
    else:
        x, is_slanted = Axis.holding(values["x"], chart.log_x, left, RIGHT), False
        labels = [(place, [label]) for place, label in x.ticks]

    spans = [_spans(series, y) for series in chart.series]
    pens = _series_pens(chart, spans, scatter)
    strokes, left_out = [], {}
    for index, series in enumerate(chart.series):
        offset = _offset(chart, pens, index)
        points = [(x.place(across) + offset, y.place(up)) for across, up in zip(series.x, series.y, strict=True)]
        if lost := sum(map(_has_gap, points)):
            left_out[series.label] = lost
        if lost < len(points):
            strokes.append(_series_strokes(series, pens[index], points, spans[index]))
    marks = (_mark_strokes(mark, index, x, y) for index, mark in enumerate(chart.marks))
    return Drawing(x, y, labels, is_slanted, strokes, list(filter(None, marks)), left_out)


def _category_labels(categories: Sequence[str]) -> tuple[dict[int, list[str]], bool]:
    """By position, and whether they slant. Labels are wrapped if every word fits, and otherwise cut and slanted."""
    places = range(0, len(categories), math.ceil(len(categories) / MOST_ACROSS))
    labels = {k: "".join(letter if letter.isprintable() else " " for letter in categories[k]) for k in places}
    room = LINE_OF_TEXT // len(labels)
    if all(len(word) <= room for label in labels.values() for word in label.split()):
        return {
            k: textwrap.wrap(shortened(label, 2 * LINE_OF_TEXT), room) or [""] for k, label in labels.items()
        }, False
    return {k: [shortened(label, LINE_OF_TEXT // 2)] for k, label in labels.items()}, True


def _spans(series: Series, y: Axis) -> list[Span]:
    return [(y.reach(low), y.reach(high)) for low, high in zip(series.low, series.high, strict=True)]


def _is_visible(spans: Iterable[Span]) -> bool:
    """Whether any of these intervals is too long to hide behind a marker."""
    return any(abs(high - low) >= MARKER for low, high in spans)


def _has_gap(places: Iterable[float]) -> bool:
    return math.isnan(sum(places))


def _series_pens(chart: Chart, spans: Sequence[list[Span]], scatter: bool) -> list[Pen]:
    """A pen for each series. Curves get bands, unless two would mostly overlap: then every interval is a bar."""
    bands_merge = any(
        2 * sum(a[0] >= b[1] and b[0] >= a[1] for a, b in zip(first, second, strict=False)) > len(first)
        for first, second in combinations(filter(_is_visible, spans), 2)
    )
    pens = []
    for index, (series, own) in enumerate(zip(chart.series, spans, strict=True)):
        joined = not chart.categories and len(series.x) > 1 and (series.role == "theory" or not scatter)
        interval: Interval = "none" if all(map(_has_gap, own)) else "too narrow"
        if _is_visible(own):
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
    return MARKER * (neighbours.index(index) - (len(neighbours) - 1) / 2) if index in neighbours else 0


def _series_strokes(series: Series, pen: Pen, points: list[tuple[float, float]], spans: list[Span]) -> Strokes:
    curves = _unbroken(points)
    # Without its marker, a point between two gaps would not show at all.
    stride = math.ceil(len(points) / MOST_ACROSS) if pen.joined and len(curves) == 1 else 1
    markers = "".join(_path([point]) + pen.marker for curve in curves for point in curve[::stride] if pen.marker)
    bands = _unbroken((x, *span) for (x, _), span in zip(points, spans, strict=False))
    if pen.interval == "bars":
        bands = [[bar] for band in bands for bar in band[::stride]]
    outlines = ([*((x, low) for x, low, _ in band), *((x, high) for x, _, high in band[::-1])] for band in bands)
    return Strokes(series, pen, "".join(map(_path, curves)) * pen.joined, "".join(map(_path, outlines)), markers)


def _mark_strokes(mark: Mark, index: int, x: Axis, y: Axis) -> Strokes | None:
    """None if it has no place on its axis. A span too narrow to see becomes a line."""
    own, other, order = (x, y, 1) if mark.axis == "x" else (y, x, -1)

    def across(place: float) -> list[Sequence[float]]:
        return [(place, end)[::order] for end in (other.start, other.end)]

    if mark.until is not None and _is_visible([span := (own.reach(mark.at), own.reach(mark.until))]):
        first, second = map(across, span)
        return Strokes(mark, mark_pen(index, "band"), _path(first) + _path(second), _path(first + second[::-1]))
    place = own.place(mark.at)
    return None if math.isnan(place) else Strokes(mark, mark_pen(index, "none"), _path(across(place)))


def _unbroken(points: Iterable[Sequence[float]]) -> list[list[Sequence[float]]]:
    """The stretches between points that cannot be shown."""
    return [list(stretch) for is_gap, stretch in groupby(points, _has_gap) if not is_gap]


def _path(points: Iterable[Sequence[float]]) -> str:
    return "M" + " ".join(f"{x:.1f} {y:.1f}" for x, y in points)
