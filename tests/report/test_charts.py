import math
import re
import subprocess
import sys
from itertools import pairwise
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ccsgd_verify.report.charts import BOTTOM, TOP, draw
from ccsgd_verify.report.html import _environment
from ccsgd_verify.results import Chart, Mark, Series


def chart_of(x, y, low=(), high=(), **options):
    return Chart("title", "x", "y", (Series("CCSGD", "measured", x, y, low, high),), **options)


def chart_html(chart):
    return _environment().get_template("figure.html").module.figure(chart)


def svg_of(chart):
    return ElementTree.fromstring(re.search(r'class="plot".*?(<svg.*?</svg>)', chart_html(chart), re.DOTALL)[1])


def labels_of(svg, axis):
    return svg.findall(f"g[@class='{axis}']/text")


def ticks_of(svg):
    """The value of each label of the y axis, and its height. A label's baseline lies a little under its tick."""
    return [
        (float(text.text.replace("−", "-").replace(",", "")), float(text.get("y")) - 3.5)
        for text in labels_of(svg, "y")
    ]


def starts_of(svg, part):
    """The first point of each stroke in the paths of one class."""
    paths = " ".join(path.get("d") for path in svg.findall(f"path[@class='{part}']"))
    return [(float(x), float(y)) for x, y in re.findall(r"M([-\d.]+) ([-\d.]+)", paths)]


@settings(derandomize=True, deadline=None, max_examples=500, database=None)
@given(st.lists(st.floats(), max_size=3), st.booleans())
def test_an_axis_holds_its_values_and_has_distinct_ticks(values, log):
    drawing = draw(chart_of(range(len(values)), values, log_y=log))
    places = [place for place in map(drawing.y.place, values) if not math.isnan(place)]
    assert len(places) == len(values) - sum(drawing.left_out.values())
    assert bool(drawing.series) == bool(places)
    assert all(TOP < place < BOTTOM for place in places)
    labels = [label for _, label in drawing.y.ticks]
    assert 2 <= len(set(labels)) == len(labels) <= 7


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("values", [(1, 64), (3, 4), (1e-17, 4e-16), (1e-9, 1e9), (0.01, 500)])
def test_a_tick_stands_where_its_label_says(values, log):
    svg, scale = svg_of(chart_of((1, 2), values, log_y=log)), math.log if log else float
    (low, high), ((_, bottom), (_, top)) = map(scale, values), starts_of(svg, "markers")
    assert len(ticks_of(svg)) >= 2
    for value, height in ticks_of(svg):
        assert height == pytest.approx(bottom + (top - bottom) * (scale(value) - low) / (high - low), abs=0.3)


@pytest.mark.parametrize(("log", "lost"), [(False, 3), (True, 5)])
def test_points_that_cannot_be_shown_are_counted(log, lost):
    y = (1.0, math.nan, math.inf, 0.0, -1.0, 1.7e308, 1e200)
    marks = (Mark("a", "x", math.inf), Mark("b", "y", -1.0, math.inf), Mark("c", "y", math.nan, 1.0))
    chart = chart_of(range(1, 8), y, (-math.inf,) * 7, y, log_x=log, log_y=log, marks=marks)
    assert draw(chart).left_out == {"CCSGD": lost}
    assert len(starts_of(svg_of(chart), "markers")) == 7 - lost
    assert not re.search(r"nan|inf", chart_html(chart))


def test_a_chart_with_nothing_to_show_has_no_empty_frame():
    figure = chart_html(chart_of((1, 2), (0, 0), log_y=True))
    assert "<svg" not in figure
    assert "2 points of CCSGD" in figure


def test_categories_stay_text():
    names = (r"$\oops$", "<b>&", "血圧", "1.2345")
    svg = svg_of(chart_of(range(5), range(5), categories=(*names, "\x00")))
    assert set(names) <= {text.text for text in svg.iter("text")}


def test_a_category_may_have_no_name():
    assert len(starts_of(svg_of(chart_of((0,), (1,), categories=("",))), "markers")) == 1


def test_a_long_category_is_cut_only_where_there_is_no_room():
    name = "of the loss at the starting weights"
    assert "…" not in chart_html(chart_of((0,), (1,), categories=(name,)))
    assert chart_html(chart_of(range(8), range(8), categories=(name,) * 8)).count("…") == 8


def test_series_that_share_no_category_stand_over_their_ticks():
    series = tuple(Series("", "measured", (x,), (x,)) for x in range(2))
    svg = svg_of(Chart("", "", "", series, categories=("a", "b")))
    assert sorted(x for x, _ in starts_of(svg, "markers")) == [float(text.get("x")) for text in labels_of(svg, "x")]


def test_series_differ_in_more_than_colour():
    roles = ["measured", "measured", "control", "theory", "theory", *["other"] * 4]
    series = tuple(Series(str(i), role, (1, 2), (i, i)) for i, role in enumerate(roles))
    pens = [trace.pen for trace in draw(Chart("", "", "", series)).series]
    assert len({(pen.dashes, pen.marker) for pen in pens}) == len(roles)


def banded(centre, half_width):
    return Series("", "other", (1, 2, 3), (centre,) * 3, (centre - half_width,) * 3, (centre + half_width,) * 3)


@pytest.mark.parametrize(
    ("series", "intervals"),
    [
        ([banded(0, 1), banded(3, 1)], ["band", "band"]),
        ([banded(0, 1), banded(0.5, 1)], ["bars", "bars"]),
        ([banded(0, 1), banded(0.5, 0.001)], ["band", "too narrow"]),
        ([banded(0, 1), banded(0.5, math.nan)], ["band", "none"]),
    ],
)
def test_an_interval_is_drawn_so_that_it_can_be_seen_or_not_at_all(series, intervals):
    chart = Chart("", "", "", tuple(series))
    assert [trace.pen.interval for trace in draw(chart).series] == intervals
    assert len(starts_of(svg_of(chart), "band")) == intervals.count("band")


def test_bars_that_replace_merged_bands_stand_apart():
    bars = starts_of(svg_of(Chart("", "", "", (banded(0, 1),) * 4)), "bars")
    assert len({low for _, low in bars}) == 1
    places = sorted(x for x, _ in bars)
    assert len(places) == 12
    assert min(right - left for left, right in pairwise(places)) > 3  # twice their width


def test_the_legend_leaves_out_what_is_not_drawn():
    lost = Series("lost", "control", (1, 2), (math.nan, math.nan))
    marks = (Mark("off the axis", "y", math.inf), Mark("hairline", "y", -1e-9, 1e-9), Mark("span", "y", -0.5, 0.5))
    drawing = draw(Chart("", "", "", (banded(0, 1), lost), marks))
    assert (len(drawing.series), drawing.left_out) == (1, {"lost": 2})
    assert {trace.source.label: trace.pen.interval for trace in drawing.marks} == {"hairline": "none", "span": "band"}


def test_an_interval_and_a_span_end_at_their_values():
    chart = chart_of((0,), (1,), (-1,), (3,), categories=("a",), marks=(Mark("span", "y", 0, 2),))
    svg = svg_of(chart)
    heights = dict(ticks_of(svg))
    for part, ends in {"bars": (-1, 3), "band": (0, 2)}.items():
        drawn = sorted(set(map(float, svg.find(f"path[@class='{part}']").get("d")[1:].split()[1::2])), reverse=True)
        assert drawn == pytest.approx([heights[end] for end in ends], abs=0.2)


def test_a_page_loads_no_plotting_library():
    code = "import sys, ccsgd_verify.report.html; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
