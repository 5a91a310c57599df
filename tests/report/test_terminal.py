import io
import re

import pytest
from rich.console import Console

from ccsgd_verify.report import terminal
from ccsgd_verify.report.html import render
from ccsgd_verify.results import Shift


def summary(report, encoding="utf-8"):
    stream = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    stream.write(terminal.summary(report, Console(file=stream, width=80, force_terminal=False)))
    stream.seek(0)
    return stream.read()


def test_it_tells_what_failed_what_to_do_and_the_verdict(mixed):
    text = summary(mixed)
    assert re.search(r"identity +pass +fail 2/3 +passed after all", text)
    assert "FAIL faulty/identity/dense, also identity (diagonal), growth" not in text  # nothing ties growth to it
    assert "FAIL faulty/identity/dense, also identity (diagonal)" in text
    for result in mixed.results:
        is_told = result.case_id in ("faulty/identity/dense", "faulty/growth")
        assert (result.replay in text) == (result.message in text) == is_told
        assert result.advice in text or not is_told
    assert "PASSED AFTER ALL logistic/identity" in text
    assert "Partial run: 1 case did not finish." in text
    assert text.splitlines()[-1] == "Verdict: FAIL. 2 of 10 cases failed."


@pytest.mark.parametrize("checks", [7, 14, 40])
def test_many_checks_fit_80_columns_and_none_is_lost(make_result, make_report, checks):
    """Each subject skips another check, so that no two share a column."""
    results = [
        make_result(f"{'a_long_name_' * 3}{subject}/scaling_{check}", "skipped" if check == subject - 1 else "pass")
        for subject in range(8)
        for check in range(checks)
    ]
    grid = summary(make_report(*results)).partition(f"{len(results)} cases")[0]
    assert max(map(len, grid.splitlines())) <= 80
    assert (grid.count("pass"), grid.count("skipped")) == (len(results) - 7, 7)
    assert f"scaling_{checks - 1}" in grid


def test_subjects_with_the_same_outcomes_share_a_column(make_result, make_report):
    results = [make_result(f"{subject}/identity", "fail" if subject == "b" else "pass") for subject in "abc"]
    assert re.search(r"check +a, c +b *\n.*\nidentity +pass +fail", summary(make_report(*results)))


def test_a_long_command_stays_on_one_line(make_result, make_report):
    command = "ccsgd-verify run 'my models.py' " + "--case 'x[bold]:smile:/identity' " * 5 + "--seed 1"
    assert command in summary(make_report(make_result("x/identity", "fail", replay=command))).splitlines()


def test_users_text_is_neither_markup_nor_a_control_sequence(make_result, make_report):
    result = make_result("[red]x/identity", "fail", message="z[/i] :smile: \x1b[2J", advice="use z[i]")
    text = summary(make_report(result))
    assert text.count("[red]x") == 3  # table, heading and command
    assert r"z[/i] :smile: \x1b[2J" in text
    assert "use z[i]" in text


def test_a_terminal_without_greek_gets_escapes(make_result, make_report):
    assert r"\u03b8" in summary(make_report(make_result("θ/identity", "fail")), encoding="ascii")


def test_a_run_that_checked_nothing_is_not_a_pass(make_report):
    assert "Verdict: INCONCLUSIVE" in summary(make_report())


def test_a_report_prints_briefly(mixed):
    assert repr(mixed).startswith("<Report fail; 10 cases: 2 fail, 1 inconclusive, 1 unfinished,")
    assert len(str(mixed).splitlines()) == 3  # the verdict, and a line for each cause
    assert "Lower the noise." in str(mixed)


def test_a_pass_states_its_scope_briefly_everywhere(make_result, make_report):
    def passed(case_id, scope):
        return make_result(case_id, message=f"It holds. Scope: {scope}.", evidence={"scope": scope})

    results = [
        passed(f"{subject}/{check}/{sd}", f"θ near 0; 9 rows; sd {sd}; d = {dim}")
        for subject, dim in (("a", 2), ("b", 3))
        for check in ("holomorphy", "growth")
        for sd in (1, 2)
    ]
    results += [passed("c/contract", "any θ"), passed("c/identity", "θ = 1; d = 1"), passed("c/rates", "θ = 2; d = 1")]
    report = make_report(*results)
    lines = [
        "a (d = 2), b (d = 3), for holomorphy and growth: θ near 0; 9 rows; 2 kinds of noise.",
        "c, for identity: θ = 1; d = 1.",
    ]
    assert str(report).splitlines()[1:] == [f"Scope of {line}" for line in lines]
    header, _, cards = render([report]).partition("</header>")
    for line in lines:
        assert line in " ".join(summary(report).split())
        assert line in header
    assert cards.count("θ = 2; d = 1") == 1
    assert "Scope" not in str(make_report(*results, make_result("d/identity", "fail")))


def test_the_terminal_and_the_page_show_the_same_shifts_of_many(make_result, make_report):
    """All of them matter, and the largest come last."""
    shifts = tuple(Shift(f"beta{j}", 1.0, 1 + j / 100, 1 + j / 10, matters=True) for j in range(1, 21))
    report = make_report(make_result("wide/identity", "fail", shifts=shifts))
    largest = [f"beta{j}" for j in range(13, 21)]
    assert re.findall(r"beta\d+", summary(report)) == largest
    assert re.findall(r"beta\d+", render([report])) == 2 * largest  # in the table, and in its chart
    assert "12 more" in summary(report)
