"""The public ``verify`` function."""

from collections.abc import Iterable

from .._util.validation import positive_number, true_or_false
from ..checks.own import OwnCheck
from ..results import Report
from ..subjects.subject import Subject
from .jobs import process_count
from .plan import Checks, plan
from .runner import Progress, in_processes


def verify(
    subjects: Subject | Iterable[Subject],
    *,
    checks: Checks = None,
    seed: int = 0,
    effort: str = "standard",
    alpha: float = 1e-3,
    n_jobs: int = 1,
    timeout: float | None = None,
    progress: bool = True,
) -> Report:
    """Check one subject or several, and report what holds.

    Parameters
    ----------
    subjects : Problem, Implementation, BlackBox, Training or an iterable of them
        What to verify.
    checks : str, check or an iterable of them, optional
        Names of checks, ids of cases, and functions under ``@check``. By default, or under the name "default", all that
        the effort includes. A selection changes no result.
    seed : int
        The root of every random stream.
    effort : {"quick", "standard", "thorough"}
        How small an error a pass must exclude.
    alpha : float
        Bounds the chance that correct code fails anywhere in the call.
    n_jobs : int
        The number of processes, or −1 for one per core. It changes no result.
    timeout : float, optional
        The seconds that one case may take. A case that takes longer is stopped, and is inconclusive.
    progress : bool
        Whether a run that lasts over five seconds says now and then, on standard error, how many cases are done.

    Returns
    -------
    Report
        A result for each case, and their verdict together.

    Raises
    ------
    ValueError
        If worker processes are needed, and cannot be given the same code in the same state.
    KeyboardInterrupt
        On Ctrl-C. Its attribute ``report`` holds the cases that had finished.

    Examples
    --------
    >>> from ccsgd_verify import Problem
    >>> verify(Problem(lambda theta, z: theta * abs(z), dim=1), checks=["holomorphy"]).verdict
    <Verdict.FAIL: 'fail'>
    """
    processes = process_count(n_jobs)
    seconds = None if timeout is None else positive_number("timeout", timeout)
    progress = true_or_false("progress", progress)
    planned = plan(subjects, seed=seed, effort=effort, alpha=alpha, checks=checks)
    own = {case.id: case.check.name for case in planned.cases if isinstance(case.check, OwnCheck)}

    def replay(ids: list[str]) -> str:
        limit = "" if seconds is None else f", timeout={seconds:g}"
        options = f"seed={seed}, effort={effort!r}, alpha={alpha}{limit}"
        cases = ", ".join(dict.fromkeys(own.get(case_id, repr(case_id)) for case_id in ids))
        return f"cv.verify(subjects, checks=[{cases}], {options})"

    finished = Progress(planned, replay)
    try:
        finished.record(in_processes(planned.cases, processes, timeout=seconds), aloud=progress)
    except KeyboardInterrupt as interrupt:
        # Returning would let a loop over calls run on, and take a cut-off run for a whole one.
        interrupt.report = finished.report()  # type: ignore[attr-defined]
        interrupt.add_note("This exception's attribute `report` holds the finished cases: see sys.last_value.report.")
        raise
    return finished.report()
