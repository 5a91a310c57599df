"""How far each parameter may sensibly move, in its own units."""

import numpy as np

from .._util.arrays import Array, ratio, root_mean_square
from ..method.adapter import Score
from .derivatives import nonlinearity
from .roots import nan_outside_domain

# A step is too long when its nonlinearity is above this. For exp(θz) on standard normal z that happens near
# θ = 1, and for a score that is linear or quadratic in θ it never does.
MOST_NONLINEARITY = 0.6
SHRINKAGE, TRIES = 0.7, 60  # of a step that is too long
NO_CHANGE = 1e-6  # of the score's size: the shape of a smaller change is rounding


def parameter_units(score: Score, theta: Array, z: Array, y: Array | None) -> Array:
    """For each parameter, a step that changes the score appreciably but does not overflow it."""
    column_sizes = root_mean_square(z)
    column_sizes[column_sizes == 0] = 1
    one_per_column = len(theta) == len(column_sizes)
    guesses = np.maximum(np.abs(theta), 1 / column_sizes if one_per_column else 1.0)
    here = score(theta, z, y)
    rows = nan_outside_domain(lambda moved: score(moved, z, y), here.shape)

    def is_gentle(step: Array) -> bool:
        half, whole = (rows(theta + share * step) - here for share in (0.5, 1.0))
        size = root_mean_square(here) + root_mean_square(whole)
        half, whole = ratio(half, size), ratio(whole, size)
        unmoved = np.linalg.norm(half) + np.linalg.norm(whole) <= NO_CHANGE
        return bool(unmoved or nonlinearity(np.zeros(1), half, whole) <= MOST_NONLINEARITY)

    def unit(axis: Array, guess: float) -> float:
        for length in guess * SHRINKAGE ** np.arange(TRIES):
            if is_gentle(length * axis) and is_gentle(-length * axis):
                return float(length)
        # A jump is nonlinear at every length.
        return guess if one_per_column else float(guess / max(1.0, column_sizes.max()))

    return np.array([unit(axis, guess) for axis, guess in zip(np.eye(len(theta)), guesses, strict=True)])
