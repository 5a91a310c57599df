"""One self-contained page for one run, or for several side by side."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import escape

from .._util.files import StrPath, write_atomically
from .._util.processes import in_parallel
from .._util.text import counted
from ..results.report import counts_line, overall, reason
from ..results.scope import scope_lines
from ..results.status import Status, most_urgent, status_of, tally
from .cases import CaseRow, Grid, checks_of, grid_of, line_up, notices_of
from .charts import Drawing, draw

if TYPE_CHECKING:
    from ..results import Chart, Report

MOST_CHARTS = 300  # they take some ten seconds to draw, and leave a page small enough to send by mail
FEW_SUBJECTS = 3  # up to here the page names them in its title, and unfolds a case for each check


def write_html(reports: Sequence[Report], path: StrPath, n_jobs: int = 1) -> None:
    """``n_jobs`` processes draw the charts, which is most of the work."""
    write_atomically(path, render(reports, n_jobs))


def notebook_frame(report: Report) -> str:
    """The page in a frame of its own, so that it and the notebook keep their styles to themselves."""
    page = escape(render([report]))
    return (
        '<iframe title="CCSGD verification report" sandbox="allow-scripts" '
        f'style="width:100%;height:44rem;border:1px solid #d0d7de" srcdoc="{page}"></iframe>'
    )


def render(reports: Sequence[Report], n_jobs: int = 1) -> str:
    """The page's text, for one report or for several side by side."""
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
        drawings=_drawings(cases, n_jobs),
        unfolded=_unfolded(cases, grid),
    )
    return environment.get_template("page.html").render(
        about=", ".join(grid) if 0 < len(grid) <= FEW_SUBJECTS else counted(len(grid), "subject"),
        verdict=verdict,
        reason=reason((case.status for case in cases), reports),
        scopes=_scopes(reports) if verdict is Status.PASS else [],
        counts=tally(case.status for case in cases),
        present=tally(status for case in cases for status in case.statuses),
        cases=cases,
        grid=grid,
        checks=checks_of(cases),
        offered=list(dict.fromkeys(check for report in reports for check in report.checks)),
        notices=notices_of(cases),
        packages=list(dict.fromkeys(name for report in reports for name in report.versions)),
    )


def _scopes(reports: Sequence[Report]) -> list[str]:
    return list(dict.fromkeys(line for report in reports for line in scope_lines(report.results)))


def _run_names(reports: Sequence[Report]) -> list[str]:
    """Each run's Python version, with its number where that does not tell it apart."""
    pythons = [report.versions.get("Python") for report in reports]
    names = []
    for run, python in enumerate(pythons, 1):
        if python is None:
            names.append(f"Run {run}")
        elif pythons.count(python) > 1:
            names.append(f"Python {python}, run {run}")
        else:
            names.append(f"Python {python}")
    return names


def _representatives(grid: Grid) -> list[CaseRow]:
    """For each subject and check, the variant that stands for the others: the first of the worst."""
    return [min(cell, key=lambda case: case.status.rank) for row in grid.values() for cell in row.values()]


def _unfolded(cases: Sequence[CaseRow], grid: Grid) -> set[CaseRow]:
    """The cases whose cards are open when the page loads."""
    unsettled = {case for case in cases if case.status in (Status.FAIL, Status.INCONCLUSIVE)}
    representatives = _representatives(grid) if len(grid) <= FEW_SUBJECTS else []
    return unsettled | {case for case in representatives if case.result and case.status is not Status.SKIPPED}


def _drawings(cases: Sequence[CaseRow], n_jobs: int) -> dict[CaseRow, list[Drawing]]:
    """Charts while there is room: those that need attention, then one variant of each check, then the rest."""
    charts = {case: case.result.charts for case in cases if case.result and case.result.charts}
    notices = notices_of(list(charts))
    in_order = [
        *(notice.cases[0] for notice in notices),
        *(case for notice in notices for case in notice.cases),
        *_representatives(grid_of(list(charts))),
        *charts,
    ]
    chosen, room = [], MOST_CHARTS
    for case in dict.fromkeys(in_order):
        if (room := room - len(charts[case])) < 0:
            break
        chosen.append(case)
    named = {case: [(f"{case.anchor}-{i}", chart) for i, chart in enumerate(charts[case])] for case in chosen}
    jobs = [job for case in chosen for job in named[case]]
    drawn = {name: drawing for (name, _), drawing in in_parallel(_draw_named, jobs, n_jobs)}
    return {case: [drawn[name] for name, _ in named[case]] for case in chosen}


def _draw_named(job: tuple[str, Chart]) -> Drawing:
    name, chart = job
    return draw(chart, name)


def _number(value: float | str) -> str:
    """Whole numbers and thousands in full, and the rest to three digits."""
    if isinstance(value, str | bool):
        return str(value)
    if isinstance(value, int) or 999 <= abs(value) < 1e6:
        return f"{round(value):,}"
    digits, _, power = f"{value:.3g}".partition("e")
    return f"{digits}e{int(power)}" if power else digits.replace("inf", "∞").replace("nan", "not a number")
