"""Chooses the mini-batch of the convergence check, so that its runs stay where theory predicts them."""

from contextlib import suppress

import numpy as np

from ...._util.arrays import Array
from ....method.adapter import Form
from ....method.noise.base import Noise
from ....pilot.pilot import Pilot
from ....pilot.whitened_problem import WhitenedProblem
from ....results import Verdict
from ....solving.derivatives import nonlinearity
from ...check import CheckContext, Decided
from ...noises import affordable_noise
from ...optimum import NO_MINIMUM, whiten
from .run_plans import MANY_PARAMETERS

# The predicted slope is for a linear recursion with additive noise. Over the first and longest step, the mean
# gradient may be this nonlinear, and its variance may grow by this share.
MOST_NONLINEARITY, MOST_EXTRA_VARIANCE = 0.2, 0.08
DOUBLINGS = 4  # of the smallest batch, with one more for each doubling of the parameters beyond ...
FEW_PARAMETERS = 8  # ... this many
SMALLER_SHARES = (5 / 8, 6 / 8)  # of the first doubling that will do
RANDOM_NOISE_SCALES = (1.0, 0.5, 0.25, 0.1)
TRIAL_STEPS, TRIAL_ROWS, STEEPNESS_ROWS = 8, 512, 2048  # the rows are for each step
# For the chart, the uncorrected squared bias should be this many times the last squared error ...
CLEAR_STALL = 16
MOST_FOR_CHART = 8  # ... if that takes at most this many of the smallest batch


def whitened_problem_and_batch(
    context: CheckContext[Pilot], steps: int, first_step: float
) -> tuple[WhitenedProblem, int]:
    """The smallest batch that keeps runs near the optimum. A random Ω is shrunk to suit, and the user's never."""
    pilot, rng, noise = context.pilot, context.rng, affordable_noise(context)
    extra_doublings = max(int(np.log2(pilot.score.n_params / FEW_PARAMETERS)), 0)
    sizes = [context.effort.convergence_least_batch * 2**k for k in range(DOUBLINGS + extra_doublings + 1)]
    for scale in RANDOM_NOISE_SCALES if pilot.noise is None else (1.0,):
        whitened = whiten(pilot, noise.scaled(scale), rng)
        batch = next((size for size in sizes if _stays_linear(whitened, size, first_step, rng)), None)
        if batch is None:
            continue
        if whitened.rank >= MANY_PARAMETERS and batch > sizes[0]:  # costly runs repay a finer choice
            smaller = (int(share * batch) for share in SMALLER_SHARES)
            batch = next((size for size in smaller if _stays_linear(whitened, size, first_step, rng)), batch)
        # In a smaller batch, one steep row would throw a run past the optimum, and such runs would carry the error.
        batch = max(batch, int(np.fmin(first_step * _steepest_row(whitened, batch, rng), sizes[DOUBLINGS])))
        if pilot.noise is not None and pilot.score.form is not Form.ROW and context.effort.shows_uncorrected_stall:
            squared_bias = whitened.naive_bias @ whitened.naive_bias + np.finfo(float).eps
            for_chart = CLEAR_STALL * whitened.rank / (steps * squared_bias)
            batch = max(batch, int(min(for_chart, MOST_FOR_CHART * sizes[0])))
        return whitened, batch
    message = f"Even batches of {sizes[-1]:,} rows throw θ too far from the optimum for a sample to show the rate."
    if pilot.noise is not None and (scale := _bearable_scale(pilot, noise, sizes[-1], first_step, rng)):
        advice = (
            "The corrected score is very noisy beside its curvature, so expect CCSGD to need tiny steps, a large m or "
            f"projection. At {scale:g} times this noise the runs would stay near the optimum."
        )
        raise Decided(Verdict.INCONCLUSIVE, message, advice)
    advice = (
        "Either a few rows carry the curvature, as with a polynomial of high degree, or the objective is nearly flat "
        "there, and the score may have no root at all: check that it has a minimum."
    )
    if pilot.data is None:
        advice += " If a few rare rows carry a parameter, use Problem.from_data, which can draw them more often."
    raise Decided(Verdict.INCONCLUSIVE, f"{message} A tenth of the noise does the same.", advice, NO_MINIMUM)


def _bearable_scale(pilot: Pilot, noise: Noise, batch: int, first_step: float, rng: np.random.Generator) -> float:
    """The first of the smaller multiples of the noise at which the check could run, or 0 if there is none."""
    for scale in RANDOM_NOISE_SCALES[1:]:
        with suppress(Decided):
            if _stays_linear(whiten(pilot, noise.scaled(scale), rng), batch, first_step, rng):
                return scale
    return 0.0


def _stays_linear(whitened: WhitenedProblem, batch: int, first_step: float, rng: np.random.Generator) -> bool:
    steps = first_step * _typical_gradients(whitened, batch, rng)
    batches = whitened.batches(rng, TRIAL_STEPS, TRIAL_ROWS)
    behind, here, ahead = (whitened.by_row("corrected", sign * steps, batches) for sign in (-1, 0, 1))
    bend = nonlinearity(behind.mean(axis=1), here.mean(axis=1), ahead.mean(axis=1))
    extra_variance = (ahead - here).var(axis=1).sum(axis=1).mean() / whitened.rank
    return bool(bend <= MOST_NONLINEARITY and extra_variance <= MOST_EXTRA_VARIANCE)


def _steepest_row(whitened: WhitenedProblem, batch: int, rng: np.random.Generator) -> float:
    """The most that one row's gradient changes along a step, over the step's length. The average row has 1."""
    steps, batches = _typical_gradients(whitened, batch, rng), whitened.batches(rng, TRIAL_STEPS, STEEPNESS_ROWS)
    change = whitened.by_row("corrected", steps, batches) - whitened.by_row("corrected", 0 * steps, batches)
    return float(np.linalg.norm(change, axis=2).max() / np.linalg.norm(steps[0]))


def _typical_gradients(whitened: WhitenedProblem, batch: int, rng: np.random.Generator) -> Array:
    """Random vectors as long as a batch's mean gradient is at the optimum, in the directions where that varies."""
    directions = rng.standard_normal((TRIAL_STEPS, whitened.dim))
    directions[:, : whitened.dim - whitened.rank] = 0
    return np.asarray(directions * (whitened.rank / batch) ** 0.5 / np.linalg.norm(directions, axis=1, keepdims=True))
