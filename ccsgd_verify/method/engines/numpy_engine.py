"""A loop in Python around the score, with V drawn for many steps at once.

With few rows to a step, the time goes into starting NumPy's operations and not into their arithmetic. So the points
of a block of steps are laid out beforehand in the shape that the score takes, and the iterates are checked and summed
afterwards. In between, θ is the real part of a complex vector, to which one BLAS call adds the score as it comes.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg.blas import daxpy, ddot, zaxpy

from ..._util.arrays import Array, repeat, take
from ..._util.blocks import block_length
from ..adapter import Form, Score
from ..gradient import complex_points, draw_blocks
from ..scores import IndexScore
from ..update_rule import project
from .task import DivergenceError, Run, Task, gather

# Takes the flat θ of the replicates and then a step's points, all of which it may overwrite. It returns each
# replicate's sum of g over its points.
ScoreSum = Callable[..., Any]
Points = Sequence[Any]  # for each further argument of a ScoreSum, its values step by step

BLOCK_MULTIPLE = 4  # the score sees one step at a time, so a block of steps may be larger than the processor's cache


def run_numpy(task: Task) -> Run:
    if len(task.w) == 1 or _one_call_serves_all(task):
        return _run_together(task)
    return gather(lambda r: _run_together(task.replicate(r)), range(len(task.w)))


def _one_call_serves_all(task: Task) -> bool:
    return task.score.form is Form.BROADCAST and task.batch_size * task.m < task.score.rows_worth_a_call


def _run_together(task: Task) -> Run:
    state = np.array([task.start_of(r) for r in range(len(task.w))], complex)
    total, done = np.zeros(state.shape), task.done
    for weights, score_sum, points in _blocks_of_steps(task):
        record = bytearray()  # which grows in a third of the time that a row of an array takes to assign
        try:
            _take_steps(task, state, weights, score_sum, points, record)
        finally:  # a score may raise on a θ that has diverged
            path = np.frombuffer(record, complex).reshape(-1, *state.shape).real
            _require_finite(path, done)
        total += np.einsum("trp->rp", path)
        done += len(path)
    return Run(state.real.copy(), total / len(task.step_sizes))


def _take_steps(
    task: Task, state: Array, weights: Array, score_sum: ScoreSum, points: Points, record: bytearray
) -> None:
    """Adds each step's weight times its sum to the ``state`` (R, p), and appends the result to the ``record``."""
    flat, size = state.ravel(), state.size
    as_bytes, thetas = flat.view(np.uint8).data, map(np.ndarray.copy, itertools.repeat(flat.real))
    keep_inside = None if task.radius is None else _projection(flat.real, task.theta0, task.radius)
    for weight, sums in zip(weights.tolist(), map(np.asarray, map(score_sum, thetas, *points)), strict=True):
        if sums.size != size:
            raise _wrong_size(sums, size)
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
    """``path`` (steps, R, p) holds the iterates that follow the first ``done`` steps."""
    steps = path.reshape(len(path), math.prod(path.shape[1:]))
    finite = np.isfinite(np.einsum("tj,tj->t", steps, steps))
    if not finite.all():
        raise DivergenceError(done + 1 + int(finite.argmin())) from None


def _wrong_size(answer: Array, size: int) -> ValueError:
    return ValueError(f"In the middle of the run, the score returned {answer.size} values in place of {size}.")


def _blocks_of_steps(task: Task) -> Iterator[tuple[Array, ScoreSum, Points]]:
    """Blocks whose steps all have the same number of rows. A step adds its weight times its sum to θ."""
    replicates, n, _ = task.w.shape
    start = 0
    while start < n:
        size = min(task.batch_size, n - start)
        step_values = 2 * size * task.m * task.width  # complex numbers count twice
        steps_that_fit = block_length(step_values, kept=replicates * step_values, least=0)
        most_steps = block_length(step_values // BLOCK_MULTIPLE, kept=replicates * step_values) if steps_that_fit else 1
        steps = min(most_steps, (n - start) // size)
        rows = slice(start, start + steps * size)
        weights = -task.step_sizes[start // task.batch_size :][:steps] / (size * task.m)
        if steps_that_fit:
            yield weights, *_laid_out(task, *_draw_points(task, rows, steps))
        else:
            yield weights, partial(_sum_in_blocks, task), [[rows]]
        start = rows.stop


def _draw_points(task: Task, rows: slice, steps: int) -> tuple[Array, Array | None]:
    """W + iV (steps, R, points, d) and its responses, where a step has m points for each of its rows."""

    def by_step(array: Array) -> Array:
        return array.reshape(len(array), steps, -1, *array.shape[2:]).swapaxes(0, 1)

    w, noise = task.w[:, rows], task.noise.rows(rows)
    v = [noise.draw_v(stream, (w.shape[1], task.m)) for stream in task.streams]
    q = complex_points(by_step(w), by_step(v[0][None] if len(v) == 1 else np.array(v)))
    return q, None if task.y is None else np.repeat(by_step(task.y[:, rows]), task.m, axis=2)


def _sum_in_blocks(task: Task, thetas: Array, rows: slice) -> Array:
    """The ``ScoreSum`` of a step whose draws are too many to hold at once."""
    thetas, noise = thetas.reshape(len(task.w), -1), task.noise.rows(rows)
    sums = np.zeros(thetas.shape, complex)
    for r, stream in enumerate(task.streams):
        w, y = task.w[r, rows], take(task.y, (r, rows))
        for part, draws in draw_blocks(len(w), task.m, block_length(2 * task.width)):
            q = complex_points(w[part], noise.rows(part).draw_v(stream, (len(w[part]), draws)))
            responses = take(repeat(take(y, part), draws), np.s_[None, None])
            score_sum, points = _laid_out(task, q[None, None], responses)
            sums[r] += np.ravel(score_sum(thetas[r].copy(), *(steps[0] for steps in points)))
    return sums


def _laid_out(task: Task, q: Array, y: Array | None) -> tuple[ScoreSum, Points]:
    """The ``ScoreSum`` with the least to do, and the points q (steps, R, points, d) and y in the shape it takes."""
    score, (_, replicates, points, _) = task.score, q.shape
    function, arrays, ones = score.function, [q] if y is None else [q, y], np.ones(points, complex)

    def through_the_adapter(thetas: Array, q: Array, y: Array | None = None) -> Array:
        return np.asarray(np.einsum("rnp->rp", score.each(thetas.reshape(replicates, -1), q, y)))

    def theta_per_row(thetas: Array, *rows: Array) -> Any:
        return function(thetas.reshape(replicates, -1), *rows)

    def row_by_row(theta: Array, *rows: Array) -> Array:
        size, total = len(theta), np.zeros(len(theta), complex)
        for answer in map(np.asarray, map(function, theta[None].repeat(points, axis=0), *rows)):
            if answer.size != size:
                raise _wrong_size(answer, size)
            zaxpy(answer, total)
        return total

    def as_a_batch(theta: Array, *rows: Array) -> Any:
        return ones.dot(function(theta, *rows))

    if type(score) is not Score or (replicates > 1 and points > 1):  # a subclass has its own way to be called
        return through_the_adapter, arrays
    if replicates > 1:
        return theta_per_row, [array[:, :, 0] for array in arrays]
    if points == 1 and (score.form is Form.ROW or isinstance(function, IndexScore)):
        return function, [array[:, 0, 0] for array in arrays]
    score_sum = row_by_row if score.form is Form.ROW else as_a_batch if points > 1 else function
    return score_sum, [array[:, 0] for array in arrays]
