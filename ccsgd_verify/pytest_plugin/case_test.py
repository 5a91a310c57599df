"""What a decorator asks for, and the ``check`` that a test is handed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import pytest

from .._util.validation import one_of, positive_number
from ..checks.effort import EFFORTS
from ..harness.plan import Case, Plan
from ..report.terminal import printable
from ..results import Result, Verdict
from .note import left_to_quota


@dataclass(frozen=True, eq=False)
class Parametrization:
    """One call of ``parametrize_with_checks``, whose subjects share a budget. ``plan`` takes a seed and an effort."""

    plan: Callable[..., Plan]
    effort: str
    least_passes: float | None

    def __post_init__(self) -> None:
        """Refuses a wrong argument where it was written."""
        one_of("effort", self.effort, EFFORTS)
        if self.least_passes is not None and positive_number("least_passes", self.least_passes) > 1:
            raise ValueError(f"least_passes must be a share of the cases, such as 0.97, got {self.least_passes:g}.")
        self.plan(seed=0, effort="thorough")  # has every case


@dataclass(frozen=True, eq=False)
class CaseTest:
    """Call it to run one case. It fails, skips or xfails the test, or else returns the Result."""

    parametrization: Parametrization
    plan: Plan
    case: Case
    run: Callable[[], Result]

    def __call__(self) -> Result:
        return self.run()

    def __repr__(self) -> str:
        return f"<check {self.case.id}>"


def end_test(result: Result, untested_prerequisites: Iterable[Result], *, has_quota: bool) -> None:
    """Fail, skip or xfail the test as its result demands, or return if it passes.

    A failed prerequisite with no test of its own fails this one, or a broken score would look merely skipped.
    """
    if has_quota and left_to_quota(result):
        pytest.xfail(printable(f"inconclusive: {result.message}"))
    for found in (result, *untested_prerequisites):
        if found.prevents_a_pass:
            lines = [f"{found.verdict.upper()} {found.case_id}: {found.message}"]
            lines += [found.traceback] if found.traceback else []
            lines += [f"What to do: {found.advice}"] if found.advice else []
            pytest.fail(printable("\n".join([*lines, "Replay:", result.replay])), pytrace=False)
    if result.failed_as_expected:
        pytest.xfail(printable(f"{result.expected_failure}"))
    if result.verdict is Verdict.SKIPPED:
        pytest.skip(printable(result.message))
