"""Turns the cases of one subject into results, sharing what is worked out once."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from .._util.quiet import working
from .._util.streams import named_stream
from .._util.text import describe_error
from ..checks.check import CheckContext, Decided, Experiment, Finding
from ..checks.suites import suite_of
from ..method.adapter import ScoreError
from ..results import Result, Stage, Verdict
from .plan import Case, slug
from .stages import ParcelMap, settle


@dataclass(frozen=True)
class SubjectRun:
    """A subject's study and the results of its gates, by case id."""

    pilot: Any
    prerequisites: dict[str, Result]

    @classmethod
    def open(cls, case: Case) -> Self:
        """The same for every case of the subject."""
        prerequisites = case.prerequisites()
        try:
            with working():
                pilot = suite_of(case.subject).pilot(case.subject, named_stream(case.seed, slug(case.label)))
        except Exception as error:
            breach = (
                Finding(Verdict.FAIL, error.message, error.advice) if isinstance(error, ScoreError) else _crash(error)
            )
            return cls(None, {prerequisites[0].id: result_of(prerequisites[0], breach)})
        return cls(pilot, {prerequisite.id: _run(prerequisite, pilot, map) for prerequisite in prerequisites})

    @property
    def failed_prerequisites(self) -> list[Result]:
        """The results that keep the other cases from running."""
        return [
            prerequisite
            for prerequisite in self.prerequisites.values()
            if prerequisite.verdict is Verdict.FAIL or self.pilot is None
        ]

    def result(self, case: Case, parcel_map: ParcelMap = map) -> Result:
        if case.id in self.prerequisites:
            return self.prerequisites[case.id]
        if self.failed_prerequisites:
            return result_of(
                case, Finding(Verdict.SKIPPED, f"Not run, because {self.failed_prerequisites[0].check} did not pass.")
            )
        return _run(case, self.pilot, parcel_map)


def _run(case: Case, pilot: Any, parcel_map: ParcelMap) -> Result:
    stream = (case.seed, case.id)
    try:
        with working():
            design = case.check.design(CheckContext(pilot, case.variant, case.effort, named_stream(*stream)))
            if isinstance(design, Experiment):
                return result_of(case, *settle(design, case.level, stream, parcel_map))
            return result_of(case, design)
    except Decided as decided:
        return result_of(case, decided.finding)
    except Exception as error:
        return result_of(case, _crash(error))


def _crash(error: Exception) -> Finding:
    """Neither a pass nor a failure: the fault may be in the user's functions or in ours."""
    return Finding(
        Verdict.INCONCLUSIVE,
        f"The check could not finish, because of {describe_error(error)}.",
        "If that is your code, it must accept any θ near theta0, and z as far out as the noise reaches.",
    )


def result_of(case: Case, finding: Finding, stages: tuple[Stage, ...] = ()) -> Result:
    shared = {field.name for field in fields(Finding)} & {field.name for field in fields(Result)}
    values = {name: _plain(getattr(finding, name)) for name in shared}
    values["evidence"] = {key: _plain(value) for key, value in finding.evidence.items()}
    if finding.scope and finding.verdict is Verdict.PASS:
        values["message"] += f" Scope: {finding.scope}."
        values["evidence"]["scope"] = finding.scope
    return Result(
        subject=case.label,
        check=case.check.name,
        case_id=case.id,
        claim=case.check.claim,
        level=case.level,
        expected_failure=case.subject.expected_failures.get(case.check.name),
        stages=stages,
        **values,
    )


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value
