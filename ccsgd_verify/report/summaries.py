"""What the page says of each subject before the evidence: what was checked, each cause, and the charts to lead with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ..results import Description, accounts_of
from ..results.status import Status, most_urgent, status_of
from .cases import CaseRow

if TYPE_CHECKING:
    from ..results import Account, Chart, Explanation, Report, Shift

UNSETTLED = (Status.FAIL, Status.INCONCLUSIVE)
MOST_LEAD_CHARTS = 2  # they fit beside the description; beside a card, one does


@dataclass(frozen=True)
class Card:
    """One cause, as one run found it, and the rows of the cases that it explains, in the explanation's order."""

    explanation: Explanation
    run: int
    cases: list[CaseRow]


@dataclass(frozen=True, eq=False)
class Summary:
    """One subject. ``description`` and ``shifts`` come from ``run``, the one that most needs attention."""

    subject: str
    status: Status
    run: int
    description: Description
    cards: list[Card]
    shifts: tuple[Shift, ...]
    lead_charts: list[tuple[CaseRow, Chart]]

    @property
    def unsettled(self) -> bool:
        return self.status in UNSETTLED


@dataclass(frozen=True)
class _Run:
    """What one report says of each subject, by name. It is worked out once, because a report may have thousands."""

    accounts: dict[str, Account]
    descriptions: dict[str, Description]
    unchecked: set[str]

    @classmethod
    def of(cls, report: Report) -> _Run:
        accounts = {account.subject: account for account in accounts_of(report.results)}
        descriptions = {description.subject: description for description in report.subjects}
        return cls(accounts, descriptions, set(report.unchecked_subjects))


def summaries_of(reports: Sequence[Report], cases: Sequence[CaseRow]) -> dict[str, Summary]:
    """A summary of each subject that has a case, by name."""
    runs = [_Run.of(report) for report in reports]
    by_subject: dict[str, list[CaseRow]] = {}
    for case in cases:
        by_subject.setdefault(case.subject, []).append(case)
    return {subject: _summary(runs, own) for subject, own in by_subject.items()}


def _summary(runs: Sequence[_Run], cases: Sequence[CaseRow]) -> Summary:
    subject = cases[0].subject
    accounts = {index: run.accounts[subject] for index, run in enumerate(runs) if subject in run.accounts}
    cards = _cards(accounts, cases)
    # Among runs that end alike, the one that checked most.
    fullest = max(accounts, key=lambda run: sum(case.results[run] is not None for case in cases), default=0)
    run = cards[0].run if cards else fullest
    # A card shows its own shifts. Beside a failure, those of a check that passed would seem to excuse it.
    cards_suffice = any(card.explanation.shifts or card.explanation.status is Status.FAIL for card in cards)
    return Summary(
        subject=subject,
        status=_status(runs, cases),
        run=run,
        description=_description(runs[run].descriptions, cases, run),
        cards=cards,
        shifts=accounts[run].shifts if accounts and not cards_suffice else (),
        lead_charts=_lead_charts(cases, run)[: 1 if cards else MOST_LEAD_CHARTS],
    )


def _status(runs: Sequence[_Run], cases: Sequence[CaseRow]) -> Status:
    """The most urgent outcome of one subject. To pass only its admission checks is no pass."""
    statuses = [status for case in cases for status in case.statuses if status is not Status.MISSING]
    is_unchecked = any(cases[0].subject in run.unchecked for run in runs)
    return most_urgent([*statuses, Status.INCONCLUSIVE] if is_unchecked else statuses)


def _description(descriptions: dict[str, Description], cases: Sequence[CaseRow], run: int) -> Description:
    """Where the report does not describe the noise, as in format 1, the noise that all the cases name."""
    subject = cases[0].subject
    description = descriptions.get(subject, Description(subject=subject))
    noises = {result.evidence.get("noise") for case in cases if (result := case.results[run])} - {None}
    return description if description.noise or len(noises) != 1 else replace(description, noise=str(*noises))


def _cards(accounts: dict[int, Account], cases: Sequence[CaseRow]) -> list[Card]:
    """The causes, most urgent first. One that several runs found is told once, as the run that fared worst saw it.

    No card mixes runs: they may have checked different code, and one run's figures need not bear out another's.
    """
    # With the verdict, so that a repeated id leads to the case that failed.
    rows = {(result.case_id, result.verdict): case for case in cases for result in case.results if result}
    found = [
        Card(explanation, run, [rows[result.case_id, result.verdict] for result in explanation.results])
        for run, account in accounts.items()
        for explanation in account.explanations
    ]
    failures = {run: sum(case.statuses[run] is Status.FAIL for case in cases) for run in accounts}
    cards: list[Card] = []
    told: dict[CaseRow, Status] = {}
    for card in sorted(found, key=lambda card: (card.explanation.status.rank, -failures[card.run])):
        statuses = dict(zip(card.cases, map(status_of, card.explanation.results), strict=True))
        news = {case: status for case, status in statuses.items() if case not in told or status.rank < told[case].rank}
        if news:
            cards.append(card)
            told |= news
    return cards


def _lead_charts(cases: Sequence[CaseRow], run: int) -> list[tuple[CaseRow, Chart]]:
    """The charts of one case that set the corrected method beside the uncorrected one.

    Convergence is preferred, because it shows training itself. A chart that marks the target comes first, and one
    of a single figure is used only if there is no other.
    """
    for case in sorted(cases, key=lambda case: (case.check != "convergence", case.statuses[run].rank)):
        result = case.results[run]
        if comparisons := [chart for chart in (result.charts if result else ()) if _compares(chart)]:
            fuller = [chart for chart in comparisons if len(chart.categories) != 1] or comparisons
            return [(case, chart) for chart in sorted(fuller, key=lambda chart: not chart.marks)]
    return []


def _compares(chart: Chart) -> bool:
    return {"measured", "control"} <= {series.role for series in chart.series}
