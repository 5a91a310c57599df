"""Names the mistake in a run that could not be traced. Nothing here decides a verdict.

Steps are indexed from 0 in the code, and numbered from 1 in messages. A move is what a step subtracts from θ.
"""

import numpy as np

from ...._util.arrays import Array
from ...._util.text import vector
from ...check import Decided
from .recording import Recording

ALIKE = 1e-3  # a guess that leaves this share of the error unexplained is taken for what the loop did
SAME_THETA = 1e-7  # of its size: two values of θ this close differ by single-precision rounding
ROWS = "Step t must call the score at θ_t, W_t + iV and Y_t, and take each row once, in order."
ONE_ROW = "Update θ after every row. A loop that takes mini-batches is verified with a batch size of 1."
UPDATE = "The update must be θ − step_sizes[t] · (the mean of Re g over the m draws), and nothing else."
RESULT = "Return θ_{T+1}, the iterate after the last step."
NOT_FINITE = "The score was given a V that is not finite."
NEGATIVE_EIGENVALUE = "Look for the square root of an eigenvalue that rounding made negative."


def wrong_point(recording: Recording, t: int, theta: Array) -> Decided:
    """The step with index t should have asked for its row at ``theta``, and did not."""
    inputs, step = recording.inputs, f"step {t + 1}"
    if not np.isfinite(recording.q).all():
        return inputs.failure(NOT_FINITE, NEGATIVE_EIGENVALUE)
    points = _points_at(recording, theta)
    if not len(points):
        return inputs.failure(f"The score was never called for {step}, at θ_{t + 1} and row {t + 1}.", ROWS)
    q, y = recording.q[points[-1]], recording.y[points[-1]]
    rows_with_w = np.flatnonzero(recording.same_w(q, inputs.w))
    rows_with_y = np.flatnonzero(inputs.y == y)
    if not len(rows_with_w):
        gap = np.abs(q.real - inputs.w[t]).max()
        message = f"The real part of q is not W: at {step} it is off by {gap:.2g}. V belongs in the imaginary part."
    elif rows_with_w[0] != t:
        message = f"Rows are skipped, repeated or out of order: {step} took row {rows_with_w[0] + 1}."
    elif len(rows_with_y):
        message = f"The response is that of another row: {step} took the y of row {rows_with_y[0] + 1}."
    else:
        message = f"The response was perturbed: at {step} it is off by {abs(y - np.asarray(inputs.y)[t]):.2g}."
    return inputs.failure(message, ROWS)


def wrong_step(recording: Recording, t: int, here: Array, following: Array) -> Decided:
    """The answers at the points ``here`` lead to none of the ``following`` values of θ."""
    inputs, last = recording.inputs, t + 1 == len(recording.inputs.w)
    if not np.isfinite(recording.q[here]).all():
        return inputs.failure(NOT_FINITE, NEGATIVE_EIGENVALUE)
    if len(here) < inputs.m:
        message = f"Step {t + 1} calls the score for {len(here):,} of its {inputs.m:,} draws."
        return inputs.failure(message, "Look for a cap on m, or for draws in blocks whose remainder is dropped.")
    theta, answers = recording.theta[here[-1]], recording.answers[here[-inputs.m :]]
    move = inputs.step_sizes[t] * answers.real.mean(axis=0)
    next_row_missing = not len(following)
    went_on_correctly = len(_points_at(recording, theta - move)) > 0
    stale = not next_row_missing and _alike(following[-1], theta, move)
    if not last and not stale and (next_row_missing or went_on_correctly):  # so the fault is in the next call
        return wrong_point(recording, t + 1, theta - move)

    made = theta - following[-1]
    if last and (t or not made.any()):  # the steps before were right, so the fault is likely in what is returned
        return inputs.failure(_wrong_result(recording, theta, move, following[-1]), RESULT)
    if not made.any():
        return inputs.failure(f"θ is stale: step {t + 2} called the score at θ_{t + 1}, not θ_{t + 2}.", ONE_ROW)
    for mistake, its_move in _guesses(recording, t, here):
        if _alike(made, its_move, made - move):
            return inputs.failure(f"Step {t + 1} {mistake}.", UPDATE)
    return inputs.failure(f"Step {t + 1} {_unexplained(theta, move, made, answers)}.", UPDATE)


