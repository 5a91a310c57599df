"""The compiled loops. They share one file, because numba's cache notices changes to that file alone."""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from .arguments import Array

F = TypeVar("F", bound=Callable[..., Any])

LEAST_SQUARES, POISSON, LOGISTIC = range(3)
THETA, TOTAL, GRADIENT, CENTRE = range(4)  # the rows of a replicate's state


def compiled(**options: object) -> Callable[[F], F]:
    """Free of the interpreter's lock, and dividing by zero as NumPy does."""
    return cast(Callable[[F], F], numba.njit(nogil=True, error_model="numpy", **options))


@compiled(cache=True)
def fill_normals(rng: np.random.Generator, out: Array) -> None:
    """The very numbers of ``rng.standard_normal``, several times as fast."""
    for i in range(len(out)):
        out[i] = rng.standard_normal()


@compiled(inline="always")
def advance(add: Any, link: int, state: Array, w: Array, y: Array, v: Array, plan: Any, seen: int) -> int:
    """Works through a block of draws v (n, m, d), which may begin or end in the middle of a step.

    ``seen`` draws of this piece came before. Returns the step that diverged, counted from 1, or 0.
    """
    step_sizes, draws_per_step, all_draws, radius = plan
    t, pending = divmod(seen, draws_per_step)
    due = min(draws_per_step, all_draws - t * draws_per_step)
    m, row = v.shape[1], 0
    while row < len(w):
        rows = 1 if due == m else min((due - pending) // m, len(w) - row)
        add(link, state, w, y, v, row, row + rows)
        row, pending = row + rows, pending + rows * m
        if pending == due:
            if not _descend(state, step_sizes[t] / due, radius):
                return int(t + 1)
            t, pending = t + 1, 0
            due = min(draws_per_step, all_draws - t * draws_per_step)
    return 0


@compiled(inline="always")
def _descend(state: Array, eta: float, radius: float) -> bool:
    squared = 0.0
    for j in range(state.shape[1]):
        state[THETA, j] -= eta * state[GRADIENT, j]
        state[GRADIENT, j] = 0
        squared += (state[THETA, j] - state[CENTRE, j]) ** 2
    if squared > radius * radius:
        shrink = radius / math.sqrt(squared)
        for j in range(state.shape[1]):
            state[THETA, j] = state[CENTRE, j] + (state[THETA, j] - state[CENTRE, j]) * shrink
    for j in range(state.shape[1]):
        state[TOTAL, j] += state[THETA, j]
    return math.isfinite(squared)


@compiled(inline="always")
def _add_single_index(link: int, state: Array, w: Array, y: Array, v: Array, first: int, last: int) -> None:
    """Re[(h − y)(w + iv)] = (Re h − y) w − (Im h) v."""
    for i in range(first, last):
        for k in range(v.shape[1]):
            real = imaginary = 0.0
            for j in range(w.shape[1]):
                real += state[THETA, j] * w[i, j]
                imaginary += state[THETA, j] * v[i, k, j]
            h = complex(real, imaginary)
            if link == POISSON:
                h = np.exp(h)
            elif link == LOGISTIC:
                h = _expit(h)
            residual = h.real - y[i, 0]
            for j in range(w.shape[1]):
                state[GRADIENT, j] += residual * w[i, j] - h.imag * v[i, k, j]


@compiled(inline="always")
def _expit(index: complex) -> complex:
    small = np.exp(-index if index.real > 0 else index)
    return complex((1 if index.real > 0 else small) / (1 + small))


@compiled(cache=True)
def advance_single_index(link: int, state: Array, w: Array, y: Array, v: Array, plan: Any, seen: int) -> int:
    return advance(_add_single_index, link, state, w, y, v, plan, seen)
