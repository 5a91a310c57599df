"""The noise that a case is about: the user's own, or a random Ω of one family.

``holomorphy`` and ``growth`` take a random noise as large as the spread of each column. The other checks shrink it
until the score's tails are light enough to measure.
"""

import numpy as np

from .._util.arrays import Array, ratio, root_mean_square
from ..method.noise.base import Noise
from ..method.noise.gaussian import GaussianNoise
from ..method.noise.psd import FAMILIES, random_psd
from ..pilot.pilot import Pilot, noise_scales
from ..results import Verdict
from ..solving.derivatives import nonlinearity
from ..subjects.problem import Problem
from ..validity.budget import SAMPLE_ROWS
from ..validity.score_at import ScoreAt
from .check import CheckContext, Decided
from .effort import Effort

# Of the score in the noise. For exp(θ'z) this is θ'Ωθ = 0.4, beyond which the kurtosis soon outruns any sample.
MOST_NONLINEARITY = 0.31
SMALL_CHANGE = 0.05  # of the score's size: a component that the noise moves less is tame, whatever its shape
SCALES, LAST_RESORT = 0.7 ** np.arange(30), 0.1  # of the full noise; a score with a jump is nonlinear at them all
SMALLEST_SHARE = 0.3  # of the largest affordable noise
MONTE_CARLO_THETAS = 3  # at which a random noise must be affordable, and at which the identity is simulated
EXTREME = 3  # times a component's size: a row whose clean score is larger is weighted down


def every_family(problem: Problem, effort: Effort) -> tuple[str, ...]:
    """The variants of a cheap check: the families of random Ω, or a nameless one for the user's own noise."""
    if problem.noise is not None:
        return ("",)
    return FAMILIES if problem.dim > 1 else ("dense",)


def some_families(problem: Problem, effort: Effort) -> tuple[str, ...]:
    """For the costlier checks: one family at quick effort."""
    return every_family(problem, effort) if effort.tries_every_family else one_family(problem, effort)


def one_family(problem: Problem, effort: Effort) -> tuple[str, ...]:
    """For the costliest checks."""
    return ("dense",) if problem.noise is None else ("",)


def full_noise(context: CheckContext[Pilot]) -> Noise:
    """The user's noise, or a random one as large as the spread of the data."""
    if (stated := context.pilot.noise) is not None:
        if not stated.rank:
            raise Decided(Verdict.SKIPPED, "The noise is zero, so there is nothing to correct.")
        return stated
    scales = noise_scales(context.pilot)
    noisy = np.flatnonzero(scales)
    cov = np.outer(scales, scales)
    cov[np.ix_(noisy, noisy)] *= random_psd(context.rng, len(noisy), family=context.variant)
    return GaussianNoise(cov=cov)


def affordable_noise(context: CheckContext[Pilot]) -> Noise:
    """The user's noise, never rescaled, or a random one small enough for Monte Carlo to measure."""
    noise, pilot, rng = full_noise(context), context.pilot, context.rng
    if pilot.noise is not None:
        return noise
    at_thetas = [
        pilot.score_at(theta, rng, SAMPLE_ROWS) for theta in pilot.thetas_near_centres(rng, MONTE_CARLO_THETAS)
    ]
    draws = noise.draw_offsets(rng, (SAMPLE_ROWS, 1))
    affordable = (scale for scale in SCALES if all(_nearly_linear(rows, scale * draws) for rows in at_thetas))
    scale = next(affordable, LAST_RESORT)
    return noise.scaled(scale * SMALLEST_SHARE ** rng.random())


def row_weights(clean: Array, size: Array) -> Array:
    """Weights (..., 1) that cap the influence of rows whose clean score is extreme.

    They depend on θ and z alone, given which a corrected residual has mean zero, so they bias nothing.
    Clipping the residuals themselves would.
    """
    extremity = ratio(np.abs(clean), size).max(axis=-1, keepdims=True)
    return 1 / np.maximum(extremity / EXTREME, 1)


def noisy_residuals(score_at: ScoreAt, noise: Noise, rng: np.random.Generator, draws: int) -> tuple[Array, Array]:
    """The corrected and the uncorrected score less the clean one, (rows, draws, p), on the same U."""
    noise = score_at.own(noise)
    errors = noise.draw_u(rng, (len(score_at), draws))
    corrected = score_at.near(errors + 1j * noise.draw_v(rng, (len(score_at), draws)))
    return corrected - score_at.clean[:, None], score_at.near(errors) - score_at.clean[:, None]


def _nearly_linear(score_at: ScoreAt, draws: Array) -> bool:
    weights = row_weights(score_at.clean, score_at.size)
    half, whole = (weights * (score_at.near(share * draws)[:, 0] - score_at.clean) for share in (0.5, 1))
    matters = np.flatnonzero(~(root_mean_square(whole) <= SMALL_CHANGE * score_at.size))
    return all(nonlinearity(np.zeros(1), half[:, j], whole[:, j]) <= MOST_NONLINEARITY for j in matters)