def _guesses(recording: Recording, t: int, here: Array) -> list[tuple[str, Array]]:
    """Common mistakes, each with the move that it would make."""
    m, etas = recording.inputs.m, recording.inputs.step_sizes
    answers, eta = recording.answers[here[-m:]], etas[t]
    mean, every = answers.real.mean(axis=0), recording.answers[here].real.mean(axis=0)
    neighbours = {k % len(etas) for k in (0, t - 1, t + 1, -1)} - {t}
    return [
        ("goes up the gradient, not down", -eta * mean),
        ("takes the sum over the m draws, not their mean", eta * m * mean),
        (f"averages {len(here)} answers, not m = {m}", eta * every),
        ("takes the modulus of the score, not its real part", eta * np.abs(answers).mean(axis=0)),
        ("takes the modulus of the score, not its real part", eta * np.abs(answers.mean(axis=0))),
        ("takes the imaginary part of the score, not its real part", eta * answers.imag.mean(axis=0)),
        ("takes the median or a single one of the m draws, not their mean", eta * np.median(answers.real, axis=0)),
        *(("uses only one of the m draws", eta * answer) for answer in answers.real),
        *((f"uses the step size of step {k + 1}: step sizes are shifted", etas[k] * mean) for k in sorted(neighbours)),
        ("is normalised or clipped to the length η", eta * mean / np.linalg.norm(mean)),
    ]


def _unexplained(theta: Array, move: Array, made: Array, answers: Array) -> str:
    """Describes the move that was ``made``, by regressing it on the right one and its error on θ."""
    size = np.abs(answers.real.mean(axis=0)).max()
    factor = made @ move / (move @ move)
    decay = (made - move) @ theta / (theta @ theta)
    if len(theta) > 1 and _alike(made, move + decay * theta, made - move):
        return f"also shrinks θ by the share {decay:.2g}, as weight decay does"
    if _alike(made, factor * move, made - move):
        return f"is {factor:.7g} times as long as it should be, at a gradient of size {size:.2g}: rescaled or clipped"
    return (
        f"moves θ = {vector(theta)} by {vector(-made)}, which is {np.abs(made - move).max():.2g} away from −η Re g, "
        f"at a gradient of size {size:.2g}: "
        "look for mini-batches, clipping, projection, momentum, a penalty or unequal weights on the draws"
    )


def _wrong_result(recording: Recording, theta: Array, move: Array, result: Array) -> str:
    """The last step, from ``theta``, should have led to the result."""
    visited = np.unique(recording.theta[recording.rows() >= 0], axis=0)
    path = np.vstack([visited, theta - move])
    total, start = path.sum(axis=0), recording.inputs.theta0
    # Of all the iterates, without the first, and without the last.
    averages = (total / len(path), (total - start) / (len(path) - 1), (total - path[-1]) / (len(path) - 1))
    if _alike(result, theta, move):
        return "The loop returned θ_T, the iterate before the last step, not θ_{T+1}."
    if any(_alike(result, average, move) for average in averages):
        return "The loop returned the average of the iterates, not θ_{T+1}."
    if len(_points_at(recording, theta - move)):
        return "The loop returned another θ than θ_{T+1}; it may go on stepping after the last row."
    return f"The loop returned {vector(result)}, where θ_{{T+1}} is {vector(theta - move)}."


def _points_at(recording: Recording, theta: Array) -> Array:
    """The indices of the calls that were made at ``theta``."""
    return np.flatnonzero(np.abs(recording.theta - theta).max(axis=1) <= SAME_THETA * np.abs(theta).max())


def _alike(first: Array, second: Array, scale: Array) -> bool:
    return bool(np.abs(first - second).max() <= ALIKE * np.abs(scale).max())
