"""The cases of one or more runs, lined up by their ids and arranged by subject and check."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from ..results.status import Status, most_urgent, status_of

if TYPE_CHECKING:
    from ..results import Report, Result


@dataclass(eq=False)
class CaseRow:
    """One case, with a status and a result for each run. It has no result where it did not finish.

    ``peers`` are the runs that it is compared across. A run that shares no subject with the case's own is about
    something else, and so does not lack it.
    """

    anchor: str
    case_id: str
    subject: str
    check: str
    statuses: list[Status]
    results: list[Result | None]
    peers: list[int]

    @property
    def variant(self) -> str:
        return "/".join(self.case_id.split("/")[2:])

    @property
    def peer_statuses(self) -> list[Status]:
        return [self.statuses[run] for run in self.peers]

    @cached_property
    def status(self) -> Status:
        return most_urgent(self.peer_statuses)

    @cached_property
    def result(self) -> Result | None:
        """The result that speaks for all the runs: the one that most needs attention."""
        return min(filter(None, self.results), key=lambda result: status_of(result).rank, default=None)

    @property
    def run(self) -> int:
        """The index of the run whose result that is."""
        return next(run for run, result in enumerate(self.results) if result is self.result)

    @property
    def differs(self) -> bool:
        """Whether the runs disagree on its outcome, or some lack it."""
        return len(set(self.peer_statuses)) > 1


Grid = dict[str, dict[str, list[CaseRow]]]  # by subject, then by check


def line_up(reports: Sequence[Report]) -> list[CaseRow]:
    """A row for each case that any of the reports has, in the order of first appearance."""
    cases: dict[tuple[str, int], CaseRow] = {}
    runs = len(reports)
    peers = _peers(reports)
    for run, report in enumerate(reports):
        seen: Counter[str] = Counter()  # so that a repeated id cannot hide a failure behind a pass
        for case_id, subject, check, result in _entries(report):
            seen[case_id] += 1
            missing = [Status.MISSING] * runs
            blank = CaseRow(f"case-{len(cases)}", case_id, subject, check, missing, [None] * runs, peers[subject])
            case = cases.setdefault((case_id, seen[case_id]), blank)
            case.statuses[run] = status_of(result) if result else Status.UNFINISHED
            case.results[run] = result
    return list(cases.values())


def _peers(reports: Sequence[Report]) -> dict[str, list[int]]:
    """For each subject, the runs that share any subject with a run that has it. An empty run lacks every subject."""
    subjects = [{subject for _, subject, _, _ in _entries(report)} for report in reports]
    peers: dict[str, set[int]] = {}
    for own in subjects:
        related = {run for run, other in enumerate(subjects) if own & other or not other}
        for subject in own:
            peers.setdefault(subject, set()).update(related)
    return {subject: sorted(runs) for subject, runs in peers.items()}


def _entries(report: Report) -> Iterator[tuple[str, str, str, Result | None]]:
    """The id, the subject, the check and the result of each case, finished or not."""
    for result in report.results:
        yield result.case_id, result.subject, result.check, result
    # An id holds a simplified name, which must not give its subject a second row.
    names = {result.case_id.partition("/")[0]: result.subject for result in report.results}
    for case_id in report.unfinished:
        subject, _, rest = case_id.partition("/")
        yield case_id, names.get(subject, subject), rest.partition("/")[0], None


def grid_of(cases: Sequence[CaseRow]) -> Grid:
    grid: Grid = {}
    for case in cases:
        grid.setdefault(case.subject, {}).setdefault(case.check, []).append(case)
    return grid


def checks_of(cases: Sequence[CaseRow]) -> list[str]:
    return list(dict.fromkeys(case.check for case in cases))
