"""Chooses an engine. numba is imported only once it is wanted."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec

from ..._util.validation import one_of
from ..adapter import Form
from ..scores import SingleIndexScore
from .numpy.engine import run_numpy
from .task import Run, Task
from .textbook import run_textbook

Engine = Callable[[Task], Run]

ENGINES = ("auto", "textbook", "numpy", "numba")

# Rough costs in seconds, of which only the ratios matter.
NUMPY_STEP = 1.5e-6
NUMPY_CALL = 3.5e-6  # one call of a short score
BUILT_IN_CALL = 6e-6
NUMPY_VALUE = 1.5e-8  # one coordinate of one draw, beyond what the built-in kernel spends on it
COMPILED_CALL = 1.5e-7  # numba allocates a user's small arrays one at a time
LOADING = 0.45  # importing numba, and the built-in kernel from its cache
COMPILING = 2.5


def engine_name(engine: object) -> str:
    """The ``engine`` argument, checked."""
    name = one_of("engine", engine, ENGINES)
    if name == "numba" and find_spec("numba") is None:
        raise ImportError('engine="numba" needs numba: run pip install ".[fast]" in the checkout.')
    return name


def engine_for(name: str, first: Task, rows: int | None) -> Engine:
    """The engine for a run of ``rows`` rows, if that is known, which starts with the piece ``first``."""
    if name == "numba":
        return _numba(first)
    if name != "auto":
        return run_textbook if name == "textbook" else run_numpy

    @cache
    def fastest() -> Engine:
        with suppress(Exception):  # numba is absent or broken, or cannot compile this score
            return _numba(first)
        return run_numpy

    def run_auto(task: Task) -> Run:
        # An iterator is expected to go on for as long again as it has so far.
        steps = task.done + len(task.step_sizes) if rows is None else rows / task.batch_size
        return (fastest() if _numba_pays(task, steps) else run_numpy)(task)

    return run_auto


def _numba(task: Task) -> Engine:
    from .numba.engine import compile_engine

    return compile_engine(task)


def _numba_pays(task: Task, steps: float) -> bool:
    """Goes by size alone, and never by what is cached, so that a seed always gives the same digits."""
    points = len(task.w) * task.batch_size * task.m
    if isinstance(task.score.function, SingleIndexScore):
        return steps * (NUMPY_STEP + BUILT_IN_CALL + points * task.noise.dim * NUMPY_VALUE) > LOADING
    calls = {Form.ROW: points, Form.BATCH: len(task.w), Form.BROADCAST: 1}[task.score.form]
    return steps * (NUMPY_STEP + calls * NUMPY_CALL - points * COMPILED_CALL) > COMPILING
