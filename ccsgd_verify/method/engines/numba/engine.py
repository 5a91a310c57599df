"""Each replicate runs in a compiled loop, on as many cores as there are, with the other engines' draws."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numba
import numpy as np

from ...._util.arrays import Array, take
from ... import scores
from ...gradient import draw_blocks
from ...noise.base import Noise
from ...noise.gaussian import GaussianNoise
from ..task import DivergenceError, Run, Task, TrialRows, gather
from .adapter import Kernel, checked_kernel, columns
from .kernels import (
    CENTRE,
    LEAST_SQUARES,
    LOGISTIC,
    POISSON,
    STATE_ROWS,
    THETA,
    TOTAL,
    normals_kernel,
    single_index_kernel,
)

KERNEL_VALUES = 2**17  # numbers per call of a kernel, beside which the Python between calls is small
LINKS = ((scores.least_squares, LEAST_SQUARES), (scores.poisson, POISSON), (scores.logistic, LOGISTIC))


def compile_engine(task: Task, trial_rows: TrialRows) -> Callable[[Task], Run]:
    """The engine for this task's score. Raises ``ScoreError`` if numba cannot reproduce the score."""
    if task.y is not None and task.y.ndim == 2:
        for score, link in LINKS:
            if score == task.score.function and task.score.n_params == task.noise.dim:
                return partial(_run, partial(single_index_kernel(), link))
    return partial(_run, checked_kernel(task, trial_rows))


def _run(kernel: Kernel, task: Task) -> Run:
    replicate = partial(_replicate, kernel, task)
    cores = min(numba.config.NUMBA_NUM_THREADS, len(task.w))
    if cores == 1:
        return gather(replicate, range(len(task.w)))
    with ThreadPoolExecutor(cores) as pool:
        shares = np.array_split(np.arange(len(task.w)), cores)
        futures = [pool.submit(gather, replicate, share) for share in shares]
    return gather(lambda share: futures[share].result(), range(cores))


def _replicate(kernel: Kernel, task: Task, r: int) -> Run:
    state = np.zeros((STATE_ROWS, len(task.theta0)))
    state[THETA], state[CENTRE] = task.starts[r], task.theta0
    w, y = task.w[r], columns(take(task.y, r), task.w.shape[1])
    all_draws = len(w) * task.m
    draws_per_step = min(task.batch_size * task.m, all_draws)
    plan = _plain(task.step_sizes), draws_per_step, all_draws, task.radius or np.inf
    seen = 0
    for rows, draws in draw_blocks(len(w), task.m, max(KERNEL_VALUES // task.width, 1)):
        v = _conjugates(task.noise.rows(rows), task.streams[r], (len(w[rows]), draws))
        if step := kernel(state, _plain(w[rows]), _plain(y[rows]), v, plan, seen):
            raise DivergenceError(task.done + step)
        seen += len(v) * draws
    return Run(state[None, THETA], state[None, TOTAL] / len(task.step_sizes))


def _conjugates(noise: Noise, rng: np.random.Generator, shape: tuple[int, int]) -> Array:
    """``noise.draw_v(rng, shape)``, with compiled normals if the noise is Gaussian."""
    if type(noise) is not GaussianNoise:
        return _plain(noise.draw_v(rng, shape))
    fill, draws, diagonal = normals_kernel(), math.prod(shape), noise.diagonal
    if diagonal is not None and not noise.per_row:  # which needs no mixing
        v = np.zeros((draws, noise.dim))
        fill(rng, v, diagonal.scales.copy(), diagonal.positions.copy())
        return v.reshape(*shape, noise.dim)
    normals = np.empty((draws, noise.rank))
    fill(rng, normals, np.ones(noise.rank), np.arange(noise.rank))
    return _plain(noise.mix(normals.reshape(*shape, noise.rank)))


def _plain(array: Array) -> Array:
    """numba compiles anew for each layout, and for arrays that are read-only."""
    return array if array.flags.carray else array.copy()
