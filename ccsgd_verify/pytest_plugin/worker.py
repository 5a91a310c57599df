"""Knows which tests stand for which cases, runs them, and sends their results to the controller."""

from collections import Counter
from collections.abc import Generator, Iterable
from dataclasses import dataclass, field, replace

import pytest

from ..checks.check import Finding
from ..checks.descriptions import describe
from ..harness.plan import Case, distinct_labels, slug
from ..harness.subject_run import SubjectRun, breakdown
from ..results import Description, Result, Verdict
from ..results.status import Status, status_of
from ..subjects.subject import Subject
from .case_test import CaseTest, Parametrization, end_test
from .note import Agenda, Note, Quota
from .replay import Replays

NAME = "ccsgd-worker"
NO_FINDING = Finding(Verdict.INCONCLUSIVE, "")


@dataclass(eq=False)
class Row:
    """One subject in one test function, which is one row of the report's grid.

    ``alias`` replaces a name that another row has too. Only the report shows it: random streams follow the
    plan's ids, so that a result never depends on which other tests were collected.
    """

    function: str
    first: CaseTest
    alias: str = ""
    replays: dict[str, str] = field(default_factory=dict)  # of its selected tests, by case id

    @property
    def case_ids(self) -> list[str]:
        return [case.id for case in self.first.plan.everything_by_label[self.first.case.label]]

    @property
    def description(self) -> Description:
        return replace(describe(self.first.case.subject), subject=self.alias or self.first.case.label)

    def shown_id(self, case_id: str) -> str:
        return f"{self.alias}/{case_id.partition('/')[2]}" if self.alias else case_id

    def shown(self, result: Result) -> Result:
        # A prerequisite with no test of its own is replayed by any test that it holds up.
        replay = self.replays.get(result.case_id) or next(iter(self.replays.values()))
        return replace(
            result, subject=self.alias or result.subject, case_id=self.shown_id(result.case_id), replay=replay
        )


@dataclass(frozen=True)
class Entry:
    """One test. ``results`` has those of its latest attempt: its own, then any prerequisites that failed."""

    row: Row
    case: Case
    replay: str
    results: list[Result] = field(default_factory=list)


