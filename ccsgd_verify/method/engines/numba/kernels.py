"""The compiled steps. They share one file, because numba's cache notices changes to that file alone."""

import math
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum, auto
from functools import cache
from typing import Any, TypeVar

import numba
import numpy as np

from ...._util.arrays import Array

F = TypeVar("F", bound=Callable[..., Any])

# A replicate's state has a row for θ, the sum of the iterates, the sums of this step's scores and of the last one's,
# and the ball's centre. Then come two for each checkpoint, which keep the first two as they were there.
STATE_ROWS = 5
THETA, TOTAL, GRADIENT, LAST_GRADIENT, CENTRE = range(STATE_ROWS)
SUMS_IN_ANY_ORDER = {"reassoc", "contract", "nsz"}  # which lets loops be vectorised, and keeps NaN and infinity


class Link(IntEnum):
    """The built-in scores that the compiled loop knows, by their names."""

    least_squares = auto()
    poisson = auto()
    logistic = auto()


def compiled(**options: object) -> Callable[[F], F]:
    """Free of the interpreter's lock, and dividing by zero as NumPy does."""
    return numba.njit(nogil=True, error_model="numpy", **options)


def inner(**options: object) -> Callable[[F], F]:
    """For a function that only compiled code calls, and that compiles faster without a wrapper for Python."""
    return compiled(no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)


def cached_on_disk(function: F, signature: object, **options: object) -> F:
    """``function`` from numba's cache, or compiled afresh: a cache that cannot be used only costs time."""
    with suppress(Exception):  # no folder can be written, or the disk is full
        kernel: Any = compiled(cache=True, **options)(function)
        try:
            kernel.compile(signature)
        except Exception:  # a damaged file, which unpickling may answer with any exception
            kernel.recompile()  # empties the cache
            kernel.compile(signature)
        return kernel
    return compiled(**options)(function)


@compiled(inline="always")
def advance(add: Any, context: Any, state: Array, w: Array, y: Array, v: Array, plan: Any) -> int:
    """Takes the steps on a block of rows, which have the draws v (n, m, d).

    ``add`` sums the score over some rows into the state, and is handed ``context``. ``plan`` holds the step sizes,
    the rows in a step, the radius, the stride, and the steps since the checkpoint before the state's first.
    Returns the step that diverged, counted from 1, or 0.
    """
    step_sizes, batch_size, radius, stride, since = plan
    for t in range(len(step_sizes)):
        first, last = t * batch_size, min((t + 1) * batch_size, len(w))
        add(context, state, w, y, v, first, last)
        if not _step(state, step_sizes[t] / ((last - first) * v.shape[1]), radius):
            return t + 1
        if not (since + t + 1) & (stride - 1):  # a remainder, without the cost of a division
            row = STATE_ROWS + 2 * ((since + t) // stride)
            for j in range(state.shape[1]):
                state[row, j], state[row + 1, j] = state[THETA, j], state[TOTAL, j]
    return 0


@inner(_nrt=False, fastmath=SUMS_IN_ANY_ORDER)
def _step(state: Array, eta: float, radius: float) -> bool:
    """Moves θ along the summed gradient, and tells whether it is still finite."""
    squared = 0.0
    for j in range(state.shape[1]):
        state[THETA, j] = theta = state[THETA, j] - eta * state[GRADIENT, j]
        state[LAST_GRADIENT, j], state[GRADIENT, j] = state[GRADIENT, j], 0
        squared += (theta - state[CENTRE, j]) * (theta - state[CENTRE, j])
    if squared > radius * radius:
        share = radius / math.sqrt(squared)
        for j in range(state.shape[1]):
            state[THETA, j] = state[CENTRE, j] + (state[THETA, j] - state[CENTRE, j]) * share
    for j in range(state.shape[1]):
        state[TOTAL, j] += state[THETA, j]
    return math.isfinite(squared)


@compiled(inline="always")
def _add_single_index(link: int, state: Array, w: Array, y: Array, v: Array, first: int, last: int) -> None:
    for i in range(first, last):
        for k in range(v.shape[1]):
            real = imaginary = 0.0  # of θ'(w + iv)
            for j in range(w.shape[1]):
                real += state[THETA, j] * w[i, j]
                imaginary += state[THETA, j] * v[i, k, j]
            residual = _mean(link, complex(real, imaginary)) - y[i]
            for j in range(w.shape[1]):
                state[GRADIENT, j] += residual.real * w[i, j] - residual.imag * v[i, k, j]


@compiled(inline="always")
def _mean(link: int, index: complex) -> complex:
    if link == Link.least_squares:
        return index
    if link == Link.poisson:
        return complex(np.exp(index))
    small = np.exp(-index if index.real > 0 else index)
    return complex((1 if index.real > 0 else small) / (1 + small))


@cache
def single_index_kernel() -> Callable[..., int]:
    """``advance`` for the built-in scores. Its first argument is the value of a ``Link``."""
    signature = "(i8, f8[:, ::1], f8[:, ::1], f8[::1], f8[:, :, ::1], Tuple((f8[::1], i8, f8, i8, i8)))"
    # It allocates nothing, and counting references to its arrays would take longer than its arithmetic.
    return cached_on_disk(_advance_single_index, signature, _nrt=False, fastmath=SUMS_IN_ANY_ORDER)


def _advance_single_index(link: int, state: Array, w: Array, y: Array, v: Array, plan: Any) -> int:
    return advance(_add_single_index, link, state, w, y, v, plan)


@cache
def normals_kernel() -> Callable[..., None]:
    """Fills a vector with the numbers of ``rng.standard_normal``, in a third of the time."""
    return cached_on_disk(_fill_with_normals, (numba.typeof(np.random.default_rng()), numba.f8[::1]))


def _fill_with_normals(rng: np.random.Generator, normals: Array) -> None:
    for i in range(len(normals)):
        normals[i] = rng.standard_normal()
