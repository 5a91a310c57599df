"""One self-contained page for one run, or for several side by side."""

from collections.abc import Sequence
from itertools import count

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import escape

from .._util.files import StrPath, write_atomically
from .._util.processes import in_parallel
from .._util.text import counted
from ..results import Chart, Report
from ..results.report import counts_line, overall, reason
from ..results.scope import scope_lines
from ..results.status import UNSETTLED, Status, most_urgent, status_of, tally
from .across import across
from .cases import FEW_SUBJECTS, CaseRow, by_check, grid_of, line_up
from .charts import draw
from .glossary import QUESTIONS, terms_in
from .shift_table import HEADINGS, IMPORTANCE, estimate_text, largest_shifts
from .summaries import Summary, summaries_of
from .svg import with_own_ids
from .wording import number, prose, signed

MOST_CHARTS = 300  # they take some five seconds to draw, and leave a page small enough to send by mail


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
    reports = [report.as_stored() for report in reports]
    cases = line_up(reports)
    grid, verdict = grid_of(cases), overall(reports)
    summaries = summaries_of(reports, cases)
    results = [case.result for case in cases if case.result]
    together = across(results)
    # Figures across subjects take the place of an example.
    leading = [summary for summary in _leading(list(summaries.values())) if summary.unsettled or not together]
    # For each subject and check, the variant that stands for the others: the first of the worst.
    typical = {min(cell, key=lambda case: case.status.rank) for row in grid.values() for cell in row.values()}
    unfolded = {case for case in cases if case.status in UNSETTLED}
    if len(grid) <= FEW_SUBJECTS:
        unfolded |= {case for case in typical if case.result and case.status is not Status.SKIPPED}
    charts_of = _charts_with_room(cases, leading, typical)
    charts_of |= {summary: summary.lead_charts for summary in leading[:FEW_SUBJECTS]}
    environment = _environment()
    environment.globals.update(
        reports=reports,
        runs=_run_names(reports),
        charts_of=charts_of,
        drawings=dict(in_parallel(draw, {chart for charts in charts_of.values() for chart in charts}, n_jobs)),
        unfolded=unfolded,
    )
    scopes = dict.fromkeys(line for report in reports for line in scope_lines(report.results))
    return environment.get_template("page.html").render(
        about=", ".join(grid) if 0 < len(grid) <= FEW_SUBJECTS else counted(len(grid), "subject"),
        verdict=verdict,
        reason=reason((case.status for case in cases), reports),
        scopes=list(scopes) if verdict is Status.PASS else [],
        counts=tally(case.status for case in cases),
        present=tally(status for case in cases for status in case.peer_statuses),
        cases=cases,
        grid=grid,
        checks=by_check(cases),
        # In plain words where the glossary has them, or else as the claim puts it.
        questions={result.check: result.claim for result in results} | QUESTIONS,
        offered=dict.fromkeys(check for report in reports for check in report.checks),
        summaries=summaries,
        leading=leading,
        across=together,
        packages=dict.fromkeys(name for report in reports for name in report.versions),
    )


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    figures = count()
    environment.filters.update(
        number=number,
        signed=signed,
        prose=prose,
        counted=counted,
        most_urgent=most_urgent,
        status=status_of,
        terms_in=terms_in,
        largest_shifts=largest_shifts,
        with_own_ids=lambda svg: with_own_ids(svg, next(figures)),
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


def _run_names(reports: Sequence[Report]) -> list[str]:
    """Each run's Python version, with its number where that does not tell it apart."""
    names = [f"Python {report.versions.get('Python', 'unknown')}" for report in reports]
    return [f"{name}, run {run}" if names.count(name) > 1 else name for run, name in enumerate(names, 1)]


def _charts_with_room(
    cases: Sequence[CaseRow], leading: Sequence[Summary], typical: set[CaseRow]
) -> dict[object, Sequence[Chart]]:
    """Charts while there is room: a case for each cause, what did not pass, one variant of each check, the rest."""
    causes = {card.cases[0] for summary in leading for card in summary.cards}
    chosen: dict[object, Sequence[Chart]] = {}
    room = MOST_CHARTS
    for case in sorted(cases, key=lambda case: (case not in causes, case.statuses[case.run].rank, case not in typical)):
        if case.result and case.result.charts:
            room -= len(case.result.charts)
            if room >= 0:
                chosen[case] = case.result.charts
    return chosen
