"""Takes the steps, with as little as possible between one call of the score and the next.

With few rows to a step, the time goes into starting NumPy's operations and not into their arithmetic. So the points
of a block of steps are laid out beforehand in the shape that the score takes, and the iterates are checked and summed
afterwards. In between, θ is the real part of a complex vector, to which one BLAS call adds the score as it comes.
"""

import itertools
import math
from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import daxpy, ddot, zaxpy

from ...._util.arrays import Array
from ...._util.blocks import block_length
from ...adapter import Form
from ...update_rule import project
from ..task import DivergenceError, Run, Task, gather
from .blocks import Block, blocks_of_steps
from .calls import wrong_size

# From so many replicates, sharing the work of a step pays even if each needs a call of the score to itself.
MANY_REPLICATES = 32


def run_numpy(task: Task) -> Run:
    if len(task.w) <= (size := _group_size(task)):
        return _run_together(task)
    return gather(lambda first: _run_together(task.replicates(slice(first, first + size))), range(0, len(task.w), size))


def _group_size(task: Task) -> int:
    """How many replicates advance together. If their steps are small, that is as many as a block of one step holds."""
    points, score = task.batch_size * task.m, task.score
    size = min(block_length(2 * points * task.width), len(task.w))
    pays = points < score.rows_worth_a_call and (score.form is Form.BROADCAST or size >= MANY_REPLICATES)
    return size if pays else 1


def _run_together(task: Task) -> Run:
    state = task.starts.astype(complex, order="C")
    total, done = np.zeros(state.shape, complex), task.done
    for block in blocks_of_steps(task):
        record = bytearray()  # which grows in a third of the time that a row of an array takes to assign
        try:
            _take_steps(task, state, block, record)
        finally:  # a score may raise on a θ that has diverged
            path = np.frombuffer(record, complex).reshape(-1, state.size)
            _require_finite(path.real, done)
        total += np.einsum("tj->j", path).reshape(state.shape)
        done += len(path)
    return Run(state.real.copy(), total.real / len(task.step_sizes))


def _take_steps(task: Task, state: Array, block: Block, record: bytearray) -> None:
    """Adds each step's weight times its sum to the ``state`` (R, p), and appends the result to the ``record``."""
    flat, size = state.ravel(), state.size
    as_bytes = flat.view(np.uint8).data
    keep_inside = None if task.radius is None else _projection(flat.real, task.theta0, task.radius)
    # These are lazy, so each step copies the θ that the step before has left.
    thetas = map(np.ndarray.copy, itertools.repeat(flat.real))
    answers = map(np.asarray, map(block.score_sum, thetas, *block.arguments))
    for weight, sums in zip(block.weights.tolist(), answers, strict=True):
        if sums.size != size:
            raise wrong_size(sums, size)
        zaxpy(sums.ravel() if sums.ndim > 1 else sums, flat, size, weight)
        if keep_inside:
            keep_inside()
        record += as_bytes


def _projection(thetas: Array, centre: Array, radius: float) -> Callable[[], None]:
    """A function that moves the flat ``thetas`` into their balls, in place."""
    size, centres = len(thetas), np.resize(centre, len(thetas))

    def keep_inside() -> None:
        offsets = thetas - centres
        squared = ddot(offsets, offsets)
        if squared <= radius * radius:
            return
        if size == len(centre) and math.isfinite(squared):
            thetas[:] = daxpy(offsets, centres.copy(), size, radius / math.sqrt(squared))
        else:
            thetas[:] = project(thetas.reshape(-1, len(centre)), centre, radius).ravel()

    return keep_inside


def _require_finite(path: Array, done: int) -> None:
    """``path`` (steps, R · p) holds the iterates that follow the first ``done`` steps."""
    finite = np.isfinite(np.vecdot(path, path))
    if not finite.all():
        raise DivergenceError(done + 1 + int(finite.argmin())) from None
