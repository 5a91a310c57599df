"""One self-contained page for one run, or for several side by side."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import escape

from .cases import Case, Grid, checks_of, findings_of, grid_of, line_up
from .charts import Drawing, draw
from .files import StrPath, write_atomically
from .status import Status, counted, counts_line, most_urgent, overall, reason, status_of, tally

if TYPE_CHECKING:
    from ..results import Report

FEW_CHARTS = 60  # up to here every chart is drawn, which takes a few seconds
MOST_CHARTS = 300  # at 10 to 15 kB each, the page stays small enough to send by mail
FEW_CASES = 20  # up to here every case starts unfolded


def write_html(reports: Sequence[Report], path: StrPath) -> None:
    write_atomically(path, render(reports))


def notebook_frame(report: Report) -> str:
    """The page in a frame of its own, so that it and the notebook keep their styles to themselves."""
    page = escape(render([report]))
    return (
        '<iframe title="CCSGD verification report" sandbox="allow-scripts" '
        f'style="width:100%;height:44rem;border:1px solid #d0d7de" srcdoc="{page}"></iframe>'
    )


def render(reports: Sequence[Report]) -> str:
    if not reports:
        raise ValueError("reports is empty; give at least one report.")
    cases = line_up(reports)
    grid, verdict = grid_of(cases), overall(reports)
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=_number, counted=counted, most_urgent=most_urgent, status=status_of)
    environment.globals.update(
        Status=Status,
        overall=overall,
        counts_line=counts_line,
        reports=reports,
        runs=_run_names(reports),
        drawings=_drawings(cases, grid),
        few_cases=len(cases) <= FEW_CASES,
    )
    return environment.get_template("page.html").render(
        verdict=verdict,
        reason=reason((case.status for case in cases), verdict),
        counts=tally(case.status for case in cases),
        present=tally(status for case in cases for status in case.statuses),
        cases=cases,
        grid=grid,
        checks=checks_of(cases),
        findings=findings_of(cases),
        packages=list(dict.fromkeys(name for report in reports for name in report.versions)),
    )


def _run_names(reports: Sequence[Report]) -> list[str]:
    pythons = [report.versions.get("Python") for report in reports]
    return [
        f"Run {run}"
        if python is None
        else f"Python {python}" + (f", run {run}" * (pythons.count(python) > 1))
        for run, python in enumerate(pythons, 1)
    ]


def _drawings(cases: Sequence[Case], grid: Grid) -> dict[Case, list[Drawing]]:
    """Every chart of a small report. Of a large one, the findings' and one variant's for each other cell."""
    charts = {case: case.result.charts for case in cases if case.result and case.result.charts}
    chosen = list(charts)
    if sum(map(len, charts.values())) > FEW_CHARTS:
        findings = findings_of(chosen)
        cells = [[case for case in cell if case in charts] for row in grid.values() for cell in row.values()]
        chosen = [
            *(finding.cases[0] for finding in findings),
            *(case for finding in findings for case in finding.cases),
            *(min(cell, key=lambda case: case.status.rank) for cell in cells if cell),
        ]
    drawings, room = {}, MOST_CHARTS
    for case in dict.fromkeys(chosen):
        if (room := room - len(charts[case])) < 0:
            break
        drawings[case] = [draw(chart, f"{case.anchor}-{i}") for i, chart in enumerate(charts[case])]
    return drawings


def _number(value: float | str) -> str:
    if isinstance(value, str | bool):
        return str(value)
    if isinstance(value, int) or 1000 <= abs(value) < 1e6:
        return f"{round(value):,}"
    digits, _, power = f"{value:.4g}".partition("e")
    return f"{digits}e{int(power)}" if power else digits.replace("inf", "∞").replace("nan", "not a number")
