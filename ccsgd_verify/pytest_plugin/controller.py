"""Gathers the tests' results into one Report, then prints and writes it."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from .._util.files import replacing
from .._util.redaction import private
from ..results import Report, Result, Verdict
from ..results.grouping import by_case
from ..results.result import ADMISSION_CHECKS
from .note import Agenda, left_to_quota, note_on

CRASH = "???"  # the phase that xdist gives the report of a test whose worker died
RERUN = "rerun"  # the outcome that pytest-rerunfailures gives an attempt that it will repeat
CRASH_ADVICE = "Replay the case to see why. Look for compiled code that crashes, an exit, or a lack of memory."


class ControllerPlugin:
    """Runs in the main process, with or without xdist, and learns of cases only from the notes on test reports."""

    def __init__(self, config: pytest.Config, page: Path | None) -> None:
        self.config, self.page = config, page
        effort = config.option.ccsgd_effort or "standard"
        self.agenda = Agenda(Report(results=(), seed=config.option.ccsgd_seed, effort=effort, alpha=0.0), {}, ())
        self.results_by_test: dict[str, list[Result]] = {}
        self.unpassed: dict[str, pytest.TestReport] = {}  # by node id, the reports of failures, skips and xfails
        self.uncollected: set[str] = set()
        self.has_started = self.keeps_earlier = False
        self.write_error: OSError | None = None

    @property
    def results(self) -> list[Result]:
        return [result for results in self.results_by_test.values() for result in results]

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:  # it may have held subjects
            self.uncollected.add(f"{Path(report.fspath).name}/collection")

    def pytest_runtest_logstart(self) -> None:
        """From the first test on, an earlier report must not stand for this run, however it ends."""
        if self.page and not self.has_started:
            with suppress(OSError), replacing(self.page, self.page.with_suffix(".json")):
                pass  # if this fails, so will the last write, which says why
        self.has_started = True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        agenda, results = note_on(report)
        self.agenda = agenda or self.agenda
        self.results_by_test.setdefault(report.nodeid, []).extend(results)
        if str(report.outcome) == RERUN:  # the last attempt decides the test, and so the case
            del self.results_by_test[report.nodeid]
            self.unpassed.pop(report.nodeid, None)
        elif not report.passed:
            self.unpassed[report.nodeid] = report

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self.keeps_earlier = self.page is not None and not self.has_started and self.page.exists()
        if self.page and not self.keeps_earlier:
            report, json_file = self.report(), self.page.with_suffix(".json")
            try:
                with replacing(json_file, self.page):
                    report.to_json(json_file)
                    report.to_html(self.page)
            except OSError as error:  # the summary is still to be printed
                self.write_error = error
        unverified = self._a_skip_hides_a_failure() or self._no_claim_applies_to_a_subject()
        if session.exitstatus == pytest.ExitCode.OK and (self.write_error or unverified or self._missed_quotas()):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self.agenda.placeholders and self.page is None:
            return
        from rich.console import Console

        from ..report.terminal import summary

        report, writer = self.report(), self.config.get_terminal_writer()
        console = Console(width=writer.fullwidth, force_terminal=writer.hasmarkup)  # it knows stdout's encoding
        terminalreporter.section("ccsgd-verify")
        terminalreporter.write(summary(report, console))
        missed = self._missed_quotas()
        for sentence in missed:
            terminalreporter.line(f"Error: {sentence}", red=True)
        covered = {case_id for quota in self.agenda.quotas for case_id in quota.case_ids}
        if not missed and any(result.case_id in covered and left_to_quota(result) for result in report.results):
            terminalreporter.line("The inconclusive cases that xfailed are few enough for least_passes.")
        if self.write_error:
            terminalreporter.line(f"Error: could not write the report: {self.write_error}", red=True)
        elif self.keeps_earlier:
            terminalreporter.line("No test was run, so the earlier report was kept.")
        elif self.page is not None:
            terminalreporter.line(f"Report: {self.config.option.ccsgd_report}")

    def report(self) -> Report:
        finished = {result.case_id for result in self.results}
        results, planned = [], self.agenda.placeholders
        for node_id, placeholder in planned.items():
            results += self.results_by_test.get(node_id, [])
            test_report = self.unpassed.get(node_id)
            if test_report and (str(test_report.when) == CRASH or placeholder.case_id not in finished):
                results.append(_explained(placeholder, test_report))
        found = by_case(results)
        missing = {case.case_id: case.replay for case in planned.values() if case.case_id not in found}
        return replace(
            self.agenda.blank,
            results=tuple(found.values()),
            unfinished=(*missing, *sorted(self.uncollected)),
            finish="\n".join(missing.values()),
        )

    def _missed_quotas(self) -> list[str]:
        results = self.results
        return [sentence for quota in self.agenda.quotas if (sentence := quota.shortfall(results))]

    def _a_skip_hides_a_failure(self) -> bool:
        """Whether tests were skipped for a failed prerequisite, whose own test was skipped too or passed elsewhere."""
        failed = {result.case_id for result in self.results if result.prevents_a_pass}
        for node_id, placeholder in self.agenda.placeholders.items():
            seen_by_own_test = any(result.prevents_a_pass for result in self.results_by_test.get(node_id, []))
            skipped = node_id in self.unpassed and _skip_reason(self.unpassed[node_id])
            if placeholder.case_id in failed and (skipped or not seen_by_own_test):
                return True
        return False

    def _no_claim_applies_to_a_subject(self) -> bool:
        """Whether tests of a subject's claims ran, and all were skipped, as at zero noise."""
        claims = tuple(result for result in self.results if result.check not in ADMISSION_CHECKS)
        return bool(replace(self.agenda.blank, results=claims).unchecked_subjects)


def _skip_reason(report: pytest.TestReport) -> str | None:
    """None for an xfail, which pytest counts as skipped too."""
    return report.longrepr[2].removeprefix("Skipped: ") if isinstance(report.longrepr, tuple) else None


def _explained(placeholder: Result, test_report: pytest.TestReport) -> Result:
    """The result of a test that crashed, or that ended without one."""
    if str(test_report.when) == CRASH:
        return replace(placeholder, message="The worker process crashed while it ran this case.", advice=CRASH_ADVICE)
    if reason := _skip_reason(test_report):
        return replace(placeholder, verdict=Verdict.SKIPPED, message=f"pytest skipped the test: {private(reason)}")
    advice = "Make sure that the test calls check(). pytest's output says what stopped it."
    return replace(placeholder, message="The test ended without a result from check().", advice=advice)
