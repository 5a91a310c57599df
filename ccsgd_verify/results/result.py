"""The outcome of one case."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from .charts import Chart


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"
    SKIPPED = "skipped"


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
