"""Runs the cases of a plan in this process or in several."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from joblib import Parallel, delayed

from ..results import Report, Result
from .plan import Case, Plan
from .subject_run import SubjectRun


def in_processes(cases: Sequence[Case], n_jobs: int) -> Iterator[Result]:
    """Results as they finish. A gate that failed is among them even if it was not selected."""
    groups = by_subject(cases)
    if n_jobs == 1:
        for group in groups:
            subject_run = SubjectRun.open(group[0])
            yield from subject_run.failed_prerequisites
            yield from map(subject_run.result, group)
        return
    # Memory maps would make a large data set read-only in the workers, and nowhere else.
    with Parallel(n_jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None) as parallel:
        subject_runs = dict(parallel(delayed(_open)(group[0]) for group in groups))
        for subject_run in subject_runs.values():
            yield from subject_run.failed_prerequisites
        # The dearest checks are listed last, and should not be the last to start.
        ordered = [case for group in groups for case in reversed(group)]
        yield from parallel(delayed(subject_runs[case.label].result)(case) for case in ordered)


def by_subject(cases: Sequence[Case]) -> list[list[Case]]:
    groups: dict[str, list[Case]] = {}
    for case in cases:
        groups.setdefault(case.label, []).append(case)
    return list(groups.values())


def gather(plan: Plan, results: Iterable[Result], replay: Callable[[Case], str]) -> Report:
    """The report of what finishes. After Ctrl-C it holds the finished cases, and is marked as partial."""
    cases = {case.id: case for case in (*plan.everything, *plan.cases)}
    finished = []
    with suppress(KeyboardInterrupt):
        for result in results:
            finished.append(replace(result, replay=replay(cases[result.case_id])))
    return plan.report(finished)


def _open(case: Case) -> tuple[str, SubjectRun]:
    return case.label, SubjectRun.open(case)
