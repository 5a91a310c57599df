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

# The edges of the shells of |U + iV| in which a suspect's bias is sized, in standard deviations. Four draws in a
# million go further.
SHELLS = np.array([0, 1.5, 3, 5])


def rough_biases(score_at: ScoreAt, noise: Noise, rng: np.random.Generator) -> Array:
    """The order of magnitude (n,) of each row's bias, in its largest component. It is 0 where the score is entire.

    One wide circle about each row finds the suspects. For those, the residual on the outer edge of each shell is
    weighted by the chance that the Gaussian ``noise`` falls in that shell.
    """
    chances = -np.diff(np.exp(-(SHELLS**2) / 2))
    biases = np.zeros(len(score_at))
    # A rare branch may depend on a column that the other rows hardly use, so a random direction is tried too.
    axes = [score_at.leading_axis(noise), None] if noise.rank > 1 else [None]
    for axis in axes:
        _, offsets = wide_circles(score_at, noise, rng, axis)
        suspects = np.flatnonzero(circle_residuals(score_at, offsets, rng))
        if not len(suspects):
            continue
        for radius, chance in zip(SHELLS[1:], chances, strict=True):
            found = residuals(score_at.rows(suspects), offsets[suspects] * (radius / REACH), rng, COARSE[:1])
            biases[suspects] += chance * np.nan_to_num(np.abs(found.value), posinf=0).max(axis=1)
    return biases / len(axes)
