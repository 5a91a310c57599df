"""Chooses an engine. numba is imported only once it is wanted."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec

from ..._util.validation import one_of
from ..adapter import Form
from ..scores import SingleIndexScore
from .numpy import run_numpy
from .task import Marks, Task, TrialRows
from .textbook import run_textbook

Engine = Callable[[Task], Marks]

ENGINES = ("auto", "textbook", "numpy", "numba")

# Costs are counted in calls of a short score by the NumPy engine, which take some 5 µs with their step.
LOADING, COMPILING = 60_000, 500_000  # importing numba with the built-in kernel from its cache; compiling a score
VALUES_PER_CALL = 500  # coordinates of draws on which the built-in kernel saves the time of a call
POINTS_PER_CALL = 30  # a user's compiled score takes that time for so many, since it allocates small arrays for each


def engine_name(engine: object) -> str:
    """The ``engine`` argument, checked."""
    name = one_of("engine", engine, ENGINES)
    if name == "numba" and find_spec("numba") is None:
        raise ImportError('engine="numba" needs numba: run pip install ".[fast]" in the checkout.')
    return name


def engine_for(name: str, first: Task, rows: int | None, trial_rows: TrialRows) -> Engine:
    """The engine for a run of ``rows`` rows, if that is known, which starts with the piece ``first``."""
    if name == "numba":
        return _numba(first, trial_rows)
    if name != "auto":
        return run_textbook if name == "textbook" else run_numpy

    @cache
    def fastest() -> Engine:
        with suppress(Exception):  # numba is absent or broken, or cannot compile this score
            return _numba(first, trial_rows)
        return run_numpy

    def run_auto(task: Task) -> Marks:
        # An iterator is expected to go on for as long again as it has so far.
        steps = task.done + len(task.step_sizes) if rows is None else rows / task.batch_size
        return (fastest() if _numba_pays(task, steps) else run_numpy)(task)

    return run_auto


def _numba(task: Task, trial_rows: TrialRows) -> Engine:
    from .numba.engine import compile_engine

    return compile_engine(task, trial_rows)


def _numba_pays(task: Task, steps: float) -> bool:
    """Goes by size alone, and never by what is cached, so that a seed always gives the same digits."""
    points = len(task.w) * task.batch_size * task.m
    if isinstance(task.score.function, SingleIndexScore):
        return steps * (1 + points * task.noise.dim / VALUES_PER_CALL) > LOADING
    calls = {Form.ROW: points, Form.BATCH: len(task.w), Form.BROADCAST: 1}[task.score.form]
    return steps * (calls - points / POINTS_PER_CALL) > COMPILING
