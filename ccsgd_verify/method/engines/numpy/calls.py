"""The quickest way to sum a score over the points of one step, for each form of score and shape of step."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg.blas import zaxpy

from ...._util.arrays import Array
from ...adapter import Form, Score, ScoreFunction
from ...scores import IndexScore

# Takes the flat θ of the replicates and then a step's points, all of which it may overwrite. It returns each
# replicate's sum of g over its points.
ScoreSum = Callable[..., Any]


def score_sum_for(score: Score, q: Array, y: Array | None) -> tuple[ScoreSum, list[Array]]:
    """The ``ScoreSum``, and the points q (steps, R, points, d) and their responses in the shape that it takes."""
    steps, replicates, points, _ = q.shape
    arrays = [q] if y is None else [q, y]
    if type(score) is not Score:  # a subclass has its own way to be called
        return _through_the_adapter(score, replicates), arrays
    if replicates > 1 and score.form is Form.BROADCAST:
        all_rows = [array.reshape(steps, replicates * points, *array.shape[3:]) for array in arrays]
        return _in_one_call(score.function, replicates, points), all_rows

    # A user's score for a batch never gets a bare row, on which a rare branch of it could mean something else.
    if points == 1 and (score.form is Form.ROW or isinstance(score.function, IndexScore)):
        one_sum, arrays = score.function, [array[:, :, 0] for array in arrays]
    else:
        one_sum = (_row_by_row if score.form is Form.ROW else _as_a_batch)(score.function, points)
    if replicates == 1:
        return one_sum, [array[:, 0] for array in arrays]
    return _replicate_by_replicate(one_sum, replicates), arrays


def _through_the_adapter(score: Score, replicates: int) -> ScoreSum:
    def score_sum(thetas: Array, q: Array, y: Array | None = None) -> Any:
        return score.each(thetas.reshape(replicates, -1), q, y).sum(axis=1)

    return score_sum


def _in_one_call(function: ScoreFunction, replicates: int, points: int) -> ScoreSum:
    """For a score that takes a θ per row."""
    ones = np.ones(points, complex)

    def of_one_point(thetas: Array, *rows: Array) -> Any:
        return function(thetas.reshape(replicates, -1), *rows)

    def of_several(thetas: Array, *rows: Array) -> Any:
        answers = function(thetas.reshape(replicates, -1).repeat(points, axis=0), *rows)
        return ones @ np.asarray(answers).reshape(replicates, points, -1)

    return of_one_point if points == 1 else of_several


def _as_a_batch(function: ScoreFunction, points: int) -> ScoreSum:
    ones = np.ones(points, complex)
    return function if points == 1 else lambda theta, *rows: ones.dot(function(theta, *rows))


def _row_by_row(function: ScoreFunction, points: int) -> ScoreSum:
    def score_sum(theta: Array, *rows: Array) -> Array:
        size, total = len(theta), np.zeros(len(theta), complex)
        for answer in map(np.asarray, map(function, theta[None].repeat(points, axis=0), *rows)):
            if answer.size != size:
                raise wrong_size(answer, size)
            zaxpy(answer, total)
        return total

    return score_sum


def _replicate_by_replicate(one_sum: ScoreSum, replicates: int) -> ScoreSum:
    def score_sum(thetas: Array, *rows: Array) -> Array:
        thetas = thetas.reshape(replicates, -1)
        size, sums = thetas.shape[1], np.empty(thetas.shape, complex)
        for r, answer in enumerate(map(np.asarray, map(one_sum, thetas, *rows))):
            if answer.size != size:
                raise wrong_size(answer, size)
            sums[r] = answer
        return sums

    return score_sum


def wrong_size(answer: Array, size: int) -> ValueError:
    return ValueError(f"In the middle of the run, the score returned {answer.size} values in place of {size}.")
