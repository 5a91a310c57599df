"""Runs the cases of a plan on this machine, and gathers their results."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial

from .._util.processes import Lost, can_fork, supervise
from ..results import Report, Result
from ..subjects.subject import Subject
from .packing import Packed, pack
from .plan import Case, Plan
from .subject_run import SubjectRun, result_of_loss
from .workspace import Workspace

Workspaces = Mapping[Subject, Workspace]


@dataclass(frozen=True)
class SubjectCases:
    """The cases of one subject, and the workspace that its code runs in."""

    cases: list[Case]
    workspace: Workspace | None = None

    def entered(self) -> AbstractContextManager[None]:
        return self.workspace.entered() if self.workspace else nullcontext()

    def packed(self) -> Packed:
        with self.entered():
            return pack(self.cases, self.cases[0].label)


def by_subject(cases: Sequence[Case], workspaces: Workspaces | None) -> list[SubjectCases]:
    subjects: dict[str, SubjectCases] = {}
    for case in cases:
        workspace = workspaces.get(case.subject) if workspaces else None
        subjects.setdefault(case.label, SubjectCases([], workspace)).cases.append(case)
    return list(subjects.values())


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
    subjects = by_subject(cases, workspaces)
    needs_workers = n_jobs > 1 or timeout is not None
    fork = (needs_workers or shielded) and can_fork()
    if not (needs_workers or fork):
        yield from _in_this_process(subjects)
        return
    if fork:
        prepare = partial(_CaseRunner, subjects)
    else:
        # The user's modules travel inside the packed cases.
        workspaces_to_send = [subject.workspace and replace(subject.workspace, modules={}) for subject in subjects]
        prepare = partial(_unpacked_runner, [subject.packed() for subject in subjects], workspaces_to_send)
    queue = _Queue(subjects)
    with closing(supervise(prepare, queue.next_task, n_jobs, fork=fork, timeout=timeout)) as answers:
        for task, answer in answers:
            yield from queue.results_of_loss(task, answer) if isinstance(answer, Lost) else answer


def _in_this_process(subjects: Sequence[SubjectCases]) -> Generator[Result]:
    runner = _CaseRunner(subjects)
    for index, subject in enumerate(subjects):
        yield from runner(_Task(index, 0, opening=True))
        for case in range(len(subject.cases)):
            yield from runner(_Task(index, case))


@dataclass(frozen=True)
class _Task:
    """A case by its position. If ``opening``, the task is the subject's pilot study, ahead of that case."""

    subject: int
    case: int
    opening: bool = False


@dataclass
class _CaseRunner:
    """Does tasks, and keeps the pilot study of the subject that it opened last."""

    subjects: Sequence[SubjectCases]
    subject_run: SubjectRun = field(init=False)

    def __call__(self, task: _Task) -> list[Result]:
        subject = self.subjects[task.subject]
        with subject.entered():
            if task.opening:
                self.subject_run = SubjectRun.open(subject.cases[task.case])
                return self.subject_run.failed_prerequisites
            return [self.subject_run.result(subject.cases[task.case])]


def _unpacked_runner(packed: Sequence[Packed], workspaces: Sequence[Workspace | None]) -> _CaseRunner:
    subjects = [SubjectCases([], workspace) for workspace in workspaces]
    for subject, cases in zip(subjects, packed, strict=True):
        with subject.entered():
            subject.cases.extend(cases.unpack())
    return _CaseRunner(subjects)


class _Queue:
    """Hands out tasks so that few pilot studies are repeated, since each worker needs its own.

    A worker takes a whole subject, cheapest checks first. Once every subject is taken, a free worker joins the
    one with the most cases left, and starts from its costliest.
    """

    def __init__(self, subjects: Sequence[SubjectCases]) -> None:
        self.subjects = subjects
        self.waiting = [list(range(len(subject.cases))) for subject in subjects]
        self.owners: dict[int, list[_Task]] = {}  # by subject, the history of the worker that took it first

    def next_task(self, history: list[_Task]) -> _Task | None:
        if history and history[-1].opening:
            return replace(history[-1], opening=False)
        if history and self.waiting[history[-1].subject]:
            return self._take(history[-1].subject, history, opening=False)
        unfinished = [subject for subject, cases in enumerate(self.waiting) if cases]
        if not unfinished:
            return None
        untaken = [subject for subject in unfinished if subject not in self.owners]
        subject = untaken[0] if untaken else max(unfinished, key=lambda subject: len(self.waiting[subject]))
        return self._take(subject, history, opening=True)

    def _take(self, subject: int, history: list[_Task], *, opening: bool) -> _Task:
        is_owner = self.owners.setdefault(subject, history) is history
        return _Task(subject, self.waiting[subject].pop(0 if is_owner else -1), opening)

    def results_of_loss(self, task: _Task, lost: Lost) -> list[Result]:
        """A lost pilot study counts against the first prerequisite, and the subject's other cases are skipped."""
        cases = self.subjects[task.subject].cases
        if not task.opening:
            return [result_of_loss(cases[task.case], lost)]
        stopped = SubjectRun.lost(cases[task.case], lost)
        left, self.waiting[task.subject] = [task.case, *self.waiting[task.subject]], []
        return [*stopped.failed_prerequisites, *(stopped.result(cases[case]) for case in left)]


class Progress:
    """The results of a run so far, so that they outlast whatever stops it."""

    def __init__(self, plan: Plan, replay: Callable[[Case], str]) -> None:
        self.plan, self.replay = plan, replay
        self.cases = {case.id: case for case in (*plan.everything, *plan.cases)}
        self.results: dict[str, Result] = {}

    def record(self, results: Iterable[Result]) -> None:
        for result in results:
            # Each worker on a subject runs its prerequisites, and one's pass must not hide another's crash.
            earlier = self.results.get(result.case_id)
            if earlier is None or not earlier.prevents_a_pass:
                self.results[result.case_id] = replace(result, replay=self.replay(self.cases[result.case_id]))

    def report(self) -> Report:
        return self.plan.report(self.results.values())
