"""The summary that a run prints: a table, what to do about each failure, and the verdict."""

import re
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from .._util.groups import grouped
from .._util.text import counted
from ..results import Explanation, Report, Result, Shift
from ..results.account import explanations_of
from ..results.grouping import by_check
from ..results.report import counts_line, overall, reason
from ..results.scope import scope_lines
from ..results.status import Status, most_urgent
from .cases import CaseRow, grid_of, line_up
from .shift_table import HEADINGS, IMPORTANCE, largest_shifts

STYLES = {
    Status.FAIL: "bold red",
    Status.INCONCLUSIVE: "bold yellow",
    Status.UNFINISHED: "yellow",
    Status.PASSED_AFTER_ALL: "bold cyan",
    Status.EXPECTED_FAILURE: "cyan",
    Status.PASS: "green",
    Status.SKIPPED: "dim",
}
UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")  # control characters and lone surrogates
COLUMN_WIDTH = len("expected failure ")


def summary(report: Report, console: Console) -> str:
    """The table of outcomes, each cause of failure once, and the verdict last, fit for the console and its encoding."""
    verdict = overall([report])
    with console.capture() as printed:
        _print_grid(line_up([report]), console)
        for explanation in explanations_of(report.results):
            console.print()
            _print_explanation(explanation, console)
        console.print()
        if verdict is Status.PASS:
            for line in scope_lines(report.results):
                console.print(_text(f"Scope of {line}"))
        for result in report.outcomes:
            if result.verdict == "pass":  # any other has been told above
                console.print(_text(f"{result.subject}: {result.finding}"))
        if report.partial:
            left_out = counted(len(report.unfinished), "case")
            console.print(_text(f"Partial run: {left_out} did not finish.", STYLES[Status.UNFINISHED]))
        console.print(_text(counts_line(report)))
        why = reason(report.statuses, [report])
        console.print(_text(f"Verdict: {verdict.word.upper()}.", f"bold {STYLES[verdict]}"), _text(why))
    return printed.get().encode(console.encoding, "backslashreplace").decode(console.encoding)


def printable(words: str) -> str:
    """Users' words, with escapes for what would drive a terminal or cannot be encoded."""
    return UNPRINTABLE.sub(lambda match: repr(match[0])[1:-1], words)


def _text(words: str, style: str = "") -> Text:
    """Users' words as they are, and never as markup."""
    return Text(printable(words), style)


def _table(headers: Iterable[str]) -> Table:
    columns = [Column(_text(header), overflow="fold") for header in headers]
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)


def _print_grid(cases: Sequence[CaseRow], console: Console) -> None:
    """A row for each check and a column for each subject, in as many tables as the width needs.

    Subjects whose outcomes are all alike share a column, so that a run of hundreds stays short.
    """
    checks, grid = by_check(cases), grid_of(cases)
    alike = grouped(grid, lambda subject: tuple(_outcome(grid[subject].get(check)) for check in checks))
    columns = list(alike.items())
    step = max(1, console.width // COLUMN_WIDTH - 1)
    for start in range(0, len(columns), step):
        outcomes, subjects = zip(*columns[start : start + step], strict=True)
        table = _table(["check", *map(", ".join, subjects)])
        for check, *cells in zip(checks, *outcomes, strict=True):
            table.add_row(_text(check), *(Text(*cell) for cell in cells))
        console.print(table)


def _outcome(variants: Sequence[CaseRow] | None) -> tuple[str, ...]:
    """The words and the style of a cell."""
    if not variants:
        return ()
    status = most_urgent(case.status for case in variants)
    share = f" {sum(case.status is status for case in variants)}/{len(variants)}" if len(variants) > 1 else ""
    return status.word + share, STYLES[status]


def _print_explanation(explanation: Explanation, console: Console) -> None:
    def say(words: str) -> None:
        console.print(Padding.indent(_text(words), 2))

    first = explanation.results[0]
    label = Text(explanation.status.word.upper(), STYLES[explanation.status])
    console.print(label, _text(_cases_in_brief(explanation.results), "bold"), soft_wrap=True)
    if first.expected_failure is not None:
        for why in dict.fromkeys(result.expected_failure for result in explanation.results):
            say(f"Expected to fail: {why}")
        return
    for words in filter(None, (explanation.headline, first.traceback, explanation.note)):
        say(words)
    if len(explanation.shifts) > 1:
        console.print(Padding.indent(_shift_table(explanation.shifts), 2))
    if explanation.advice:
        say(f"What to do: {explanation.advice}")
    if first.replay:
        say("Replay:")
        console.print(_text(first.replay), soft_wrap=True)


def _cases_in_brief(results: Sequence[Result]) -> str:
    """The first case by its id, and the others by what sets theirs apart."""
    first, *others = results
    named = []
    for check, own in by_check(others).items():
        variants = ", ".join(variant for result in own for variant in result.case_id.split("/", 2)[2:])
        named.append(f"{check} ({variants})" if variants else check)
    return f"{first.case_id}, also {', '.join(named)}" if named else first.case_id


def _shift_table(shifts: Sequence[Shift]) -> Table:
    table = _table([*HEADINGS, "CCSGD's shift"])
    shown = largest_shifts(shifts)
    for shift in shown:
        estimates = map(shift.figure, (shift.clean, shift.corrected, shift.uncorrected))
        table.add_row(_text(shift.name), *estimates, IMPORTANCE[shift.matters])
    if left_out := len(shifts) - len(shown):
        table.add_row(f"{left_out:,} more")
    return table
