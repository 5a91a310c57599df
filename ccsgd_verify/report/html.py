"""One self-contained page for one run, or for several side by side."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import escape

from .._util.files import StrPath, write_atomically
from .._util.processes import in_parallel
from .._util.text import counted
from ..results.report import counts_line, overall, reason
from ..results.scope import scope_lines
from ..results.status import Status, most_urgent, status_of, tally
from .across import across
from .cases import CaseRow, Grid, checks_of, grid_of, line_up
from .charts import Drawing, draw
from .glossary import QUESTIONS, terms_in
from .shift_table import HEADINGS, IMPORTANCE, estimate_text, largest_shifts
from .summaries import UNSETTLED, Summary, summaries_of
from .wording import number, prose, signed

if TYPE_CHECKING:
    from ..results import Chart, Report

Owner = TypeVar("Owner")

MOST_CHARTS = 300  # they take some five seconds to draw, and leave a page small enough to send by mail
FEW_SUBJECTS = 3  # up to here the page names them in its title, leads with each, and unfolds a case for each check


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
    summaries = summaries_of(reports, cases)
    together = across([case.result for case in cases if case.result])
    # Figures across subjects take the place of an example.
    leading = [summary for summary in _leading(list(summaries.values())) if summary.unsettled or not together]
    lead_charts = {summary: [chart for _, chart in summary.lead_charts] for summary in leading[:FEW_SUBJECTS]}
    environment = _environment()
    environment.globals.update(
        reports=reports,
        runs=_run_names(reports),
        lead_drawings=_drawings(lead_charts, "lead", n_jobs=1),
        drawings=_drawings(_charts_with_room(cases, leading), "evidence", n_jobs),
        unfolded=_unfolded(cases, grid),
    )
    return environment.get_template("page.html").render(
        about=", ".join(grid) if 0 < len(grid) <= FEW_SUBJECTS else counted(len(grid), "subject"),
        verdict=verdict,
        reason=reason((case.status for case in cases), reports),
        scopes=_scopes(reports) if verdict is Status.PASS else [],
        counts=tally(case.status for case in cases),
        present=tally(status for case in cases for status in case.peer_statuses),
        cases=cases,
        grid=grid,
        checks=checks_of(cases),
        questions=_questions(cases),
        offered=list(dict.fromkeys(check for report in reports for check in report.checks)),
        summaries=summaries,
        leading=leading,
        across=together,
        packages=list(dict.fromkeys(name for report in reports for name in report.versions)),
    )


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=number,
        signed=signed,
        prose=prose,
        counted=counted,
        most_urgent=most_urgent,
        status=status_of,
        terms_in=terms_in,
        largest_shifts=largest_shifts,
    )
    environment.globals.update(Status=Status, UNSETTLED=UNSETTLED, overall=overall, counts_line=counts_line)
    environment.globals.update(HEADINGS=HEADINGS, IMPORTANCE=IMPORTANCE, estimate_text=estimate_text)
    return environment


def _leading(summaries: Sequence[Summary]) -> list[Summary]:
    """The subjects that the page opens with, worst first. Of many, those that need attention, or else an example."""
    worst_first = sorted(summaries, key=lambda summary: summary.status.rank)
    if len(summaries) <= FEW_SUBJECTS:
        return worst_first
    examples = [summary for summary in summaries if summary.lead_charts and not summary.cards]
    return [summary for summary in worst_first if summary.unsettled] or examples[:1]


def _questions(cases: Sequence[CaseRow]) -> dict[str, str]:
    """What each check asks: in plain words where the glossary has them, or else as its claim puts it."""
    claims = {case.check: case.result.claim for case in cases if case.result}
    return {check: QUESTIONS.get(check, claims.get(check, "")) for check in checks_of(cases)}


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
    unsettled = {case for case in cases if case.status in UNSETTLED}
    representatives = _representatives(grid) if len(grid) <= FEW_SUBJECTS else []
    return unsettled | {case for case in representatives if case.result and case.status is not Status.SKIPPED}


def _charts_with_room(cases: Sequence[CaseRow], leading: Sequence[Summary]) -> dict[CaseRow, Sequence[Chart]]:
    """Charts while there is room: a case for each cause, what did not pass, one variant of each check, the rest."""
    charts = {case: case.result.charts for case in cases if case.result and case.result.charts}
    noticed = [case for case in charts if case.result and status_of(case.result).deserves_notice]
    in_order = [
        *(card.cases[0] for summary in leading for card in summary.cards if card.cases[0] in charts),
        *sorted(noticed, key=lambda case: case.status.rank),
        *_representatives(grid_of(list(charts))),
        *charts,
    ]
    chosen: dict[CaseRow, Sequence[Chart]] = {}
    room = MOST_CHARTS
    for case in dict.fromkeys(in_order):
        if (room := room - len(charts[case])) < 0:
            break
        chosen[case] = charts[case]
    return chosen


def _drawings(charts: Mapping[Owner, Sequence[Chart]], prefix: str, n_jobs: int) -> dict[Owner, list[Drawing]]:
    """``prefix`` keeps apart the ids of a chart that the page shows twice."""
    named = {
        owner: [(f"{prefix}-{i}-{j}", chart) for j, chart in enumerate(own)]
        for i, (owner, own) in enumerate(charts.items())
    }
    jobs = [job for own in named.values() for job in own]
    drawn = {name: drawing for (name, _), drawing in in_parallel(_draw_named, jobs, n_jobs)}
    return {owner: [drawn[name] for name, _ in own] for owner, own in named.items()}


def _draw_named(job: tuple[str, Chart]) -> Drawing:
    name, chart = job
    return draw(chart, name)
