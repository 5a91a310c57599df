import math
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from xml.etree import ElementTree

import matplotlib
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ccsgd_verify.report.charts import draw
from ccsgd_verify.results import Chart, Mark, Series


def chart_of(x, y, low=(), high=(), **options):
    return Chart("title", "x", "y", (Series("CCSGD", "measured", x, y, low, high),), **options)


def ticks_of(svg):
    """The value of each label of the y axis, and its height. A label's baseline lies a little under its tick."""
    labels = [text for text in ElementTree.fromstring(svg).iter("text") if "anchor:end" in text.get("style")]
    return [(float(label.text.replace("−", "-")), float(label.get("y")) - 3.8) for label in labels]


def heights_of(svg):
    return [float(use.get("y")) for use in ElementTree.fromstring(svg).iter("use") if "#0072b2" in use.get("style")]


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.lists(st.floats(), max_size=3), st.booleans())
def test_an_axis_holds_its_values_and_has_distinct_ticks(values, log):
    drawing = draw(chart_of(range(len(values)), values, log_y=log))
    shown = len(values) - sum(drawing.left_out.values())
    assert bool(drawing.svg) == bool(shown)
    if shown:
        frame = ElementTree.fromstring(drawing.svg).find(".//clipPath/rect")
        top, height = float(frame.get("y")), float(frame.get("height"))
        assert [top < place < top + height for place in heights_of(drawing.svg)] == [True] * shown
        labels = [value for value, _ in ticks_of(drawing.svg)]
        assert 2 <= len(set(labels)) == len(labels) <= 10


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("values", [(1, 64), (3, 4), (1e-17, 4e-16), (1e-9, 1e9), (0.01, 500)])
def test_a_tick_stands_where_its_label_says(values, log):
    svg, scale = draw(chart_of((1, 2), values, log_y=log)).svg, math.log if log else float
    (low, high), (bottom, top) = map(scale, values), heights_of(svg)
    for value, height in ticks_of(svg):
        assert height == pytest.approx(bottom + (top - bottom) * (scale(value) - low) / (high - low), abs=1)


@pytest.mark.parametrize(("log", "lost"), [(False, 3), (True, 5)])
def test_points_that_cannot_be_shown_are_counted(log, lost):
    y = (1.0, math.nan, math.inf, 0.0, -1.0, 1.7e308, 1e200)
    marks = (Mark("a", "x", math.inf), Mark("b", "y", -1.0, math.inf), Mark("c", "y", math.nan, 1.0))
    chart = chart_of(range(1, 8), y, (-math.inf,) * 7, y, log_x=log, log_y=log, marks=marks)
    drawing = draw(chart)
    assert drawing.left_out == {"CCSGD": lost}
    assert "<path" in drawing.svg
    assert not re.search(r"\b(nan|inf)\b", drawing.svg)


def test_a_chart_with_nothing_to_show_has_no_empty_frame():
    drawing = draw(chart_of((1, 2), (0, 0), log_y=True))
    assert (drawing.svg, drawing.left_out) == ("", {"CCSGD": 2})


def test_categories_stay_text():
    names = (r"$\oops$", "<b>&", "血圧", "1.2345")
    svg = draw(chart_of(range(5), range(5), categories=(*names, "\x00"))).svg
    assert set(names) <= {text.text for text in ElementTree.fromstring(svg).iter("text")}


def test_a_long_category_is_cut_only_where_there_is_no_room():
    name = "of the loss at the starting weights"
    assert "…" not in draw(chart_of((0,), (1,), categories=(name,))).svg
    assert draw(chart_of(range(8), range(8), categories=(name,) * 8)).svg.count("…") == 8


def test_series_that_share_no_category_stand_over_their_ticks():
    series = tuple(Series("", "measured", (x,), (x,)) for x in range(2))
    svg = ElementTree.fromstring(draw(Chart("", "", "", series, categories=("a", "b"))).svg)
    ticks = [float(text.get("x")) for text in svg.iter("text") if text.text in ("a", "b")]
    assert [float(use.get("x")) for use in svg.iter("use") if "#0072b2" in use.get("style")] == ticks


def test_series_differ_in_more_than_colour():
    roles = ["measured", "measured", "control", "theory", "theory", *["other"] * 4]
    series = tuple(Series(str(i), role, (1, 2), (i, i)) for i, role in enumerate(roles))
    pens = [pen for _, pen in draw(Chart("", "", "", series)).series]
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
    drawing = draw(Chart("", "", "", tuple(series)))
    assert [pen.interval for _, pen in drawing.series] == intervals
    assert drawing.svg.count("fill-opacity:0.18") == intervals.count("band")


def test_bars_that_replace_merged_bands_stand_apart():
    svg = draw(Chart("", "", "", (banded(0, 1),) * 4)).svg
    paths = [path.get("d") for path in ElementTree.fromstring(svg).iter("path") if "width:1.5" in path.get("style", "")]
    bars = re.findall(r"M (\S+) (\S+) L \1 (\S+)", " ".join(paths))
    assert len({(top, bottom) for _, top, bottom in bars}) == 1
    places = sorted(float(x) for x, _, _ in bars)
    assert len(places) == 12
    assert min(right - left for left, right in pairwise(places)) > 3  # twice their width


def test_the_legend_leaves_out_what_is_not_drawn():
    lost = Series("lost", "control", (1, 2), (math.nan, math.nan))
    marks = (Mark("off the axis", "y", math.inf), Mark("hairline", "y", -1e-9, 1e-9), Mark("span", "y", -0.5, 0.5))
    drawing = draw(Chart("", "", "", (banded(0, 1), lost), marks))
    assert (len(drawing.series), drawing.left_out) == (1, {"lost": 2})
    assert [(mark.label, pen.interval) for mark, pen in drawing.marks] == [("hairline", "none"), ("span", "band")]


def test_the_callers_settings_are_neither_used_nor_changed(charts):
    plain = draw(charts[0]).svg
    with matplotlib.rc_context({"text.usetex": True, "lines.marker": "x", "svg.fonttype": "path"}):
        assert draw(charts[0]).svg == plain
        assert matplotlib.rcParams["svg.fonttype"] == "path"


def test_pyplot_is_not_loaded():
    code = (
        "import sys; from ccsgd_verify.results import Chart, Series;"
        "from ccsgd_verify.report.charts import draw;"
        "draw(Chart('', '', '', (Series('', 'measured', (1,), (1,)),)));"
        "print('matplotlib.pyplot' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_drawing_from_threads_leaves_the_settings_as_they_were(charts):
    settings, plain = dict(matplotlib.rcParams.find_all("svg|axes")), draw(charts[0]).svg
    with ThreadPoolExecutor(4) as pool:
        drawings = list(pool.map(draw, [charts[0]] * 16))
    assert {drawing.svg for drawing in drawings} == {plain}
    assert dict(matplotlib.rcParams.find_all("svg|axes")) == settings


def test_a_chart_does_not_depend_on_those_drawn_before_it(charts):
    """They are all drawn on the same axes."""
    slanted = chart_of(range(16), range(16), categories=("a long category",) * 16)
    assert "rotate(-45" in draw(slanted).svg
    pictures = [*charts, slanted, chart_of((1,), (1,))]
    forwards = [draw(chart).svg for chart in pictures]
    assert [draw(chart).svg for chart in reversed(pictures)] == forwards[::-1]
    assert "rotate(-45" not in forwards[-1]
