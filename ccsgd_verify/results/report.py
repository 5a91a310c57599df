"""The results of one run, and their verdict together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from .._util.files import StrPath
from .._util.text import counted
from .account import explanations_of
from .codec import read_json, to_data, write_json
from .description import Description
from .result import Result, Verdict, worst
from .scope import scope_lines
from .status import Status, most_urgent, tally


@dataclass(frozen=True, kw_only=True)
class Report:
    """The results of one run.

    Attributes
    ----------
    results : tuple of Result
        One for each case that finished, in the order of the subjects and their checks.
    seed : int
        The root of every random stream.
    effort : str
        "quick", "standard" or "thorough".
    alpha : float
        The bound on the chance that correct code fails anywhere in the run.
    versions : mapping
        Of Python and the numerical libraries, by name.
    checks : tuple of str
        All the checks that the subjects have, selected or not.
    unfinished : tuple of str
        The ids of the cases that an interruption left out.
    finish : str
        A command or a call that runs those cases alone.
    subjects : tuple of Description
        What each subject's verdict is about. A report that was stored in format 1 has none.

    Examples
    --------
    >>> import ccsgd_verify as cv
    >>> problem = cv.Problem(lambda theta, z: theta * abs(z), dim=1)
    >>> report = cv.verify(problem, checks=["contract", "holomorphy"])
    >>> report
    <Report fail; 2 cases: 1 fail, 1 pass>
    >>> report.verdict_of("contract")
    <Verdict.PASS: 'pass'>
    """

    results: tuple[Result, ...]
    seed: int
    effort: str
    alpha: float
    versions: Mapping[str, str] = field(default_factory=dict)
    checks: tuple[str, ...] = ()
    unfinished: tuple[str, ...] = ()
    finish: str = ""
    subjects: tuple[Description, ...] = ()

    @property
    def partial(self) -> bool:
        """Whether the run stopped before every case had finished."""
        return bool(self.unfinished)

    @property
    def statuses(self) -> list[Status]:
        """One for each case, finished or not."""
        return [result.status for result in self.results] + [Status.UNFINISHED for _ in self.unfinished]

    @property
    def verdict(self) -> Verdict:
        """A pass needs every case finished and settled, some claim upheld, and no subject left unchecked."""
        if Status.FAIL in self.statuses:
            return Verdict.FAIL
        if self.partial or Status.INCONCLUSIVE in self.statuses:
            return Verdict.INCONCLUSIVE
        if self.unchecked_subjects or not any(result.upholds_a_claim for result in self.results):
            return Verdict.INCONCLUSIVE
        return Verdict.PASS

    @property
    def unchecked_subjects(self) -> tuple[str, ...]:
        """The subjects whose every claim was skipped or left out, as happens at zero noise."""
        checked = {result.subject for result in self.results if result.tests_a_claim}
        return tuple(dict.fromkeys(result.subject for result in self.results if result.subject not in checked))

    def verdict_of(self, check: str) -> Verdict:
        """The worst verdict among the cases of one check; skipped if it was not selected."""
        verdicts = [result.verdict for result in self.results if result.check == check]
        verdicts += [Verdict.INCONCLUSIVE for case_id in self.unfinished if case_id.split("/")[1] == check]
        if not verdicts and check not in self.checks:
            raise ValueError(f"check must be one of {', '.join(self.checks)}; got {check!r}.")
        return worst(verdicts)

    def description_of(self, subject: str) -> Description:
        """What one subject's verdict is about; only its name, if the report does not say."""
        return next((known for known in self.subjects if known.subject == subject), Description(subject=subject))

    @property
    def outcomes(self) -> list[Result]:
        """For each training loop, the result that says whether the correction helped."""
        wanted = {(about.subject, about.outcome) for about in self.subjects}
        return [result for result in self.results if (result.subject, result.check) in wanted]

    def as_stored(self) -> Report:
        """Without the text of the user's exceptions, which only the terminal shows. Pages and files hold this."""
        return replace(self, results=tuple(result.as_stored() for result in self.results))

    def to_html(self, path: StrPath) -> None:
        """Write one self-contained page to the file ``path``, creating its folder if need be."""
        from ..report.html import write_html  # loads Jinja

        write_html([self], path)

    def to_json(self, path: StrPath) -> None:
        """Write strict JSON to the file ``path``, from which ``from_json`` restores the report ``as_stored``."""
        write_json(self.as_stored(), path)

    @classmethod
    def from_json(cls, path: StrPath) -> Report:
        """Read what ``to_json`` wrote to ``path``. A damaged, foreign or newer file is a ValueError."""
        return read_json(cls, path)

    def __eq__(self, other: object) -> bool:
        # Compared as stored data, in which a NaN equals a NaN.
        return to_data(self.as_stored()) == to_data(other.as_stored()) if isinstance(other, Report) else NotImplemented

    def __repr__(self) -> str:
        return f"<Report {self.verdict}; {counts_line(self)}>"

    def __str__(self) -> str:
        lines = [f"Verdict: {self.verdict} ({counts_line(self)})"]
        for explanation in explanations_of(self.results):
            if (first := explanation.results[0]).prevents_a_pass:
                cases = ", ".join(result.case_id for result in explanation.results if result.prevents_a_pass)
                words = filter(None, (explanation.headline, explanation.note, explanation.advice))
                lines += [f"{first.verdict} {cases}: {' '.join(words)}", *first.traceback.splitlines()]
        if self.verdict is Verdict.PASS:
            lines += [f"Scope of {line}" for line in scope_lines(self.results)]
        elif len(lines) == 1:
            lines.append(reason(self.statuses, [self]))
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        from ..report.html import notebook_frame  # loads Jinja

        return notebook_frame(self)


def counts_line(report: Report) -> str:
    """For instance "7 cases: 1 fail, 6 pass"."""
    counts = tally(report.statuses)
    parts = ", ".join(
        counted(n, status.word) if status is Status.EXPECTED_FAILURE else f"{n:,} {status.word}"
        for status, n in counts.items()
    )
    return f"{counted(sum(counts.values()), 'case')}: {parts}" if counts else "no cases"


def overall(reports: Iterable[Report]) -> Status:
    """The worst of the reports' verdicts, as the status that shows it."""
    return most_urgent(Status[report.verdict.upper()] for report in reports)


def reason(statuses: Iterable[Status], reports: Sequence[Report]) -> str:
    """One sentence that says why these reports, whose cases have these statuses, have their verdict."""
    counts = Counter(statuses)
    verdict, total = overall(reports), counted(counts.total(), "case")
    if verdict is Status.FAIL:
        return f"{counts[Status.FAIL]:,} of {total} failed."
    if verdict is Status.PASS and counts[Status.EXPECTED_FAILURE]:
        expected = counted(counts[Status.EXPECTED_FAILURE], "expected failure")
        return f"Every claim that was checked held, apart from {expected}."
    if verdict is Status.PASS:
        return "Every claim that was checked held."
    if counts[Status.INCONCLUSIVE]:
        return f"{counts[Status.INCONCLUSIVE]:,} of {total} could not be settled, so this is not a pass."
    if any(report.partial for report in reports):
        return "The run did not finish, so this is not a pass."
    if unchecked := dict.fromkeys(subject for report in reports for subject in report.unchecked_subjects):
        return f"No claim about the correction was checked for {', '.join(unchecked)}, so this is not a pass."
    return "No claim about the correction was shown to hold, so this is not a pass."
