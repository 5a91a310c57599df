"""The cases of one or more runs, lined up by their ids and arranged by subject and check."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from .._util.text import counted
from ..results import Report, Result
from ..results.grouping import by_check, by_subject
from ..results.status import Status, most_urgent

# Up to here a page names its subjects in its title, leads with each, and unfolds a case for each check. Only more make
# a distribution that is worth a figure.
FEW_SUBJECTS = 3


@dataclass(eq=False)
class CaseRow:
    """One case, with a status and a result for each run. It has no result where it did not finish.

    ``peers`` are the runs that it is compared across: those that share any subject with a run that has it,
    and empty ones. Any other run is about something else, and so does not lack it.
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
    def run(self) -> int:
        """The run whose result speaks for them all: the one that most needs attention."""
        return min(self.peers, key=lambda run: (self.results[run] is None, self.statuses[run].rank))

    @property
    def result(self) -> Result | None:
        return self.results[self.run]

    @property
    def differs(self) -> bool:
        """Whether the runs disagree on its outcome, or some lack it."""
        return len(set(self.peer_statuses)) > 1


Grid = dict[str, dict[str, list[CaseRow]]]  # by subject, then by check


def line_up(reports: Sequence[Report]) -> list[CaseRow]:
    """A row for each case that any of the reports has, in the order of first appearance."""
    cases: dict[tuple[str, int], CaseRow] = {}
    runs = len(reports)
    subjects = [{subject for _, subject, _, _ in _entries(report)} for report in reports]
    for run, report in enumerate(reports):
        related = {peer for peer, theirs in enumerate(subjects) if subjects[run] & theirs or not theirs}
        seen: Counter[str] = Counter()  # so that a repeated id cannot hide a failure behind a pass
        for case_id, subject, check, result in _entries(report):
            seen[case_id] += 1
            blank = CaseRow(f"case-{len(cases)}", case_id, subject, check, [Status.MISSING] * runs, [None] * runs, [])
            case = cases.setdefault((case_id, seen[case_id]), blank)
            case.statuses[run] = result.status if result else Status.UNFINISHED
            case.results[run] = result
            case.peers = sorted(related.union(case.peers))
    return list(cases.values())


def _entries(report: Report) -> Iterator[tuple[str, str, str, Result | None]]:
    """The id, the subject, the check and the result of each case, finished or not."""
    for result in report.results:
        yield result.case_id, result.subject, result.check, result
    # An id holds a simplified name, which must not give its subject a second row.
    names = {result.case_id.partition("/")[0]: result.subject for result in report.results}
    for case_id in report.unfinished:
        subject, check, *_ = case_id.split("/")
        yield case_id, names.get(subject, subject), check, None


def subjects_in_brief(subjects: Iterable[str]) -> str:
    """Their names, or of many their number."""
    names = dict.fromkeys(subjects)
    return ", ".join(names) if 0 < len(names) <= FEW_SUBJECTS else counted(len(names), "subject")


def grid_of(cases: Iterable[CaseRow]) -> Grid:
    return {subject: by_check(own) for subject, own in by_subject(cases).items()}
