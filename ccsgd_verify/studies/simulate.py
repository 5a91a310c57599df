"""The public ``simulate`` function: a Monte Carlo study of several estimators on the same data sets."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from .._util.arrays import Array
from .._util.progress import with_progress_lines
from .._util.quiet import working
from .._util.streams import named_stream
from .._util.text import describe_error
from .._util.validation import as_list, one_of, true_or_false, whole_number
from ..harness.jobs import process_count, share_out
from ..harness.plan import distinct_labels
from ..method.noise.base import Noise
from ..pilot.pilot import Pilot, first_pilot
from ..subjects.problem import Problem
from .compare import require_sample
from .estimators import BY_NAME, Estimator, Replicate, SampleMethod, WrongAnswerError, own
from .noisy_copies import ErrorSampler, real_errors
from .study import CELL, FIGURES, Study
from .truth import true_value

RUNS_PER_TASK = 10  # enough work to be worth sending, and little enough for the workers to finish together
COLUMNS = [*CELL, "run", "parameter", *FIGURES, "reason"]

Task = tuple[int, str, range]  # a size, the label of a noise, and some runs
Line = tuple[Any, ...]  # a value for each of the COLUMNS


def simulate(
    problem: Problem,
    n: int | Iterable[int],
    *,
    methods: str | Estimator | Iterable[str | Estimator] | Mapping[str, str | Estimator] = tuple(BY_NAME),
    noise: Noise | Iterable[Noise] | Mapping[str, Noise] | None = None,
    error: ErrorSampler | None = None,
    runs: int = 500,
    seed: int = 0,
    n_jobs: int = 1,
    scheduler: str | None = None,
    progress: bool = True,
) -> Study:
    """The bias, standard errors, RMSE and coverage of some estimators, each with its Monte Carlo error.

    A data set depends on the seed, its size and the number of its run alone. So all methods see the same ones, all
    noises are added to the same clean rows, and no figure depends on the rest of the study or on the number of jobs.

    Parameters
    ----------
    problem
        It must have a ``sample`` or a data set, which is resampled.
    n
        The numbers of rows in a data set.
    methods
        Any of "clean", "naive", "regression calibration", "SIMEX", "fit" and "CCSGD", and functions
        ``estimator(w, y, noise, rng)`` that return estimates, or a tuple (estimates, standard errors). A run in which
        one raises, or gives an estimate that is not finite, is counted as refused. A mapping gives them labels.
    noise
        The laws of the error; by default the problem's. A mapping gives them labels.
    error
        ``error(rng, n)`` draws the real error (n, d), while every method believes in ``noise``.
    runs
        The number of data sets of each size. Four times as many halve the Monte Carlo errors.
    seed
        The seed of all draws.
    n_jobs
        The number of processes, or −1 for one per core.
    scheduler
        The address of a Dask scheduler, to run on in place of this machine.
    progress
        Whether a study that lasts over five seconds says now and then, on standard error, how far it has got.

    Returns
    -------
    Study
        Its ``table`` has a line for each method, n, noise and parameter, and ``to_html`` writes a page.

    Raises
    ------
    KeyboardInterrupt
        On Ctrl-C. Its attribute ``study`` holds each pair of a size and a noise whose runs had all finished.

    Examples
    --------
    >>> from ccsgd_verify import GaussianNoise
    >>> sample = lambda rng, n: rng.standard_normal((n, 1))
    >>> variance = Problem(lambda theta, z: theta - z**2, dim=1, sample=sample, noise=GaussianNoise(sd=[1]))
    >>> simulate(variance, 500, methods=["naive", "fit"], runs=10).table["bias"].round().abs().tolist()
    [1.0, 0.0]
    """
    require_sample(problem)
    if problem.model is not None or getattr(problem.sample, "formula", None):
        raise ValueError("simulate takes neither a formula nor a network; give the problem a score of a matrix.")
    sizes = dict.fromkeys(_labelled("n", n, partial(whole_number, "n", least=problem.n_params + 1)).values())
    laws = _labelled("noise", problem.noise if noise is None else noise, partial(_laid_out, problem))
    estimators = _labelled("methods", methods, _method)
    runs, seed = whole_number("runs", runs, least=2), whole_number("seed", seed, least=0)
    processes, progress = process_count(n_jobs), true_or_false("progress", progress)
    with working():
        pilot = first_pilot(problem, named_stream(seed, "study"))
        theta, theta_error, source = true_value(pilot)
    truth = pd.DataFrame({"value": theta, "mcse": theta_error}, problem.parameter_names)
    believed = "" if error is None else " The real error is not the noise that the methods are told of."
    title = f"{problem.name}: {runs:,} runs from seed {seed}. The truth is {source}.{believed}"

    blocks = [range(runs)[k : k + RUNS_PER_TASK] for k in range(0, runs, RUNS_PER_TASK)]
    tasks = list(product(sizes, laws, blocks))
    lines: dict[Task, list[Line]] = {}

    def study(title: str) -> Study:
        unfinished = {task[:2] for task in tasks if task not in lines}
        kept = [line for task in tasks if task[:2] not in unfinished for line in lines[task]]
        return Study(title, truth, pd.DataFrame(kept, columns=COLUMNS))

    work = partial(_lines, pilot, estimators, laws, error, seed)
    try:
        with closing(share_out(work, tasks, problem.name, processes, scheduler)) as answers:
            lines.update(with_progress_lines(answers, "Simulating blocks of runs", len(tasks)) if progress else answers)
    except KeyboardInterrupt as interrupt:
        # Returning would let a script take a cut-off study for a whole one.
        interrupt.study = study(f"{title} It was interrupted.")  # type: ignore[attr-defined]
        interrupt.add_note("This exception's attribute `study` holds the finished cells: see sys.last_value.study.")
        raise
    return study(title)


@working()
def _lines(
    pilot: Pilot,
    methods: dict[str, SampleMethod],
    laws: dict[str, Noise],
    error: ErrorSampler | None,
    seed: int,
    task: Task,
) -> list[Line]:
    n, law, runs = task
    lines = []
    for run in runs:
        stream = partial(named_stream, seed, n, run)
        rows = pilot.draw(stream("rows"), n)
        noise = laws[law].rows(rows.position)
        data = Replicate(pilot, rows.z, rows.z + real_errors(noise, error, stream("error"), n), rows.y, noise)
        for label, method in methods.items():
            figures, reason = _outcome(label, method, data, stream("method"))
            by_parameter = zip(pilot.problem.parameter_names, *figures.tolist(), strict=True)
            lines += [(label, n, law, run, *entries, reason) for entries in by_parameter]
    return lines


def _outcome(label: str, method: SampleMethod, data: Replicate, rng: np.random.Generator) -> tuple[Array, str]:
    """The method's figures (4, p), and the reason if there are none."""
    try:
        figures = method(data, rng)
    except WrongAnswerError as error:
        raise ValueError(f"The estimator {label} {error}.") from None
    except Exception as error:
        reason = describe_error(error)
    else:
        if np.isfinite(figures[0]).all():
            figures[1:, ~np.isfinite(figures[2:]).all(axis=0)] = np.nan
            return figures, ""
        reason = "It diverged: an estimate is not finite."
    return np.full((4, data.pilot.problem.n_params), np.nan), reason


def _labelled(name: str, given: Any, checked: Callable[[Any], Any]) -> dict[str, Any]:
    """One item, several or a mapping of them, by labels that differ."""
    if not isinstance(given, Mapping):
        items = as_list(given)
        names = (getattr(item, "__name__", "estimator") if callable(item) else str(item) for item in items)
        given = dict(zip(distinct_labels(names), items, strict=True))
    if not given:
        raise ValueError(f"{name} is empty; give at least one.")
    return {str(label): checked(item) for label, item in given.items()}


def _laid_out(problem: Problem, noise: Noise | None) -> Noise | None:
    """Over the problem's columns, which it may name."""
    if noise is None:
        raise ValueError("problem has no noise; give noise= to it or to simulate.")
    laid_out = Problem(problem.score, dim=problem.dim, sample=problem.sample, noise=noise).noise
    noise.require_conjugate()
    return laid_out


def _method(method: str | Estimator) -> SampleMethod:
    if not callable(method):
        return BY_NAME[one_of("methods", method, BY_NAME)]
    try:
        inspect.signature(method).bind("w", "y", "noise", "rng")
    except TypeError:
        raise TypeError(f"An estimator must be a function of (w, y, noise, rng), got {method!r:.60}.") from None
    return partial(own, method)
