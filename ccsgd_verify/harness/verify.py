"""The Python door to the harness."""

from collections.abc import Iterable

from .._util.validation import whole_number
from ..problems.subject import Subject
from ..results import Report
from .plan import Case, plan
from .runner import gather, in_processes


def verify(
    subjects: Subject | Iterable[Subject],
    *,
    checks: str | Iterable[str] | None = None,
    seed: int = 0,
    effort: str = "standard",
    alpha: float = 1e-3,
    n_jobs: int = 1,
) -> Report:
    """Check one subject or several, and report what holds.

    ``checks`` selects checks by name or cases by id, and changes no result. ``effort`` is "quick",
    "standard" or "thorough". ``alpha`` bounds the chance that correct code fails anywhere in the call.
    ``n_jobs`` is a number of processes, or −1 for one per core. Ctrl-C returns a partial report.

    >>> from ccsgd_verify import Problem
    >>> verify(Problem(lambda theta, z: theta * abs(z), dim=1), checks=["holomorphy"]).verdict
    <Verdict.FAIL: 'fail'>
    """
    if whole_number("n_jobs", n_jobs, least=-1) == 0:
        raise ValueError("n_jobs must be a number of processes, or -1 for one per core, got 0.")
    planned = plan(subjects, seed=seed, effort=effort, alpha=alpha)
    planned = planned if checks is None else planned.select(checks)

    def replay(case: Case) -> str:
        return f"cv.verify(subjects, checks=[{case.id!r}], seed={seed}, effort={effort!r}, alpha={alpha})"

    return gather(planned, in_processes(planned.cases, n_jobs), replay)
