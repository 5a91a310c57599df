"""The summary that a run prints: a table, what to do about each failure, and the verdict."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from .._util.text import counted
from ..results.account import Explanation, accounts_of
from ..results.report import counts_line, overall, reason
from ..results.scope import scope_lines
from ..results.status import Status, most_urgent
from .cases import CaseRow, Grid, checks_of, grid_of, line_up
from .shift_table import HEADINGS, IMPORTANCE, estimate_text, largest_shifts

if TYPE_CHECKING:
    from ..results import Report, Result, Shift

STYLES = {
    Status.FAIL: "bold red",
    Status.INCONCLUSIVE: "bold yellow",
    Status.UNFINISHED: "yellow",
    Status.PASSED_AFTER_ALL: "bold cyan",
    Status.EXPECTED_FAILURE: "cyan",
    Status.PASS: "green",
    Status.SKIPPED: "dim",
}
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # they would drive the terminal
NAME_WIDTH = 20  # columns that the narrow table keeps for subjects' names
CODE_WIDTH = 4  # a status's code and its padding


def print_summary(report: Report, console: Console) -> None:
    """Print the table of outcomes, each cause of failure once, and the verdict last."""
    cases = line_up([report])
    if cases:
        _print_grid(cases, console)
    for account in accounts_of(report.results):
        for explanation in account.explanations:
            console.print()
            _print_explanation(explanation, console)
    verdict = overall([report])
    console.print()
    if verdict is Status.PASS:
        for line in scope_lines(report.results):
            console.print(_text(f"Scope of {line}", console))
    if report.partial:
        left_out = counted(len(report.unfinished), "case")
        console.print(Text(f"Partial run: {left_out} did not finish.", STYLES[Status.UNFINISHED]))
    console.print(Text(counts_line(report)))
    why = reason((case.status for case in cases), [report])
    headline = (f"Verdict: {verdict.word.upper()}", f"bold {STYLES[verdict]}")
    console.print(Text.assemble(headline, _text(f". {why}", console)))


def printable(words: str, encoding: str = "utf-8") -> str:
    """Users' words, with escapes for control characters and for what the terminal cannot encode."""
    visible = CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], words)
    return visible.encode(encoding, "backslashreplace").decode(encoding)


def _text(words: str, console: Console, style: str = "") -> Text:
    """Users' words as they are, and never as markup."""
    return Text(printable(words, console.encoding), style)


def _table(*headers: Text) -> Table:
    columns = [Column(header, overflow="fold") for header in headers]
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)


def _print_grid(cases: Sequence[CaseRow], console: Console) -> None:
    """In words, with a column per subject, where that fits; else in codes, with a column per check."""
    grid, checks = grid_of(cases), checks_of(cases)
    table = _table(Text("check"), *(_text(subject, console) for subject in grid))
    for check in checks:
        table.add_row(_text(check, console), *(_in_words(row.get(check, [])) for row in grid.values()))
    # A table shrinks to the width that it is given, so its own width shows only with room to spare.
    unbounded = console.options.update_width(2 * console.width)
    if console.measure(table, options=unbounded).maximum <= console.width:
        console.print(table)
        return
    step = max(1, (console.width - NAME_WIDTH) // CODE_WIDTH)
    for start in range(0, len(checks), step):
        _print_in_codes(grid, dict(enumerate(checks[start : start + step], start + 1)), console)
    used = [status for status in Status if any(case.status is status for case in cases)]
    console.print(Text(", ".join(f"{status.code} = {status.word}" for status in used), "dim"))


def _in_words(cell: Sequence[CaseRow]) -> Text:
    if not cell:
        return Text()
    status = most_urgent(case.status for case in cell)
    share = f" {sum(case.status is status for case in cell)}/{len(cell)}" if len(cell) > 1 else ""
    return Text(status.word + share, STYLES[status])


def _in_code(cell: Sequence[CaseRow]) -> Text:
    if not cell:
        return Text()
    status = most_urgent(case.status for case in cell)
    return Text(status.code, STYLES[status])


def _print_in_codes(grid: Grid, checks: dict[int, str], console: Console) -> None:
    table = _table(Text("subject"), *(Text(str(number)) for number in checks))
    for column in table.columns[1:]:
        column.no_wrap = True
    for subject, row in grid.items():
        table.add_row(_text(subject, console), *(_in_code(row.get(check, [])) for check in checks.values()))
    console.print(table)
    console.print(_text(", ".join(f"{number}={check}" for number, check in checks.items()), console, "dim"))


def _print_explanation(explanation: Explanation, console: Console) -> None:
    first = explanation.results[0]
    label = Text(f"{explanation.status.word.upper()} ", STYLES[explanation.status])
    console.print(label + _text(_cases_in_brief(explanation.results), console, "bold"), soft_wrap=True)
    if first.expected_failure is not None:
        for why in dict.fromkeys(result.expected_failure for result in explanation.results):
            _say(f"Expected to fail: {why}", console)
        return
    for words in filter(None, (explanation.headline, first.traceback, explanation.note)):
        _say(words, console)
    if len(explanation.shifts) > 1:
        console.print(Padding(_shift_table(explanation.shifts, console), (0, 0, 0, 2), expand=False))
    if explanation.advice:
        _say(f"What to do: {explanation.advice}", console)
    if first.replay:
        _say("Replay:", console)
        console.print(_text(first.replay, console), soft_wrap=True)


def _say(words: str, console: Console) -> None:
    console.print(Padding(_text(words, console), (0, 0, 0, 2), expand=False))


def _cases_in_brief(results: Sequence[Result]) -> str:
    """The first case by its id, and the others by what sets theirs apart."""
    first, *others = (result.case_id for result in results)
    variants: dict[str, list[str]] = {}
    for case_id in others:
        check, _, variant = case_id.partition("/")[2].partition("/")
        variants.setdefault(check, []).append(variant)
    named = [f"{check} ({', '.join(its)})" if any(its) else check for check, its in variants.items()]
    return f"{first}, also {', '.join(named)}" if named else first


def _shift_table(shifts: Sequence[Shift], console: Console) -> Table:
    table = _table(*map(Text, (*HEADINGS, "CCSGD's shift")))
    shown = largest_shifts(shifts)
    for shift in shown:
        estimates = (estimate_text(shift, value) for value in (shift.clean, shift.corrected, shift.uncorrected))
        table.add_row(_text(shift.name, console), *map(Text, (*estimates, IMPORTANCE[shift.matters])))
    if left_out := len(shifts) - len(shown):
        table.add_row(Text(f"{left_out:,} more"))
    return table
