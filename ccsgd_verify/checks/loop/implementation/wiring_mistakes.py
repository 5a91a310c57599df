"""Names the mistake in a run that could not be traced. Nothing here decides a verdict.

Steps are indexed from 0 in the code, and numbered from 1 in messages. A move is what a step subtracts from θ.
"""

import numpy as np

from ...._util.arrays import Array
from ...._util.text import vector
from ...check import Decided
from ..calling import ROUNDING
from ..mistakes import TOO_FEW_DRAWS, V_NOT_FINITE, WRONG_COVARIANCE, WRONG_ROW, WRONG_UPDATE
from .recording import RecordedRun

ALIKE = 1e-3  # a guess that leaves this share of the error unexplained is taken for what the loop did
OVERSIZED = 10  # times the root of Ω's trace: draws this long can make the recording score overflow


def wrong_v(run: RecordedRun) -> Decided | None:
    """A V that spoils the score's answers is at fault itself, and not the step that took them."""
    if not np.isfinite(run.q).all():
        return V_NOT_FINITE.failure()
    lengths = np.linalg.norm(run.q.imag, axis=1)
    if run.v_length and lengths.any() and (length := np.median(lengths[lengths > 0])) > OVERSIZED * run.v_length:
        return WRONG_COVARIANCE.failure(
            f"V has a length of about {length:.2g}, where Ω says {run.v_length:.2g}. A jitter can do that to a small "
            "Ω, and a general square root to a singular one."
        )
    return None


def wrong_point(run: RecordedRun, t: int, theta: Array) -> Decided:
    """The step with index t should have asked for its row at ``theta``, and did not."""
    step, points = f"step {t + 1}", _points_at(run, theta)
    if not len(points):
        return WRONG_ROW.failure(f"The score was never called for {step}, at its own θ and row.")
    rows_with_w = np.flatnonzero(run.same_w(run.q[points[-1]], run.arguments.w))
    rows_with_y = np.flatnonzero(run.arguments.y == run.y[points[-1]])
    if not len(rows_with_w):
        return WRONG_ROW.failure(f"The real part of q is not W at {step}. V belongs in the imaginary part.")
    if rows_with_w[0] != t:
        return WRONG_ROW.failure(f"Rows are skipped, repeated or out of order: {step} took row {rows_with_w[0] + 1}.")
    if len(rows_with_y):
        return WRONG_ROW.failure(f"The response is that of another row: {step} took the y of row {rows_with_y[0] + 1}.")
    return WRONG_ROW.failure(f"The response was perturbed at {step}.")


def wrong_step(run: RecordedRun, t: int, here: Array, following: Array) -> Decided:
    """The answers at the points ``here`` lead to none of the ``following`` values of θ."""
    m, is_last = run.arguments.m, t + 1 == len(run.arguments.w)
    if len(here) < m:
        return TOO_FEW_DRAWS.failure(f"Step {t + 1} calls the score for {len(here):,} of its {m:,} draws.")
    theta, gradient = run.theta[here[-1]], run.answers[here[-m:]].real.mean(axis=0)
    move = run.arguments.step_sizes[t] * gradient
    if not len(following):
        return wrong_point(run, t + 1, theta - move)

    made, size = theta - following[-1], f"at a gradient of size {np.abs(gradient).max():.2g}"
    factor, decay = made @ move / (move @ move), (made - move) @ theta / (theta @ theta)
    stale = f"leaves θ stale: step {t + 2} called the score at the same θ"
    guesses = [
        *(_wrong_results(run, theta, move) if is_last else [(stale, 0 * move)]),
        *_wrong_updates(run, t, here),
        (f"is {factor:.7g} times as long as it should be, {size}: rescaled or clipped", factor * move),
        (f"also shrinks θ by the share {decay:.2g}, as weight decay does", move + decay * theta),
    ]
    for words, its_move in guesses:
        if np.abs(made - its_move).max() <= ALIKE * np.abs(made - move).max():
            return WRONG_UPDATE.failure(f"Step {t + 1} {words}.")
    if not is_last and len(_points_at(run, theta - move)):  # it did go on from the right θ, with the wrong row
        return wrong_point(run, t + 1, theta - move)
    return WRONG_UPDATE.failure(
        f"Step {t + 1} moves θ = {vector(theta)} by {vector(-made)}, which is {np.abs(made - move).max():.2g} away "
        f"from −η Re g, {size}: look for mini-batches, clipping, projection, momentum, a penalty, unequal weights on "
        "the draws, or steps after the last row."
    )


def _wrong_updates(run: RecordedRun, t: int, here: Array) -> list[tuple[str, Array]]:
    """Common mistakes, each with the move that it would make."""
    m, etas = run.arguments.m, run.arguments.step_sizes
    answers = run.answers[here[-m:]]
    mean, modulus = answers.real.mean(axis=0), "takes the modulus of the score, not its real part"
    gradients = [
        ("goes up the gradient, not down", -mean),
        ("takes the sum over the m draws, not their mean", m * mean),
        (f"averages {len(here)} answers, not m = {m}", run.answers[here].real.mean(axis=0)),
        (modulus, np.abs(answers).mean(axis=0)),
        (modulus, np.abs(answers.mean(axis=0))),
        ("takes the imaginary part of the score, not its real part", answers.imag.mean(axis=0)),
        ("takes the median or a single one of the m draws, not their mean", np.median(answers.real, axis=0)),
        *(("uses only one of the m draws", answer) for answer in answers.real),
        ("is normalised or clipped to the length η", mean / np.linalg.norm(mean)),
    ]
    neighbours = np.array([0, t - 1, t + 1, -1]) % len(etas)
    return [
        *((words, etas[t] * gradient) for words, gradient in gradients),
        *((f"uses the step size of step {k + 1}: step sizes are shifted", etas[k] * mean) for k in neighbours),
    ]


def _wrong_results(run: RecordedRun, theta: Array, move: Array) -> list[tuple[str, Array]]:
    """Common mistakes in what is returned, each with the move that the last step from ``theta`` seems to make."""
    rows, first_points = np.unique(run.rows, return_index=True)
    path = np.vstack([run.theta[first_points[rows >= 0]], theta - move])
    averaged = "does not give the result: the loop returned the average of the iterates"
    return [
        ("is lost: the loop returned θ_T, not θ_{T+1}", 0 * move),
        *((averaged, theta - iterates.mean(axis=0)) for iterates in (path, path[1:], path[:-1]) if len(iterates) > 1),
    ]


def _points_at(run: RecordedRun, theta: Array) -> Array:
    """The indices of the calls that were made at ``theta``."""
    return np.flatnonzero(np.abs(run.theta - theta).max(axis=1) <= ROUNDING * np.abs(theta).max())
