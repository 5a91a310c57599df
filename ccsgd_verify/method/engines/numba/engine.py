"""Each replicate runs in a compiled loop, on as many cores as there are, with the other engines' draws."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import numba
import numpy as np

from ...._util.arrays import Array
from ...._util.blocks import MEMORY_VALUES, block_length
from ... import scores
from ...noise.base import Noise
from ...noise.gaussian import GaussianNoise
from ..numpy import run_numpy
from ..task import DivergenceError, Marks, Task, TrialRows, gather
from .adapter import Kernel, checked_kernel
from .kernels import CENTRE, STATE_ROWS, THETA, TOTAL, Link, normals_kernel, single_index_kernel


def compile_engine(task: Task, trial_rows: TrialRows) -> Callable[[Task], Marks]:
    """The engine for this task's score. Raises ``ScoreError`` if numba cannot reproduce the score."""
    if task.y is not None and task.y.ndim == 2:
        for link in Link:
            if getattr(scores, link.name) == task.score.function and task.score.n_params == task.noise.dim:
                return partial(_run, partial(single_index_kernel(), link.value))
    return partial(_run, checked_kernel(task, trial_rows))


def _run(kernel: Kernel, task: Task) -> Marks:
    if min(task.batch_size, task.w.shape[1]) * task.m * task.width > MEMORY_VALUES:
        return run_numpy(task)  # which takes so large a step in parts
    if len(task.w) == 1:
        return _replicate(kernel, task, 0)
    with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:
        futures = [pool.submit(_replicate, kernel, task, r) for r in range(len(task.w))]
    return gather(Future.result, futures)


def _replicate(kernel: Kernel, task: Task, r: int) -> Marks:
    state = np.zeros((STATE_ROWS + 2 * len(task.checkpoints), len(task.theta0)))
    state[THETA], state[CENTRE] = task.starts[r], task.theta0
    w = task.w[r]
    y = np.zeros(len(w)) if task.y is None else task.y[r]
    size, since = min(task.batch_size, len(w)), task.done % task.stride
    steps = block_length(size * task.m * task.width)
    for done in range(0, len(task.step_sizes), steps):
        rows = slice(done * size, (done + steps) * size)
        v = _conjugates(task.noise.rows(rows), task.streams[r], (len(w[rows]), task.m))
        points, responses, per_step = w[rows], y[rows], size
        if np.iscomplexobj(v):  # which moves the real part too, so each draw becomes a row of its own
            points, responses = (points[:, None] - v.imag).reshape(-1, v.shape[2]), responses.repeat(task.m, axis=0)
            v, per_step = v.real.reshape(len(points), 1, -1), size * task.m
        plan = _plain(task.step_sizes[done : done + steps]), per_step, task.radius or np.inf, task.stride, since + done
        if step := kernel(state, _plain(points), _plain(responses), _plain(v), plan):
            raise DivergenceError(task.done + done + step)
    return np.concatenate([state[STATE_ROWS:], state[[THETA, TOTAL]]]).reshape(1, -1, 2, len(task.theta0))


def _conjugates(noise: Noise, rng: np.random.Generator, shape: tuple[int, int]) -> Array:
    """``noise.draw_v(rng, shape)``, with compiled normals if the noise is Gaussian."""
    if type(noise) is not GaussianNoise:
        return noise.draw_v(rng, shape)
    normals = np.empty((*shape, noise.rank))
    normals_kernel()(rng, normals.ravel())
    return noise.mix(normals)


def _plain(array: Array) -> Array:
    """numba compiles anew for each layout, and for arrays that are read-only."""
    return array if array.flags.carray else array.copy()
