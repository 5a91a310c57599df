"""Looks at every row for a fault, so that the quadrature of the bias spends its effort on the rows that have one.

A branch that few rows take can still decide a parameter, and a uniform sample of the rows would miss it.
"""

from collections.abc import Callable

import numpy as np

from .._util.arrays import Array
from .._util.blocks import block_slices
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
AXIS_ROWS = 1024  # they give each component the size against which its sensitivity to the noise is measured


def rough_biases(
    equation: Equation, standardised: Callable[[Array], ScoreAt], noise: Noise, rng: np.random.Generator
) -> Array:
    """The order of magnitude (n,) of each row's bias, in its largest component. It is 0 where the score is entire.

    ``standardised`` gives the equation's score on some rows, in the coordinates of the Gaussian ``noise``. One wide
    circle about each row finds the suspects. For those, the residual on the outer edge of each shell is weighted by
    the chance of that shell.
    """
    biases = np.zeros(len(equation.w))
    first = standardised(np.arange(min(len(biases), AXIS_ROWS)))
    axis, chances = first.leading_axis(noise), -np.diff(np.exp(-(SHELLS**2) / 2))
    for block in block_slices(len(biases), max(equation.noise.dim, equation.score.n_params)):
        some = equation.on_rows(block)
        as_written = ScoreAt.of(some.score, first.theta, some.w, some.y)  # the cheaper to evaluate
        circles = [wide_circles(as_written, noise, rng, axis)[1] * (SHELLS[-1] / REACH)]
        if noise.rank > 1:
            # A rare branch may use a column that other rows do not. A random direction moves each column less, so
            # these circles keep their full radius.
            circles.append(wide_circles(as_written, noise, rng)[1])
        for offsets in circles:
            suspects = _suspects(as_written, some.noise.mix(offsets), rng)
            if not len(suspects):
                continue
            positions = block.start + suspects
            on_suspects = standardised(positions)
            for share, chance in zip(SHELLS[1:] / SHELLS[-1], chances / len(circles), strict=True):
                found = residuals(on_suspects, share * offsets[suspects], rng, COARSE[:1])
                biases[positions] += chance * np.nan_to_num(np.abs(found.value), posinf=0).max(axis=1)
    return biases


def _suspects(score_at: ScoreAt, offsets: Array, rng: np.random.Generator) -> Array:
    """The positions of the rows whose circles do not clear. A few points are tried first, if they suit the score."""
    rows = np.arange(len(score_at))
    if residuals(score_at.rows(slice(TRIAL_ROWS)), offsets[:TRIAL_ROWS], rng, [FEW_POINTS]).cleared.all():
        rows = np.flatnonzero(~residuals(score_at, offsets, rng, [FEW_POINTS]).cleared)
    return np.asarray(rows[circle_residuals(score_at.rows(rows), offsets[rows], rng) > 0])
