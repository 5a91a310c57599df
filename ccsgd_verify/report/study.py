"""One self-contained page for a simulation study."""

from itertools import chain, repeat
from typing import Any

import pandas as pd

from .._util.redaction import redacted
from ..results import Chart, Mark, Series
from .html import _environment


def render_study(title: str, truth: pd.DataFrame, table: pd.DataFrame, refusals: pd.DataFrame) -> str:
    """The arguments are the attributes of a ``Study``."""
    page = _environment().get_template("study.html")
    return page.render(title=title, truth=truth, table=table, refusals=refusals, redacted=redacted, plot=_plot)


def _plot(lines: pd.DataFrame, measure: str, heading: str, aim: float | None) -> Chart:
    """A measure against n, for the ``lines`` of one parameter and one noise. ``aim`` is its ideal value.

    A measure without one is a spread, and gets a log scale.
    """
    roles: Any = chain(["measured", "control"], repeat("other"))
    series = []
    for method, own in lines.sort_values("n", kind="stable").groupby("method", sort=False):
        value, margin = own[measure], 2 * own[f"{measure}_mcse"]
        points: Any = map(tuple, (range(len(own)), value, value - margin, value + margin))
        series.append(Series(method, next(roles), *points))
    marks = () if aim is None else (Mark(f"ideal: {aim}", "y", aim),)
    sizes = tuple(f"{n:,}" for n in own["n"])
    return Chart(f"{heading} by sample size", "n", heading, tuple(series), marks, log_y=aim is None, categories=sizes)
