"""Turns the cases of one subject into results, sharing what is worked out once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._util.processes import Lost
from .._util.quiet import working
from .._util.source import where_raised
from .._util.streams import named_stream
from .._util.text import describe_error, in_plain_numbers
from ..checks.check import CheckContext, Decided, Experiment, Finding
from ..checks.suites import suite_of
from ..method.adapter import ScoreError
from ..results import Result, Stage, Verdict
from .faults import is_ours, traceback_text
from .plan import Case, slug
from .stages import ChunkMap, settle


class WorkerLost(Exception):
    """Part of a case was handed to another process, and lost. Its argument is the ``Lost``."""


@dataclass(frozen=True)
class SubjectRun:
    """A subject's pilot study, or None if that failed, and the results of its prerequisites."""

    pilot: Any
    prerequisites: list[Result]

    @classmethod
    def open(cls, case: Case) -> Self:
        """Run the pilot study and the prerequisites, which are the same for every case of the subject."""
        prerequisites = case.prerequisites()
        first = prerequisites[0]
        rng = named_stream(case.seed, slug(case.label))
        try:
            with working():
                pilot = suite_of(case.subject).pilot(case.subject, rng)
        except ScoreError as error:
            breach = Finding(Verdict.FAIL, error.message, error.advice, cause=error.cause, locations=error.locations)
            return cls(None, [result_of(first, breach)])
        except Decided as decided:
            return cls(None, [result_of(first, decided.finding)])
        except (Exception, SystemExit) as error:
            return cls(None, [_result_of_exception(first, error)])
        return cls(pilot, [_run(prerequisite, pilot, map) for prerequisite in prerequisites])

    @property
    def failed_prerequisites(self) -> list[Result]:
        """The results that keep the other cases from running."""
        return [result for result in self.prerequisites if result.verdict is Verdict.FAIL or self.pilot is None]

    def result(self, case: Case, chunk_map: ChunkMap = map) -> Result:
        """Run one case, unless a prerequisite failed. ``chunk_map`` may share its simulation among machines."""
        for result in self.prerequisites:
            if result.case_id == case.id:
                return result
        if failed := self.failed_prerequisites:
            return result_of(case, Finding(Verdict.SKIPPED, f"Not run, because {failed[0].check} did not pass."))
        return _run(case, self.pilot, chunk_map)


def _run(case: Case, pilot: Any, chunk_map: ChunkMap) -> Result:
    stream = (case.seed, case.id)
    context = CheckContext(pilot, case.variant, case.effort, named_stream(*stream), case.level)
    try:
        with working():
            design = case.check.design(context)
            if isinstance(design, Experiment):
                finding, stages = settle(design, case.level, stream, chunk_map)
                return result_of(case, _explained(finding), stages)
            return result_of(case, _explained(design))
    except Decided as decided:
        return result_of(case, decided.finding)
    except WorkerLost as error:
        return result_of_loss(case, *error.args)
    except (Exception, SystemExit) as error:
        return _result_of_exception(case, error)


def _explained(finding: Finding) -> Finding:
    """An explanation calls the user's code at further points. Whatever happens there, the verdict stands."""
    if finding.explain is None or finding.verdict is Verdict.PASS:
        return finding
    try:
        return replace(finding.explain(finding), verdict=finding.verdict)
    except (Exception, SystemExit) as error:
        if is_ours(error):
            return replace(finding, evidence={**finding.evidence, "traceback": traceback_text(error)})
        return finding


def _result_of_exception(case: Case, error: BaseException) -> Result:
    """Neither a pass nor a failure, since the claim was not tested."""
    if is_ours(error):
        message = f"The check could not finish, because ccsgd_verify's own code raised {type(error).__name__}."
        advice = "Please report this as a bug, with the traceback."
        evidence = {"traceback": traceback_text(error)}
        cause = f"a bug in the {case.check.name} check"
        return breakdown(case, Finding(Verdict.INCONCLUSIVE, message, advice, evidence=evidence, cause=cause))
    message, locations = f"The check could not finish, because of {describe_error(error)}.", where_raised(error)
    advice = "Your code must accept any θ that training may reach, and z as far out as the noise reaches."
    cause = " at ".join([type(error).__name__, *(location.place for location in locations)])
    finding = Finding(Verdict.INCONCLUSIVE, message, advice, cause=cause, locations=locations)
    if isinstance(error, SystemExit):
        return breakdown(case, replace(finding, advice="Your code must return, and not exit."))
    return result_of(case, finding)


def result_of_loss(case: Case, lost: Lost) -> Result:
    """The result of a case whose worker timed out or died."""
    if lost.timed_out:
        cause, advice = "timed out", "Look for a loop or a wait that never ends, or allow more time."
    else:
        cause, advice = "crashed", "Look for compiled code that crashes, an exit, or a lack of memory."
    message = f"The check could not finish, because {lost.cause}."
    return breakdown(case, Finding(Verdict.INCONCLUSIVE, message, advice, cause=cause))


def results_without_pilot(cases: Sequence[Case], lost: Lost) -> list[Result]:
    """A lost pilot study counts against the first prerequisite, and these cases of its subject are skipped."""
    stopped = SubjectRun(None, [result_of_loss(cases[0].prerequisites()[0], lost)])
    return [*stopped.prerequisites, *map(stopped.result, cases)]


def breakdown(case: Case, finding: Finding) -> Result:
    """The result of a case that broke down. That says nothing of its claim, so no expected failure covers it."""
    return replace(result_of(case, finding), expected_failure=None)


def result_of(case: Case, finding: Finding, stages: tuple[Stage, ...] = ()) -> Result:
    """A finding as plain data, with the facts of its case."""
    values = {name: _plain(value) for name, value in vars(finding).items() if name in Result.__annotations__}
    values["evidence"] = {key: _plain(value) for key, value in finding.evidence.items()}
    if finding.scope and finding.verdict is Verdict.PASS:
        values["message"] += f" Scope: {_plain(finding.scope)}."
        values["evidence"]["scope"] = _plain(finding.scope)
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
    if type(value) is str:
        return in_plain_numbers(value)
    return value.item() if isinstance(value, np.generic) else value
