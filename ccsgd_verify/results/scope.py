"""What a passing run covers, in a few lines.

Each case states its scope in clauses, separated by semicolons, that end with the sizes. To print them all would
bury the verdict. So a subject shows the scope of its first claim, and names the checks that have that same scope.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .._util.text import counted, listed
from .result import Result

SEPARATOR = "; "
MOST_LINES = 10  # more would push the verdict off the screen


@dataclass(frozen=True)
class _Scope:
    subject: str
    clauses: tuple[str, ...]
    checks: tuple[str, ...]


def scope_lines(results: Iterable[Result]) -> list[str]:
    """A line for each subject. Subjects that differ only in their sizes share one."""
    by_subject: dict[str, dict[str, list[str]]] = {}
    for result in results:
        if result.upholds_a_claim and result.scope:
            by_subject.setdefault(result.subject, {}).setdefault(result.check, []).append(result.scope)

    groups: dict[object, list[_Scope]] = {}
    for subject, by_check in by_subject.items():
        merged = {check: _across_variants(scopes) for check, scopes in by_check.items()}
        first = next(iter(merged.values()))
        scope = _Scope(subject, first, tuple(check for check in merged if merged[check] == first))
        groups.setdefault((scope.clauses[:-1] or scope.clauses, scope.checks), []).append(scope)

    shown, left_out = list(groups.values())[:MOST_LINES], sum(map(len, list(groups.values())[MOST_LINES:]))
    lines = [_line(group) for group in shown]
    return [*lines, f"{counted(left_out, 'more subject')}: see each case."] if left_out else lines


def _across_variants(scopes: Sequence[str]) -> tuple[str, ...]:
    """The clauses that a check's variants share. Those that differ, as the noise does, give way to a count."""
    variants = [scope.split(SEPARATOR) for scope in scopes]
    count = f"{len(variants)} kinds of noise"
    clauses = [clause if all(clause in other for other in variants) else count for clause in variants[0]]
    return tuple(dict.fromkeys(clauses))


def _line(group: Sequence[_Scope]) -> str:
    first = group[0]
    if all(scope.clauses == first.clauses for scope in group):
        subjects, clauses = [scope.subject for scope in group], first.clauses
    else:
        subjects, clauses = [f"{scope.subject} ({scope.clauses[-1]})" for scope in group], first.clauses[:-1]
    return f"{', '.join(subjects)}, for {listed(first.checks)}: {SEPARATOR.join(clauses)}."