class WorkerPlugin:
    """Runs in each process that collects and runs tests: the only one, or each of xdist's workers."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.replays = Replays(config)
        self.rows: dict[tuple[object, ...], Row] = {}
        self.entries: dict[pytest.Item, Entry] = {}
        self.seen: Counter[tuple[object, ...]] = Counter()
        self.subject_runs: dict[tuple[Subject, str, float], SubjectRun] = {}
        self.unsent: list[Agenda] = []
        self.current: Entry | None = None

    @staticmethod
    def of(config: pytest.Config) -> "WorkerPlugin":
        if not config.pluginmanager.has_plugin(NAME):
            config.pluginmanager.register(WorkerPlugin(config), NAME)
        worker = config.pluginmanager.get_plugin(NAME)
        assert isinstance(worker, WorkerPlugin)
        return worker

    def tests_for(self, parametrization: Parametrization) -> list[CaseTest]:
        plan = parametrization.plan(self.config.option.ccsgd_seed, self.config.option.ccsgd_effort)
        return [CaseTest(parametrization, plan, case, self._run_current) for case in plan.cases]

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if not isinstance(item, pytest.Function) or not hasattr(item, "callspec"):
            return
        if isinstance(test := item.callspec.params.get("check"), CaseTest):
            function = (item.parent, item.originalname)
            self.seen[function, test.case.id] += 1  # other parameters of the function repeat its cases
            key = (function, test.case.label, self.seen[function, test.case.id])
            row = self.rows.setdefault(key, Row(item.originalname, test))
            self.entries[item] = Entry(row, test.case, self.replays.command(item, test.plan.effort))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """xdist needs one order on all workers, which a list that was made from a set does not have."""
        if not hasattr(self.config, "workerinput"):
            return
        places: dict[object, list[int]] = {}
        for place, item in enumerate(items):
            if item in self.entries:
                places.setdefault((item.parent, self.entries[item].row.function), []).append(place)
        for of_function in places.values():
            tests = sorted((items[place] for place in of_function), key=lambda item: self.entries[item].case.label)
            for place, item in zip(of_function, tests, strict=True):
                items[place] = item

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        _tell_apart(list(self.rows.values()))
        kept = set(session.items)
        selected = {item.nodeid: entry for item, entry in self.entries.items() if item in kept}
        for entry in selected.values():
            entry.row.replays[entry.case.id] = entry.replay
        if selected:
            self.unsent = [_agenda(list(self.rows.values()), selected)]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self.current = entry = self.entries.get(item)
        if entry and entry.results:  # a rerun, which must not meet the first attempt's error in the cache
            entry.results.clear()
            self.subject_runs.pop(_subject_key(entry.case), None)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        yield
        if (entry := self.entries.get(item)) and not entry.results:
            pytest.fail(f"The test checked nothing: it must call check().\nReplay:\n{entry.replay}", pytrace=False)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        entry = self.entries.get(item)
        results = entry.results if entry and report.when == "call" else []
        if results or self.unsent:
            Note(tuple(self.unsent), tuple(results)).attach_to(report)
            self.unsent = []
        if results and report.passed and status_of(results[0]) is Status.PASSED_AFTER_ALL:
            report.wasxfail = "it was expected to fail"
        return report

    def _run_current(self) -> Result:
        assert self.current is not None
        row, case, results = self.current.row, self.current.case, self.current.results
        key = _subject_key(case)
        if key not in self.subject_runs:
            self.subject_runs[key] = SubjectRun.open(case)
        subject_run = self.subject_runs[key]
        result = row.shown(subject_run.result(case))
        failed = subject_run.failed_prerequisites
        results += [result, *map(row.shown, failed)]
        untested = [row.shown(prerequisite) for prerequisite in failed if prerequisite.case_id not in row.replays]
        end_test(result, untested, has_quota=row.first.parametrization.least_passes is not None)
        return result


def _subject_key(case: Case) -> tuple[Subject, str, float]:
    """Cases with equal keys share a pilot study."""
    return case.subject, case.label, case.level


def _tell_apart(rows: list[Row]) -> None:
    """Give an alias to each row whose subject has a namesake in another row."""
    names = Counter(slug(row.first.case.label) for row in rows)
    namesakes = [row for row in rows if names[slug(row.first.case.label)] > 1]
    stems = [slug(f"{slug(row.first.case.label)}.{row.function}") for row in namesakes]
    for row, alias in zip(namesakes, distinct_labels(stems, taken=names), strict=True):
        row.alias = alias


def _agenda(rows: list[Row], selected: dict[str, Entry]) -> Agenda:
    plans = {entry.row.first.parametrization: entry.row.first.plan for entry in selected.values()}
    # Each call has a budget of its own, so the run's is their sum.
    alpha = min(sum(plan.alpha for plan in plans.values()), 1.0)
    checks = tuple(dict.fromkeys(check for plan in plans.values() for check in plan.checks))
    effort = ", ".join(dict.fromkeys(plan.effort for plan in plans.values()))
    subjects = tuple(row.description for row in rows if row.replays)
    first = next(iter(plans.values()))
    blank = replace(first, cases=()).report([])
    return Agenda(
        replace(blank, effort=effort, alpha=alpha, checks=checks, subjects=subjects),
        tuple(row.shown_id(case_id) for row in rows for case_id in row.case_ids),
        {node_id: entry.row.shown(breakdown(entry.case, NO_FINDING)) for node_id, entry in selected.items()},
        _quotas(rows),
    )


def _quotas(rows: Iterable[Row]) -> tuple[Quota, ...]:
    """A quota for each check of each call that gave ``least_passes``. It counts deselected tests too."""
    case_ids: dict[tuple[Parametrization, str, float], list[str]] = {}
    for row in rows:
        parametrization = row.first.parametrization
        if (share := parametrization.least_passes) is not None:
            for case in row.first.plan.cases_by_label[row.first.case.label]:
                case_ids.setdefault((parametrization, case.check.name, share), []).append(row.shown_id(case.id))
    return tuple(Quota(check, tuple(ids), float(share)) for (_, check, share), ids in case_ids.items())
