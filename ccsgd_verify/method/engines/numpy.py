"""A loop in Python around the score, with as little as possible between one call and the next.

With few rows to a step, the time goes into starting NumPy's operations and not into their arithmetic. So the points
of a block of steps are drawn beforehand, in the shape that the score takes, and the iterates are checked and summed
afterwards. In between, θ is the real part of a complex vector, to which one BLAS call adds the score as it comes.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.linalg.blas import zaxpy

from ..._util.arrays import Array, take
from ..._util.blocks import block_length
from ..adapter import Form, of_size
from ..gradient import complex_points, corrected
from ..scores import IndexScore
from ..update_rule import project
from .task import DivergenceError, Marks, Task, gather

# From so many replicates, sharing the work of a step pays even if each needs a call of the score to itself.
MANY_REPLICATES = 32

# A step adds its weight times function(θ, *arguments) to θ, which holds all replicates in one flat vector.
Block = tuple[Array, Callable[..., Array], list[Array]]  # the weights, the function, and each argument by step


def run_numpy(task: Task) -> Marks:
    """Replicates with small steps advance together, as many as a block of one step holds."""
    size = min(block_length(2 * task.batch_size * task.m * task.width), len(task.w))
    if task.score.form is not Form.BROADCAST and size < MANY_REPLICATES:
        size = 1
    return gather(lambda first: _run_together(task.replicates(slice(first, first + size))), range(0, len(task.w), size))


def _run_together(task: Task) -> Marks:
    shape, size, radius = task.starts.shape, task.starts.size, task.radius
    state, centres = task.starts.astype(complex).ravel(), np.tile(task.theta0, len(task.w))
    thetas, total, done, marks = state.real, np.zeros(size), task.done, []
    for weights, score_sum, arguments in _blocks(task):
        path = np.zeros((len(weights), size))
        # These are lazy, so each step copies the θ that the step before has left.
        sums = map(score_sum, map(np.ndarray.copy, itertools.repeat(thetas)), *arguments)
        try:
            for t, weight in enumerate(weights.tolist()):
                zaxpy(of_size(next(sums), size), state, size, weight)
                if radius is not None and np.dot(offsets := thetas - centres, offsets) > radius * radius:
                    thetas[:] = project(thetas.reshape(shape), task.theta0, radius).ravel()
                path[t] = thetas
        finally:  # a score may raise on a θ that has diverged
            finite = np.isfinite(np.vecdot(path, path))
            if not finite.all():
                raise DivergenceError(done + 1 + int(finite.argmin())) from None
        totals, kept = total + path.cumsum(axis=0), slice(-(done + 1) % task.stride, None, task.stride)
        marks.append(np.stack([path[kept], totals[kept]], axis=1))
        total, done = totals[-1], done + len(path)
    return np.moveaxis(np.concatenate([*marks, [(thetas, total)]]).reshape(-1, 2, *shape), 2, 0)


def _blocks(task: Task) -> Iterator[Block]:
    """All steps of the task, in order. Those of one block have the same number of rows."""
    replicates, n, _ = task.w.shape
    start = 0
    while start < n:
        size = min(task.batch_size, n - start)
        values = 2 * size * task.m * task.width  # of one step of one replicate; complex numbers count twice
        steps = min(block_length(values, kept=replicates * values, least=0), (n - start) // size)
        rows = slice(start, start + max(steps, 1) * size)
        weights = -task.step_sizes[start // task.batch_size :][: max(steps, 1)] / size
        if steps:
            yield weights / task.m, *_score_sum(task, *_points(task, rows, steps))
        else:
            yield weights, partial(_large_step, task), [np.array([rows])]
        start = rows.stop


def _points(task: Task, rows: slice, steps: int) -> list[Array]:
    """W + iV (steps, R, points, d) on some rows, and the response of each point if there is one."""
    w, noise = task.w[:, rows], task.noise.rows(rows)
    units = np.stack([noise.draw_unit_v(stream, (w.shape[1], task.m, noise.rank)) for stream in task.streams], axis=1)
    arrays = [complex_points(w, noise.mix(units).swapaxes(0, 1))]  # a noise that differs by row wants the rows first
    if task.y is not None:
        arrays.append(task.y[:, rows].repeat(task.m, axis=1))
    return [array.reshape(len(w), steps, -1, *array.shape[2:]).swapaxes(0, 1) for array in arrays]


def _score_sum(task: Task, *arrays: Array) -> tuple[Callable[..., Array], list[Array]]:
    """A function that sums the score over each replicate's points, and the ``arrays`` in the shape that it takes."""
    score, (_, replicates, points, _) = task.score, arrays[0].shape
    ones = np.ones(points)

    def through_the_adapter(thetas: Array, q: Array, y: Array | None = None) -> Array:
        return ones @ score.each(thetas.reshape(replicates, -1), q, y)

    def of_a_batch(theta: Array, *rows: Array) -> Array:
        return ones.dot(score.function(theta, *rows))

    if replicates > 1 or (score.form is Form.ROW and points > 1):
        return through_the_adapter, list(arrays)
    # A user's score for a batch never gets a bare row, on which a rare branch of it could mean something else.
    if points == 1 and (score.form is Form.ROW or isinstance(score.function, IndexScore)):
        return score.function, [array[:, 0, 0] for array in arrays]
    return score.function if points == 1 else of_a_batch, [array[:, 0] for array in arrays]


def _large_step(task: Task, theta: Array, rows: slice) -> Array:
    """The sum of G over a step whose draws fill more than a block. Such replicates run one at a time."""
    w, y, noise = task.w[0, rows], take(task.y, (0, rows)), task.noise.rows(rows)
    return corrected(task.score, theta, w, y, noise, task.m, task.streams[0]).sum(axis=0)
