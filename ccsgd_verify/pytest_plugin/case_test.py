"""What a decorator asks for, and the ``check`` that a test is handed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import pytest

from .._util.validation import one_of, positive_number
from ..checks.effort import EFFORTS
from ..harness.plan import Case, Checks, Plan, check_list, plan, subject_list
from ..report.terminal import printable
from ..results import Result, Verdict
from ..subjects.subject import Subject
from .note import left_to_quota


class Parametrization:
    """The arguments of one call of ``parametrize_with_checks``, whose subjects share a budget."""

    def __init__(
        self,
        subjects: Subject | Iterable[Subject],
        checks: Checks,
        alpha: float,
        effort: str,
        least_passes: float | None,
    ) -> None:
        # Copies, because a generator can be read only once, and a list may change before the tests are collected.
        self.subjects = subject_list(subjects)
        self.checks = check_list(checks)
        self.alpha, self.effort, self.least_passes = alpha, one_of("effort", effort, EFFORTS), least_passes
        if least_passes is not None and positive_number("least_passes", least_passes) > 1:
            raise ValueError(f"least_passes must be a share of the cases, such as 0.97, got {least_passes:g}.")
        self.plan(0, "thorough")  # has every case, and refuses a wrong argument where it was written

    def plan(self, seed: int, effort: str | None) -> Plan:
        return plan(self.subjects, seed=seed, effort=effort or self.effort, alpha=self.alpha, checks=self.checks)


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
