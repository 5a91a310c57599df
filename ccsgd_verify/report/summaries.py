"""What the page says of each subject before the evidence: what was checked, each cause, and the charts to lead with."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..results import Chart, Description, Explanation, Report, Result, Shift
from ..results.account import explanations_of, first_shifts
from ..results.grouping import by_subject
from ..results.status import UNSETTLED, Status, most_urgent
from .cases import CaseRow
from .shift_table import shift_chart


@dataclass(frozen=True)
class Card:
    """One cause, as one run found it, and the rows of the cases that it explains, in the explanation's order."""

    explanation: Explanation
    run: int
    cases: list[CaseRow]


@dataclass(frozen=True, eq=False)
class Summary:
    """One subject. ``description``, ``shifts`` and the lead case's charts come from the run that needs attention."""

    status: Status
    run: int
    description: Description
    cards: list[Card]
    shifts: tuple[Shift, ...]
    lead_case: CaseRow
    lead_charts: list[Chart]

    @property
    def unsettled(self) -> bool:
        return self.status in UNSETTLED


def summaries_of(reports: Sequence[Report], cases: Sequence[CaseRow]) -> dict[str, Summary]:
    """A summary of each subject that has a case, by name."""
    runs = [by_subject(report.results) for report in reports]
    return {
        subject: _summary(own, reports, [results.get(subject, []) for results in runs])
        for subject, own in by_subject(cases).items()
    }


def _summary(cases: Sequence[CaseRow], reports: Sequence[Report], by_run: Sequence[Sequence[Result]]) -> Summary:
    statuses = [status for case in cases for status in case.statuses if status is not Status.MISSING]
    if any(results and not any(result.tests_a_claim for result in results) for results in by_run):
        statuses.append(Status.INCONCLUSIVE)  # to pass only its admission checks is no pass
    cards = _cards(cases, by_run)
    run = cards[0].run if cards else by_run.index(max(by_run, key=len))
    # A card shows its own shifts. Beside a failure, those of a check that passed would seem to excuse it.
    cards_suffice = any(card.explanation.shifts or card.explanation.status is Status.FAIL for card in cards)
    # A chart beside a card is from one of its cases. Convergence is preferred, because it shows training itself.
    told = cards[0].cases if cards else cases
    lead = min(
        cases,
        key=lambda case: (
            not _comparisons(case, run),
            case not in told,
            case.check != "convergence",
            case.statuses[run].rank,
        ),
    )
    charts = _comparisons(lead, run)[: 1 if cards else 2]  # a row has three places, and the words take one
    if cards and cards[0].explanation.shifts:
        # Any other chart is of one row or of short runs, and would seem to contradict the card's table.
        lead, charts = cards[0].cases[0], [shift_chart(cards[0].explanation.shifts)]
    return Summary(
        status=most_urgent(statuses),
        run=run,
        description=reports[run].description_of(lead.subject),
        cards=cards,
        shifts=() if cards_suffice else first_shifts(by_run[run]),
        lead_case=lead,
        lead_charts=charts,
    )


def _cards(cases: Sequence[CaseRow], by_run: Sequence[Sequence[Result]]) -> list[Card]:
    """The causes, most urgent first. One that several runs found is told once, as the run that fared worst saw it.

    No card mixes runs: they may have checked different code, and one run's figures need not bear out another's.
    """
    rows = {id(result): case for case in cases for result in case.results}
    found = [
        Card(explanation, run, [rows[id(result)] for result in explanation.results])
        for run, results in enumerate(by_run)
        for explanation in explanations_of(results)
    ]
    failures = [sum(result.failed_unexpectedly for result in results) for results in by_run]
    cards: list[Card] = []
    for card in sorted(found, key=lambda card: (card.explanation.status.rank, -failures[card.run])):
        if not all(_tells_of(cards, case, card.run) for case in card.cases):
            cards.append(card)
    return cards


def _tells_of(cards: Sequence[Card], case: CaseRow, run: int) -> bool:
    """Whether a card shows this case faring as badly as it did in that run."""
    return any(case in card.cases and case.statuses[card.run].rank <= case.statuses[run].rank for card in cards)


def _comparisons(case: CaseRow, run: int) -> list[Chart]:
    """A case's charts that set the corrected method beside the uncorrected one.

    A chart that marks the target comes first, and one of a single figure is used only if there is no other.
    """
    charts = result.charts if (result := case.results[run]) else ()
    comparisons = [chart for chart in charts if {"measured", "control"} <= {series.role for series in chart.series}]
    fuller = [chart for chart in comparisons if len(chart.categories) != 1] or comparisons
    return sorted(fuller, key=lambda chart: not chart.marks)
