"""How far each parameter may sensibly move, in its own units."""

from dataclasses import dataclass

import numpy as np

from .._util.arrays import Array, ratio, root_mean_square
from ..method.adapter import Score
from .derivatives import nonlinearity
from .roots import nan_outside_domain

# A step is too long when its nonlinearity is above this. For exp(θz) on standard normal z that happens near
# θ = 1, and for a score that is linear or quadratic in θ it never does.
MOST_NONLINEARITY = 0.6
# A step should change the score by between these multiples of its size.
LEAST_CHANGE, MOST_CHANGE = 0.01, 10
NO_CHANGE = 1e-6  # of the score's size: the shape of a smaller change is rounding
DECADES = 40  # that a unit may lie from the first guess, each way
SHRINKAGE, TRIES = 0.7, 16  # of a step that is too long, once its decade is known


@dataclass(frozen=True)
class Centre:
    """A value of θ that matters. θ is tried within ``spread`` times the natural steps, ``units``, of it."""

    theta: Array
    units: Array
    spread: float

    def near(self, rng: np.random.Generator, further: float = 1.0) -> Array:
        """A random θ at nearly the full spread, times ``further``."""
        direction = rng.standard_normal(len(self.theta))
        length = further * self.spread * rng.uniform(0.6, 1)
        return np.asarray(self.theta + self.units * direction * (length / np.linalg.norm(direction)))


def parameter_units(score: Score, theta: Array, z: Array, y: Array | None) -> Array:
    """For each parameter, a step that changes the score appreciably, and over which it is roughly linear.

    The first guess is the parameter's own size, or one over its column's. It is moved by powers of ten until the
    change is of the order of the score itself, so that the result does not depend on the parameter's units.
    """
    column_sizes = root_mean_square(z)
    column_sizes[column_sizes == 0] = 1
    one_per_column = len(theta) == len(column_sizes)
    guesses = np.maximum(np.abs(theta), 1 / column_sizes if one_per_column else 1.0)
    here = score(theta, z, y)
    rows = nan_outside_domain(lambda moved: score(moved, z, y), here.shape)
    # Where the model fits exactly the score vanishes, and a tenth of θ's own effect stands for its size.
    size = root_mean_square(here) + 10 * np.nan_to_num(root_mean_square(rows(1.01 * theta) - here))

    def relative_change(j: int, change: Array) -> float:
        """Of the parameter's own component, if that moves at all."""
        changes = ratio(root_mean_square(change), size)
        return float(changes[j] or changes.max())

    def is_short_enough(j: int, length: float) -> bool:
        for step in np.outer([length, -length], np.eye(1, len(theta), j)):
            half, whole = (rows(theta + share * step) - here for share in (0.5, 1.0))
            if not relative_change(j, whole) <= MOST_CHANGE:
                return False
            scale = root_mean_square(here) + root_mean_square(whole)
            half, whole = ratio(half, scale), ratio(whole, scale)
            unmoved = np.linalg.norm(half) + np.linalg.norm(whole) <= NO_CHANGE
            if not (unmoved or nonlinearity(np.zeros(1), half, whole) <= MOST_NONLINEARITY):
                return False
        return True

    def is_too_short(j: int, length: float) -> bool:
        return relative_change(j, rows(theta + length * np.eye(1, len(theta), j)[0]) - here) < LEAST_CHANGE

    def unit(j: int, guess: float) -> float:
        if is_short_enough(j, guess):
            for length in guess * 10.0 ** np.arange(DECADES):
                if not is_too_short(j, length) or not is_short_enough(j, 10 * length):
                    return float(length)
            return guess  # the parameter has no effect here
        # A jump is too nonlinear at every length that moves θ at all.
        shorter = (length for length in guess / 10.0 ** np.arange(1, DECADES) if length > 1e-12 * abs(theta[j]))
        decade = next((length for length in shorter if is_short_enough(j, length)), None)
        if decade is None:
            return guess if one_per_column else float(guess / max(1.0, column_sizes.max()))
        lengths = 10 * decade * SHRINKAGE ** np.arange(1, TRIES)
        return float(next((length for length in lengths if is_short_enough(j, length)), decade))

    return np.array([unit(j, guess) for j, guess in enumerate(guesses)])
