"""Knows which tests stand for which cases, runs them, and sends their results to the controller."""

from collections import Counter
from collections.abc import Collection, Generator, Iterable
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import pytest

from .._util.groups import grouped
from ..checks.check import Finding
from ..harness.plan import Case, descriptions, distinct_labels, slug
from ..harness.subject_run import SubjectRun, breakdown
from ..results import Report, Result, Verdict
from ..results.status import Status
from .case_test import CaseTest, Parametrization, end_test
from .note import Agenda, Quota, attach_note
from .replay import options_to_repeat, replay_command

NAME = "ccsgd-worker"
NO_FINDING = Finding(Verdict.INCONCLUSIVE, "")


@dataclass
class Entry:
    """One test, and the results of its latest attempt: any prerequisites that failed, and then its own.

    The tests of one subject in one test function are one ``row`` of the report's grid. ``alias`` replaces a name that
    another row has too. Only the report shows it: random streams follow the plan's ids, so that a result never
    depends on which other tests were collected.
    """

    test: CaseTest
    function: str
    row: tuple[object, ...]
    replay: str
    alias: str = ""
    results: list[Result] = field(default_factory=list)

    def shown_id(self, case_id: str) -> str:
        return f"{self.alias}/{case_id.partition('/')[2]}" if self.alias else case_id

    def shown(self, result: Result) -> Result:
        subject = self.alias or result.subject
        return replace(result, subject=subject, case_id=self.shown_id(result.case_id), replay=self.replay)


class WorkerPlugin:
    """Runs in each process that collects and runs tests: the only one, or each of xdist's workers."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.options, self.left_out = options_to_repeat(config)
        self.entries: dict[pytest.Item, Entry] = {}
        self.seen: Counter[object] = Counter()
        self.subject_runs: dict[object, SubjectRun] = {}
        self.agenda: Agenda | None = None  # until it is sent

    @staticmethod
    def of(config: pytest.Config) -> Any:
        if not config.pluginmanager.has_plugin(NAME):
            config.pluginmanager.register(WorkerPlugin(config), NAME)
        return config.pluginmanager.get_plugin(NAME)

    def tests_for(self, parametrization: Parametrization) -> list[CaseTest]:
        options = self.config.option
        plan = parametrization.plan(seed=options.ccsgd_seed, effort=options.ccsgd_effort or parametrization.effort)
        return [CaseTest(parametrization, plan, case, self._run_current) for case in plan.cases]

    def pytest_itemcollected(self, item: pytest.Function) -> None:
        if hasattr(item, "callspec") and isinstance(test := item.callspec.params.get("check"), CaseTest):
            function = (item.parent, item.originalname)
            self.seen[function, test.case.id] += 1  # other parameters of the function repeat its cases
            row = (function, test.case.label, self.seen[function, test.case.id])
            options = [*self.options, f"--ccsgd-effort={test.plan.effort}"]
            replay = replay_command(item, test.case.id, options, self.left_out)
            self.entries[item] = Entry(test, item.originalname, row, replay)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """xdist needs one order on all workers, which a list that was made from a set does not have."""
        if hasattr(self.config, "workerinput"):
            labels = {item: entry.test.case.label for item, entry in self.entries.items()}
            functions = groupby(items, lambda item: item.nodeid.partition("[")[0])
            items[:] = [item for _, own in functions for item in sorted(own, key=lambda item: labels.get(item, ""))]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        _tell_apart(self.entries.values())
        kept = set(session.items)
        selected = {item.nodeid: entry for item, entry in self.entries.items() if item in kept}
        self.selected_ids = {entry.shown_id(entry.test.case.id) for entry in selected.values()}
        if selected:
            placeholders = {
                node: entry.shown(breakdown(entry.test.case, NO_FINDING)) for node, entry in selected.items()
            }
            self.agenda = Agenda(_blank_report(selected.values()), placeholders, _quotas(self.entries.values()))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self.current = entry = self.entries.get(item)
        if entry and entry.results:  # a rerun, which must not meet the first attempt's error in the cache
            entry.results.clear()
            self.subject_runs.pop(_subject_key(entry.test.case), None)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None]:
        yield
        if (entry := self.current) and not entry.results:
            pytest.fail(f"The test checked nothing: it must call check().\nReplay:\n{entry.replay}", pytrace=False)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        results = self.entries[item].results if item in self.entries and report.when == "call" else []
        if results or self.agenda:  # the agenda goes first, because a crash would lose what is sent at the end
            attach_note(report, self.agenda, results)
            self.agenda = None
        if results and report.passed and results[-1].status is Status.PASSED_AFTER_ALL:
            report.wasxfail = "it was expected to fail"
        return report

    def _run_current(self) -> Result:
        assert self.current is not None
        entry, case = self.current, self.current.test.case
        key = _subject_key(case)
        if key not in self.subject_runs:
            self.subject_runs[key] = SubjectRun.open(case)
        subject_run = self.subject_runs[key]
        failed = [entry.shown(prerequisite) for prerequisite in subject_run.failed_prerequisites]
        result = entry.shown(subject_run.result(case))
        entry.results += [*failed, result]
        untested = [prerequisite for prerequisite in failed if prerequisite.case_id not in self.selected_ids]
        end_test(result, untested, has_quota=entry.test.parametrization.least_passes is not None)
        return result


def _subject_key(case: Case) -> object:
    """Cases with equal keys share a pilot study."""
    return case.subject, case.label, case.level


def _tell_apart(entries: Collection[Entry]) -> None:
    """Give an alias to each row whose subject has a namesake in another row."""
    rows = {entry.row: (slug(entry.test.case.label), entry.function) for entry in entries}
    names = Counter(name for name, _ in rows.values())
    stems = {row: slug(f"{name}.{function}") for row, (name, function) in rows.items() if names[name] > 1}
    aliases = dict(zip(stems, distinct_labels(stems.values(), taken=names), strict=True))
    for entry in entries:
        entry.alias = aliases.get(entry.row, "")


def _blank_report(entries: Collection[Entry]) -> Report:
    plans = list({entry.test.parametrization: entry.test.plan for entry in entries}.values())
    subjects = {entry.alias or entry.test.case.label: entry.test.case.subject for entry in entries}
    return replace(
        replace(plans[0], cases=()).report([]),
        effort=", ".join(dict.fromkeys(plan.effort for plan in plans)),
        alpha=min(sum(plan.alpha for plan in plans), 1.0),  # each call has a budget of its own
        checks=tuple(dict.fromkeys(check for plan in plans for check in plan.checks)),
        subjects=descriptions(subjects),
    )


def _quotas(entries: Iterable[Entry]) -> list[Quota]:
    """A quota for each check of each call that gave ``least_passes``. It counts deselected tests too."""
    groups = grouped(entries, lambda entry: (entry.test.parametrization, entry.test.case.check.name))
    return [
        Quota(check, call.least_passes, {entry.shown_id(entry.test.case.id) for entry in own})
        for (call, check), own in groups.items()
        if call.least_passes
    ]
