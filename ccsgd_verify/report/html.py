"""One self-contained page for one run, or for several side by side."""

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import escape

from .._util.files import StrPath, write_atomically
from .._util.text import counted
from ..results import Report
from ..results.causes import HOW_TO_ACCEPT
from ..results.grouping import by_check
from ..results.report import counts_line, overall, reason
from ..results.scope import MOST_LINES, scope_lines
from ..results.status import UNSETTLED, Status, most_urgent, tally
from .across import claims_in
from .cases import FEW_SUBJECTS, grid_of, line_up, subjects_in_brief
from .charts import draw
from .glossary import QUESTIONS, terms_in
from .runs import differences, in_brief, run_names
from .shift_table import HEADINGS, IMPORTANCE, largest_shifts
from .summaries import Summary, summaries_of
from .wording import number, prose, signed, unbroken


def write_html(reports: Sequence[Report], path: StrPath, files: Sequence[StrPath] = ()) -> None:
    """The ``files`` that the reports came from name those runs that nothing else tells apart."""
    write_atomically(path, render(reports, files))


def notebook_frame(report: Report) -> str:
    """The page in a frame of its own, so that it and the notebook keep their styles to themselves."""
    page = escape(render([report]))
    return (
        '<iframe title="CCSGD verification report" sandbox="allow-scripts" '
        f'style="width:100%;height:44rem;border:1px solid #d0d7de" srcdoc="{page}"></iframe>'
    )


def render(reports: Sequence[Report], files: Sequence[StrPath] = ()) -> str:
    """The page's text, for one report or for several side by side."""
    if not reports:
        raise ValueError("reports is empty; give at least one report.")
    reports = [report.as_stored() for report in reports]
    cases = line_up(reports)
    grid, verdict = grid_of(cases), overall(reports)
    summaries = summaries_of(reports, cases)
    results = [case.result for case in cases if case.result]
    claims = claims_in(cases)
    # Figures across subjects take the place of an example.
    leading = [summary for summary in _leading(list(summaries.values())) if summary.unsettled or not claims]
    # For each subject and check, the variant that stands for the others: the first of the worst.
    typical = {min(cell, key=lambda case: case.status.rank) for row in grid.values() for cell in row.values()}
    unfolded = {case for case in cases if case.status in UNSETTLED}
    if len(grid) <= FEW_SUBJECTS:
        unfolded |= {case for case in typical if case.result and case.status is not Status.SKIPPED}
    environment, runs = _environment(), run_names(reports, files)
    environment.globals.update(
        reports=reports,
        runs=runs,
        short_runs=in_brief(runs),
        summaries=summaries,
        unfolded=unfolded,
    )
    scopes = dict.fromkeys(line for report in reports for line in scope_lines(report.results))
    return environment.get_template("page.html").render(
        about=subjects_in_brief(grid),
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
        differences=differences(reports),
        leading=leading,
        claims=claims,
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
    environment.filters.update(
        number=number,
        signed=signed,
        prose=prose,
        unbroken=unbroken,
        tally=tally,
        counted=counted,
        most_urgent=most_urgent,
        terms_in=terms_in,
        largest_shifts=largest_shifts,
        draw=draw,
    )
    environment.globals.update(
        Status=Status,
        UNSETTLED=UNSETTLED,
        overall=overall,
        counts_line=counts_line,
        HEADINGS=HEADINGS,
        IMPORTANCE=IMPORTANCE,
        MOST_LINES=MOST_LINES,
        HOW_TO_ACCEPT=HOW_TO_ACCEPT,
    )
    return environment


def _leading(summaries: Sequence[Summary]) -> list[Summary]:
    """The subjects that the page opens with, worst first. Of many, those that need attention, or else an example."""
    worst_first = sorted(summaries, key=lambda summary: summary.status.rank)
    if len(summaries) <= FEW_SUBJECTS:
        return worst_first
    examples = [summary for summary in summaries if summary.lead_charts and not summary.cards]
    return [summary for summary in worst_first if summary.unsettled] or examples[:1]
