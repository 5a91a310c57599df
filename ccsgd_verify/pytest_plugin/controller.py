"""Gathers the tests' results into one Report, then prints and writes it."""

from __future__ import annotations

from dataclasses import replace
from io import StringIO
from pathlib import Path

import pytest

from ..results import Report, Result, Verdict
from ..results.status import status_of
from .note import Agenda, Note

CRASH = "???"  # the phase that xdist gives the report of a test whose worker died
CRASH_ADVICE = "Replay the case to see why. Look for compiled code that crashes, an exit, or a lack of memory."


class ControllerPlugin:
    def __init__(self, config: pytest.Config, page: Path | None) -> None:
        self.config, self.page = config, page
        nothing = Report(results=(), seed=config.option.ccsgd_seed, effort=config.option.ccsgd_effort, alpha=0.0)
        self.agenda = Agenda(nothing, (), {})
        self.results: list[Result] = []
        self.mishaps: dict[str, pytest.TestReport] = {}
        self.uncollected: set[str] = set()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:  # it may have held subjects
            self.uncollected.add(f"{Path(report.fspath).name}/collection")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        note = Note.on(report)
        self.agenda = next(iter(note.agendas), self.agenda)
        self.results += note.results
        if not report.passed:
            self.mishaps[report.nodeid] = report

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == pytest.ExitCode.OK and self._a_skip_hides_a_failure():
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        # Even with no cases, or the page of an earlier run would stand for this one.
        if self.page is not None:
            report = self.report()
            report.to_json(self.page.with_suffix(".json"))
            report.to_html(self.page)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self.agenda.stand_ins and self.page is None:
            return
        from rich.console import Console

        from ..report.terminal import print_summary

        writer, text = self.config.get_terminal_writer(), StringIO()
        print_summary(self.report(), Console(file=text, width=writer.fullwidth, force_terminal=writer.hasmarkup))
        terminalreporter.section("ccsgd-verify")
        terminalreporter.write(text.getvalue())
        if self.page is not None:
            terminalreporter.line(f"Report: {self.config.option.ccsgd_report}")

    def report(self) -> Report:
        """Where a case has several results, the one that most needs attention stands."""
        by_urgency = sorted([*self.results, *self._stand_ins()], key=lambda result: status_of(result).rank)
        found = {result.case_id: result for result in reversed(by_urgency)}
        missing = {result.case_id for result in self.agenda.stand_ins.values()} - found.keys()
        return replace(
            self.agenda.blank,
            results=tuple(found[case_id] for case_id in self.agenda.order if case_id in found),
            unfinished=(*(case_id for case_id in self.agenda.order if case_id in missing), *sorted(self.uncollected)),
        )

    def _a_skip_hides_a_failure(self) -> bool:
        """A gate runs for the tests behind it, even when its own test is skipped."""
        failed = {result.case_id for result in self.results if result.failed_unexpectedly}
        return any(
            stand_in.case_id in failed and node_id in self.mishaps and _skip_reason(self.mishaps[node_id])
            for node_id, stand_in in self.agenda.stand_ins.items()
        )

    def _stand_ins(self) -> list[Result]:
        finished = {result.case_id for result in self.results}
        return [
            _explained(stand_in, mishap)
            for node_id, stand_in in self.agenda.stand_ins.items()
            if (mishap := self.mishaps.get(node_id)) and (str(mishap.when) == CRASH or stand_in.case_id not in finished)
        ]


def _skip_reason(report: pytest.TestReport) -> str | None:
    """None for an xfail, which pytest counts as skipped too."""
    return report.longrepr[2].removeprefix("Skipped: ") if isinstance(report.longrepr, tuple) else None


def _explained(stand_in: Result, mishap: pytest.TestReport) -> Result:
    if str(mishap.when) == CRASH:
        return replace(stand_in, message="The worker process crashed while it ran this case.", advice=CRASH_ADVICE)
    if reason := _skip_reason(mishap):
        return replace(stand_in, verdict=Verdict.SKIPPED, message=f"pytest skipped the test: {reason}")
    advice = "Make sure that the test calls check(). pytest's output says what stopped it."
    return replace(stand_in, message="The test ended without a result from check().", advice=advice)
