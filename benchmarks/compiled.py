"""A user's score on the numba engine against ``jax.lax.scan``. Without JAX there are no rows.

Least squares for one row, d = 10, a dense Ω, in double precision. The scan draws V up front inside ``jit``. A first
call is made in a new process.
"""

import multiprocessing
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from typing import Any

import numpy as np

import ccsgd_verify as cv
from ccsgd_verify._util.arrays import Array

from .data import regression
from .timing import Row, Work, best_seconds

ROWS, DIM, STEP_SIZE = 1_000_000, 10, 1e-3
FIRST_CALLS = 3


def ratios() -> list[Row]:
    if find_spec("jax") is None:
        print("compiled: skipped, because it needs JAX.", file=sys.stderr)
        return []
    data = regression(ROWS, DIM)[1:]
    ours, theirs = best_seconds(_ours(*data), _scan(*data), rounds=4)
    first_calls = [[_in_a_new_process(prepare) for prepare in (_ours, _scan)] for _ in range(FIRST_CALLS)]
    ours_first, theirs_first = np.min(first_calls, axis=0)
    work = 'ccsgd(engine="numba"), own score, 1e6 rows'
    return [
        (work, "a jitted jax.lax.scan, both warm (needs JAX)", "at least 2× faster", theirs / ours),
        (f"{work}, first call", "the same, with imports and compilation", "at most 1×", ours_first / theirs_first),
    ]


def least_squares(theta: Any, z: Any, y: Any) -> Any:
    """A score for one row, which NumPy, numba and JAX can all run."""
    return (z @ theta - y) * z


def _ours(w: Array, y: Array, noise: cv.GaussianNoise) -> Work:
    return lambda: cv.ccsgd(least_squares, np.zeros(DIM), w, y, noise=noise, step_size=STEP_SIZE, engine="numba", rng=0)


def _scan(w: Array, y: Array, noise: cv.GaussianNoise) -> Work:
    import jax

    def step(state: Any, row: Any) -> Any:
        theta, total = state
        theta = theta - STEP_SIZE * least_squares(theta, *row).real
        return (theta, total + theta), None

    @jax.jit
    def run(key: Any, w: Any, y: Any) -> Any:
        v = jax.random.normal(key, (len(w), noise.rank)) @ noise.factor.T
        (theta, total), _ = jax.lax.scan(step, (np.zeros(DIM), np.zeros(DIM)), (w + 1j * v, y))
        return theta, total / len(w)

    with jax.enable_x64():
        on_device = jax.device_put((w, y))

    def work() -> None:
        with jax.enable_x64():
            jax.block_until_ready(run(jax.random.key(0), *on_device))

    return work


def _in_a_new_process(prepare: Callable[..., Work]) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_first_call, prepare).result()


def _first_call(prepare: Callable[..., Work]) -> float:
    data = regression(ROWS, DIM)[1:]
    start = time.process_time()
    prepare(*data)()
    return time.process_time() - start
