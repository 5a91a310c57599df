"""What a run finds, as plain data: no NumPy values, so it crosses processes and goes to JSON as it is."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from .report.codec import read_json, to_data, write_json
from .report.files import StrPath
from .report.status import counts_line

Role = Literal["measured", "control", "theory", "other"]


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Series:
    """One labelled curve or set of points. ``band`` says what ``low`` and ``high`` mean."""

    label: str
    role: Role
    x: tuple[float, ...]
    y: tuple[float, ...]
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    band: str = ""


@dataclass(frozen=True)
class Mark:
    """A labelled line across a chart at ``at``, or a shaded span from there to ``until``."""

    label: str
    axis: Literal["x", "y"]
    at: float
    until: float | None = None


@dataclass(frozen=True)
class Chart:
    """A figure's data. With ``categories``, x holds indices into them and points are not joined."""

    title: str
    x_label: str
    y_label: str
    series: tuple[Series, ...]
    marks: tuple[Mark, ...] = ()
    log_x: bool = False
    log_y: bool = False
    categories: tuple[str, ...] = ()


@dataclass(frozen=True)
class Stage:
    """One look at a fresh sample. ``rejected`` means that a test rejected, which a confirmation follows."""

    size: int
    rejected: bool
    confirming: bool = False


@dataclass(frozen=True, kw_only=True)
class Result:
    """The outcome of one case: one check of one subject at one noise.

    ``estimate`` is the error that was measured, ``tolerance`` the largest that a pass allows and
    ``detectable`` the smallest that would be found 9 times in 10, all three in ``units``.
    ``level`` is the chance that one stage rejects correct code.
    """

    subject: str
    check: str
    case_id: str
    verdict: Verdict
    message: str
    advice: str = ""
    claim: str = ""
    estimate: float | None = None
    tolerance: float | None = None
    detectable: float | None = None
    units: str = ""
    level: float | None = None
    expected_failure: str | None = None
    evidence: Mapping[str, float | int | str] = field(default_factory=dict)
    charts: tuple[Chart, ...] = ()
    stages: tuple[Stage, ...] = ()
    replay: str = ""

    @property
    def failed_unexpectedly(self) -> bool:
        return self.verdict is Verdict.FAIL and self.expected_failure is None


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """The verdict of several cases together: one failure outranks any number of passes."""
    order = (Verdict.FAIL, Verdict.INCONCLUSIVE, Verdict.PASS, Verdict.SKIPPED)
    return min(verdicts, key=order.index, default=Verdict.SKIPPED)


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
        from .report.html import write_html  # loads matplotlib

        write_html([self], path)

    def to_json(self, path: StrPath) -> None:
        """Write strict JSON, from which ``from_json`` restores everything."""
        write_json(self, path)

    @classmethod
    def from_json(cls, path: StrPath) -> "Report":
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
        from .report.html import notebook_frame  # loads matplotlib

        return notebook_frame(self)
