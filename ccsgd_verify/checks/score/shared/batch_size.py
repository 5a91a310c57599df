"""Chooses the mini-batch of the convergence check, so that its runs stay where theory predicts them."""

import numpy as np

from ....analysis.derivatives import nonlinearity
from ....analysis.pilot import Pilot
from ....analysis.whitened_problem import WhitenedProblem, gradients
from ....method.adapter import Form
from ....results import Verdict
from ...check import CheckContext, Decided
from ...noises import affordable_noise
from ...optimum import whiten

# The predicted slope is for a linear recursion with additive noise. After the first and longest step,
# the gradient may bend by this share of the step, and its variance may grow by this share.
MOST_BEND, MOST_EXTRA_VARIANCE = 0.2, 0.08
BATCH_DOUBLINGS = 4


def whitened_problem_and_batch(
    context: CheckContext[Pilot], steps: int, first_step: float
) -> tuple[WhitenedProblem, int]:
    """The smallest batch that keeps runs near the optimum. A random Ω shrinks to suit; the user's never."""
    pilot, rng, noise = context.pilot, context.rng, affordable_noise(context)
    smallest = context.effort.convergence_least_batch
    sizes = smallest * 2 ** np.arange(BATCH_DOUBLINGS + 1 + max(int(np.log2(pilot.score.n_params / 8)), 0))
    for scale in (1.0,) if pilot.problem.noise is not None else (1.0, 0.5, 0.25, 0.1):
        whitened = whiten(pilot, noise.scaled(scale), rng)
        batch = next((size for size in sizes.tolist() if _stays_linear(whitened, size, first_step, rng)), None)
        if batch is None:
            continue
        if (
            pilot.problem.noise is not None
            and pilot.score.form is not Form.ROW
            and context.effort.shows_uncorrected_stall
        ):
            # Enough rows, within reason, for the uncorrected bias to stand clear of the error in the report.
            to_show_stall = 16 * whitened.rank / (steps * (whitened.naive_bias @ whitened.naive_bias) + 1e-12)
            batch = max(batch, int(min(to_show_stall, 8 * smallest)))
        return whitened, batch
    raise Decided(
        Verdict.INCONCLUSIVE,
        f"Even batches of {sizes[-1]:,} rows throw θ too far from the optimum for a sample to show the rate.",
        "The corrected score is very noisy beside its curvature, so expect CCSGD to need tiny steps, a large m "
        "or projection. A smaller noise would settle the check.",
    )


def _stays_linear(whitened: WhitenedProblem, batch: int, first_step: float, rng: np.random.Generator) -> bool:
    trials, p = 8, whitened.dim
    steps = rng.standard_normal((trials, p))
    steps *= first_step * (whitened.rank / batch) ** 0.5 / np.linalg.norm(steps, axis=1, keepdims=True)
    # A direction in which the gradient does not vary is never stepped in.
    steps[:, : p - whitened.rank] = 0
    batches = whitened.batches(rng, trials, 512)
    ahead, here, behind = (
        gradients(whitened.pilot, "corrected", whitened.optimum + sign * steps @ whitened.axes.T, batches)
        @ whitened.whitener.T
        for sign in (1, 0, -1)
    )
    bend = nonlinearity(behind.mean(axis=1), here.mean(axis=1), ahead.mean(axis=1))
    extra_variance = (ahead - here).var(axis=1).sum(axis=1).mean() / whitened.rank
    return bool(bend <= MOST_BEND and extra_variance <= MOST_EXTRA_VARIANCE)
