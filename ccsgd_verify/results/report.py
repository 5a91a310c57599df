"""The results of one run, and their verdict together."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from .._util.files import StrPath
from .._util.text import counted
from .codec import read_json, to_data, write_json
from .result import Result, Verdict, worst
from .status import Status, most_urgent, status_of, tally


@dataclass(frozen=True, kw_only=True)
class Report:
    """The results of one run.

    ``checks`` names all that its subjects have, selected or not, and ``unfinished`` the cases that an
    interruption left out.
    """

    results: tuple[Result, ...]
    seed: int
    effort: str
    alpha: float
    versions: Mapping[str, str] = field(default_factory=dict)
    checks: tuple[str, ...] = ()
    unfinished: tuple[str, ...] = ()

    @property
    def partial(self) -> bool:
        return bool(self.unfinished)

    @property
    def verdict(self) -> Verdict:
        if any(result.failed_unexpectedly for result in self.results):
            return Verdict.FAIL
        unsettled = any(result.verdict is Verdict.INCONCLUSIVE for result in self.results)
        # The contract only admits a score to the other checks; it says nothing of the method.
        claim_held = any(r.verdict is Verdict.PASS and r.check != "contract" for r in self.results)
        return Verdict.PASS if claim_held and not unsettled and not self.partial else Verdict.INCONCLUSIVE

    def verdict_of(self, check: str) -> Verdict:
        """The worst verdict among the cases of one check; skipped if it was not selected."""
        verdicts = [result.verdict for result in self.results if result.check == check]
        verdicts += [Verdict.INCONCLUSIVE for case_id in self.unfinished if case_id.split("/")[1] == check]
        if not verdicts and check not in self.checks:
            raise ValueError(f"check must be one of {', '.join(self.checks)}; got {check!r}.")
        return worst(verdicts)

    def to_html(self, path: StrPath) -> None:
        """Write one self-contained page, creating its folder if need be."""
        from ..report.html import write_html  # loads matplotlib

        write_html([self], path)

    def to_json(self, path: StrPath) -> None:
        """Write strict JSON, from which ``from_json`` restores everything."""
        write_json(self, path)

    @classmethod
    def from_json(cls, path: StrPath) -> Report:
        """Read what ``to_json`` wrote. A damaged, foreign or newer file is a ValueError."""
        return read_json(cls, path)

    def __eq__(self, other: object) -> bool:
        # Compared as data, in which a NaN equals a NaN.
        return bool(to_data(self) == to_data(other)) if isinstance(other, Report) else NotImplemented

    def __repr__(self) -> str:
        return f"<Report {self.verdict}; {counts_line(self)}>"

    def __str__(self) -> str:
        lines = [f"Verdict: {self.verdict} ({counts_line(self)})"]
        for result in self.results:
            if result.failed_unexpectedly or result.verdict is Verdict.INCONCLUSIVE:
                lines.append(f"{result.verdict} {result.case_id}: {result.message} {result.advice}".rstrip())
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        from ..report.html import notebook_frame  # loads matplotlib

        return notebook_frame(self)


def counts_line(report: Report) -> str:
    """For instance "7 cases: 1 fail, 6 pass"."""
    counts = tally([*map(status_of, report.results), *(Status.UNFINISHED for _ in report.unfinished)])
    parts = ", ".join(
        counted(n, status.word) if status is Status.EXPECTED_FAILURE else f"{n:,} {status.word}"
        for status, n in counts.items()
    )
    return f"{counted(sum(counts.values()), 'case')}: {parts}" if counts else "no cases"


def overall(reports: Iterable[Report]) -> Status:
    return most_urgent(Status[report.verdict.upper()] for report in reports)
