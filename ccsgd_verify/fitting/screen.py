"""Looks at every row for a fault, so that the quadrature of the bias spends its effort on the rows that have one.

A branch that few rows take can still decide a parameter, and a uniform sample of the rows would miss it.
"""

import numpy as np

from .._util.arrays import Array
from ..analysis.circles import COARSE, residuals
from ..analysis.reach import REACH, wide_circles
from ..analysis.score_at import ScoreAt
from ..analysis.screening import circle_residuals
from ..method.noise.base import Noise
from .equation import Equation

# The edges of the shells of |U + iV| in which a suspect's bias is sized, in standard deviations. Four draws in a
# million go further, too few to move an estimate.
SHELLS = np.array([0, 1.5, 3, 5])
# Points on a first circle. They clear a polynomial, and exp(θ'z) while the error in θ'z has an sd under about 0.25.
FEW_POINTS = 17
TRIAL_ROWS = 64  # on which so few points are tried, before they are spent on every row


def rough_biases(equation: Equation, standardised: ScoreAt, noise: Noise, rng: np.random.Generator) -> Array:
    """The order of magnitude (n,) of each row's bias, in its largest component. It is 0 where the score is entire.

    ``standardised`` is the equation's score in the coordinates of the Gaussian ``noise``. One wide circle about
    each row finds the suspects. For those, the residual on the outer edge of each shell is weighted by the chance
    of that shell.
    """
    axis, biases = standardised.leading_axis(noise), np.zeros(len(standardised))
    as_written = ScoreAt.of(equation.score, standardised.theta, equation.w, equation.y)  # the cheaper to evaluate
    chances = -np.diff(np.exp(-(SHELLS**2) / 2))
    for block in standardised.blocks(1):
        rows = standardised.rows(block)
        circles = [wide_circles(rows, noise, rng, axis)[1] * (SHELLS[-1] / REACH)]
        if noise.rank > 1:
            # A rare branch may use a column that other rows do not. A random direction moves each column less, so
            # these circles keep their full radius.
            circles.append(wide_circles(rows, noise, rng)[1])
        for offsets in circles:
            suspects = _suspects(as_written.rows(block), equation.noise.rows(block).mix(offsets), rng)
            if not len(suspects):
                continue
            for share, chance in zip(SHELLS[1:] / SHELLS[-1], chances / len(circles), strict=True):
                found = residuals(rows.rows(suspects), share * offsets[suspects], rng, COARSE[:1])
                biases[block][suspects] += chance * np.nan_to_num(np.abs(found.value), posinf=0).max(axis=1)
    return biases


def _suspects(score_at: ScoreAt, offsets: Array, rng: np.random.Generator) -> Array:
    """The positions of the rows whose circles do not clear. A few points are tried first, if they suit the score."""
    rows = np.arange(len(score_at))
    if residuals(score_at.rows(slice(TRIAL_ROWS)), offsets[:TRIAL_ROWS], rng, [FEW_POINTS]).cleared.all():
        rows = np.flatnonzero(~residuals(score_at, offsets, rng, [FEW_POINTS]).cleared)
    return np.asarray(rows[circle_residuals(score_at.rows(rows), offsets[rows], rng) > 0])
