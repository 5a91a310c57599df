"""All replicates take each step together, and V is drawn for many steps at once."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..._util.arrays import Array, take
from ..._util.blocks import block_length
from ..gradient import corrected_at, corrected_blocks
from ..update_rule import sgd_step
from .task import DivergenceError, Run, Task


def run_numpy(task: Task) -> Run:
    thetas = np.array([task.start_of(r) for r in range(len(task.w))])
    total = np.zeros_like(thetas)
    for t, (eta, gradients) in enumerate(zip(task.step_sizes, _steps(task), strict=True), task.done + 1):
        thetas = sgd_step(thetas, eta, gradients(thetas), task.theta0, task.radius)
        if not math.isfinite(np.vdot(thetas, thetas)):
            raise DivergenceError(t)
        total += thetas
    return Run(thetas, total / len(task.step_sizes))


def _steps(task: Task) -> Iterator[Callable[[Array], Array]]:
    """For each step, the function from the replicates' θ to their gradients."""
    replicates, n, _ = task.w.shape
    size = min(task.batch_size, n)
    step_values = 2 * size * task.m * task.width  # complex numbers count twice
    steps_per_block = block_length(step_values, kept=replicates * step_values, least=0)
    rows_per_block = size * max(steps_per_block, 1)
    for start in range(0, n, rows_per_block):
        rows = slice(start, start + rows_per_block)
        if not steps_per_block:
            yield partial(_large_step, task, rows)
            continue
        w, y, noise = task.w[:, rows], take(task.y, np.s_[:, rows]), task.noise.rows(rows)
        v = np.array([noise.draw_v(stream, (w.shape[1], task.m)) for stream in task.streams])
        for first in range(0, w.shape[1], size):
            batch = np.s_[:, first : first + size]
            yield partial(corrected_at, task.score, w=w[batch], y=take(y, batch), v=v[batch])


def _large_step(task: Task, rows: slice, thetas: Array) -> Array:
    """The mean gradients (R, 1, p) of a step whose draws are too many to hold at once."""
    sums, noise = np.zeros_like(thetas), task.noise.rows(rows)
    for r, stream in enumerate(task.streams):
        w, y = task.w[r, rows], take(task.y, (r, rows))
        for _, share in corrected_blocks(task.score, thetas[r], w, y, noise, task.m, stream):
            sums[r] += np.einsum("np->p", share)
    return sums[:, None] / len(w)
