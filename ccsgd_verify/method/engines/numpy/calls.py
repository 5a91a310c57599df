"""The quickest way to sum a score over the points of one step, for each form of score and shape of step."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg.blas import zaxpy

from ...._util.arrays import Array
from ...adapter import Form, Score
from ...scores import IndexScore

# Takes the flat θ of the replicates and then a step's points, all of which it may overwrite. It returns each
# replicate's sum of g over its points.
ScoreSum = Callable[..., Any]


def score_sum_for(score: Score, q: Array, y: Array | None) -> tuple[ScoreSum, list[Array]]:
    """The ``ScoreSum``, and the points q (steps, R, points, d) and their responses in the shape that it takes."""
    _, replicates, points, _ = q.shape
    function, ones = score.function, np.ones(points, complex)
    arrays = [q] if y is None else [q, y]

    def through_the_adapter(thetas: Array, q: Array, y: Array | None = None) -> Array:
        return np.asarray(np.einsum("rnp->rp", score.each(thetas.reshape(replicates, -1), q, y)))

    def theta_per_row(thetas: Array, *rows: Array) -> Any:
        return function(thetas.reshape(replicates, -1), *rows)

    def theta_per_group_of_rows(thetas: Array, *rows: Array) -> Any:
        answers = function(thetas.reshape(replicates, -1).repeat(points, axis=0), *rows)
        return ones @ np.asarray(answers).reshape(replicates, points, -1)

    def row_by_row(theta: Array, *rows: Array) -> Array:
        size, total = len(theta), np.zeros(len(theta), complex)
        for answer in map(np.asarray, map(function, theta[None].repeat(points, axis=0), *rows)):
            if answer.size != size:
                raise wrong_size(answer, size)
            zaxpy(answer, total)
        return total

    def as_a_batch(theta: Array, *rows: Array) -> Any:
        return ones.dot(function(theta, *rows))

    # A subclass has its own way to be called.
    if type(score) is not Score or (replicates > 1 and score.form is not Form.BROADCAST):
        return through_the_adapter, arrays
    rows_by_step = [array.reshape(len(array), -1, *array.shape[3:]) for array in arrays]
    if replicates > 1:
        return theta_per_row if points == 1 else theta_per_group_of_rows, rows_by_step
    if points > 1:
        return row_by_row if score.form is Form.ROW else as_a_batch, rows_by_step
    if score.form is Form.ROW or isinstance(function, IndexScore):
        return function, [array[:, 0] for array in rows_by_step]
    return function, rows_by_step


def wrong_size(answer: Array, size: int) -> ValueError:
    return ValueError(f"In the middle of the run, the score returned {answer.size} values in place of {size}.")
