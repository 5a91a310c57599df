"""Runs the cases of a plan on this machine, and gathers their results."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from .._util.groups import grouped
from .._util.processes import Lost, can_fork, supervise
from .._util.progress import with_progress_lines
from ..results import Report, Result
from ..subjects.subject import Subject
from .packing import Packed, pack
from .plan import Case, Plan
from .subject_run import SubjectRun, result_of_loss, results_without_pilot
from .workspace import Workspace

Workspaces = Mapping[Subject, Workspace]


@dataclass
class SubjectCases:
    """The cases of one subject, and the workspace that its code runs in."""

    cases: list[Case]
    workspace: Workspace | None

    def packed(self) -> Packed:
        with _inside(self.workspace):
            return pack(self.cases, self.cases[0].label)


def _inside(workspace: Workspace | None) -> AbstractContextManager[None]:
    return workspace.entered() if workspace else nullcontext()


def by_subject(cases: Sequence[Case], workspaces: Workspaces) -> list[SubjectCases]:
    return [
        SubjectCases(own, workspaces.get(own[0].subject)) for own in grouped(cases, lambda case: case.label).values()
    ]


class _Task(NamedTuple):
    """A case by its position. If ``opening``, the task is the subject's pilot study, ahead of that case."""

    subject: int
    case: int
    opening: bool = False


def in_processes(
    cases: Sequence[Case],
    n_jobs: int,
    *,
    timeout: float | None = None,
    workspaces: Workspaces | None = None,
    shielded: bool = False,
) -> Generator[Result]:
    """Results as they finish. A prerequisite that failed is among them even if it was not selected.

    One job without a timeout runs in this process. If ``shielded``, it too runs in a worker where that can be
    a copy of this process, so that a crash costs only its own case.
    """
    subjects = by_subject(cases, workspaces or {})
    waiting = [list(range(len(subject.cases))) for subject in subjects]
    # The costliest checks come last. Several workers start with them, so as to finish together.
    end = 0 if n_jobs == 1 else -1

    def tasks() -> Iterator[_Task]:
        """Each worker needs its own pilot study, so it keeps to its subject, and then joins the one with most left."""
        while left := max(waiting, key=len):
            subject, first = waiting.index(left), left.pop(end)
            yield _Task(subject, first, opening=True)
            yield _Task(subject, first)
            while left:
                yield _Task(subject, left.pop(end))

    needs_workers = n_jobs > 1 or timeout is not None
    fork = (needs_workers or shielded) and can_fork()
    if not (needs_workers or fork):
        for results in map(_CaseRunner(subjects), tasks()):
            yield from results
        return
    prepare = partial(_CaseRunner, subjects)
    if not fork:
        # The user's modules travel inside the packed cases.
        sent = [(one.packed(), one.workspace and replace(one.workspace, modules={})) for one in subjects]
        prepare = partial(_unpacked_runner, sent)
    with closing(supervise(prepare, tasks, n_jobs, fork=fork, timeout=timeout)) as answers:
        for task, answer in answers:
            own = subjects[task.subject].cases
            if not isinstance(answer, Lost):
                yield from answer
            elif task.opening:
                yield from results_without_pilot([own[case] for case in (task.case, *waiting[task.subject])], answer)
                waiting[task.subject].clear()
            else:
                yield result_of_loss(own[task.case], answer)


@dataclass
class _CaseRunner:
    """Does tasks, and keeps the pilot study of the subject that it opened last."""

    subjects: Sequence[SubjectCases]
    subject_run: SubjectRun = field(init=False)

    def __call__(self, task: _Task) -> list[Result]:
        subject = self.subjects[task.subject]
        with _inside(subject.workspace):
            if task.opening:
                self.subject_run = SubjectRun.open(subject.cases[task.case])
                return self.subject_run.failed_prerequisites
            return [self.subject_run.result(subject.cases[task.case])]


def _unpacked_runner(sent: Sequence[tuple[Packed, Workspace | None]]) -> _CaseRunner:
    subjects = []
    for packed, workspace in sent:
        with _inside(workspace):
            subjects.append(SubjectCases(packed.unpack(), workspace))
    return _CaseRunner(subjects)


class Progress:
    """The results of a run so far, so that they outlast whatever stops it."""

    def __init__(self, plan: Plan, replay: Callable[[list[str]], str]) -> None:
        """``replay`` writes the command that runs the cases with some ids."""
        self.plan, self.replay = plan, replay
        self.results: list[Result] = []

    def record(self, results: Generator[Result], *, aloud: bool = True) -> None:
        """Take the results as they finish. Whatever stops that ends the workers too."""
        with closing(results):
            for result in with_progress_lines(results, "Verifying", len(self.plan.cases)) if aloud else results:
                self.results.append(replace(result, replay=self.replay([result.case_id])))

    def report(self) -> Report:
        report = self.plan.report(self.results)
        return replace(report, finish=self.replay([*report.unfinished])) if report.partial else report
