"""What a passing run covers, in a few lines.

Each case states its scope in clauses, separated by semicolons, that end with the sizes. To print them all would
bury the verdict. So a subject shows the scope of its first claim, and names the checks that have that same scope.
"""

from collections.abc import Iterable, Sequence

from .._util.text import counted, listed
from .grouping import by_check, by_subject
from .result import Result

SEPARATOR = "; "
MOST_LINES = 8  # of any list in a summary: more would push the verdict off the screen


def scope_lines(results: Iterable[Result]) -> list[str]:
    """A line for each subject. Subjects that differ only in their sizes share one."""
    stated = (result for result in results if result.upholds_a_claim and result.scope)
    sizes_by_scope: dict[tuple[str, ...], dict[str, str]] = {}
    for subject, own in by_subject(stated).items():
        clauses = {check: _shared_clauses(its) for check, its in by_check(own).items()}
        first = clauses[own[0].check]
        checks = listed([check for check in clauses if clauses[check] == first])
        *common, sizes = first if first[1:] else [*first, ""]
        sizes_by_scope.setdefault((checks, *common), {})[subject] = sizes
    lines = [_line(sizes, *scope) for scope, sizes in sizes_by_scope.items()]
    left_out = sum(map(len, list(sizes_by_scope.values())[MOST_LINES:]))
    return [*lines[:MOST_LINES], f"{counted(left_out, 'more subject')}: see each case."] if left_out else lines


def _shared_clauses(variants: Sequence[Result]) -> list[str]:
    """The clauses that a check's variants share. Those that differ, as the noise does, give way to a count."""
    scopes = [result.scope.split(SEPARATOR) for result in variants]
    count = f"{len(scopes)} kinds of noise"
    return list(dict.fromkeys(clause if all(clause in other for other in scopes) else count for clause in scopes[0]))


def _line(sizes: dict[str, str], checks: str, *clauses: str) -> str:
    """``sizes`` has each subject's last clause."""
    if len(distinct := set(sizes.values())) == 1:
        return f"{', '.join(sizes)}, for {checks}: {SEPARATOR.join([*clauses, *filter(None, distinct)])}."
    subjects = (f"{subject} ({own})" for subject, own in sizes.items())
    return f"{', '.join(subjects)}, for {checks}: {SEPARATOR.join(clauses)}."
