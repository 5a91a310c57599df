"""How far each parameter may sensibly move, in its own units."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from .._util.arrays import Array, ratio, root_mean_square, take
from .._util.precision import ROUNDING
from ..method.adapter import Score
from .derivatives import ROUGHLY_LINEAR, nonlinearity
from .preconditioner import DECADES

# A step should change the score by between these multiples of its size.
LEAST_CHANGE, MOST_CHANGE = 0.01, 10
NO_CHANGE = np.sqrt(ROUNDING)  # of the score's size: a smaller change curves by its square, which is rounding
SHRINKAGE = 0.7  # of a step that is too long, once its decade is known
# Each parameter takes several calls of the score, so the cost grows as p². Beyond this many, each is measured on the
# rows where its own component is largest, and on some evenly spaced ones that stand for the rest.
MANY_PARAMETERS, LARGEST_ROWS, OTHER_ROWS = 128, 2, 5

Change = Callable[[float], Array]  # from a step in one parameter to the change in the score, (rows, p)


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
        return self.theta + self.units * direction * (length / np.linalg.norm(direction))


def parameter_units(score: Score, theta: Array, z: Array, y: Array | None) -> Array:
    """For each parameter, a step that changes the score appreciably, and over which it is roughly linear.

    The first guess is the parameter's own size, or one over its column's. It is moved by powers of ten until the
    change is of the order of the score itself, so that the result does not depend on the parameter's units.
    """
    column_sizes = root_mean_square(z)
    column_sizes[column_sizes == 0] = 1
    one_per_column = len(theta) == len(column_sizes)
    guesses = np.maximum(np.abs(theta), 1 / column_sizes if one_per_column else 1.0)
    across_a_jump = guesses if one_per_column else guesses / max(1.0, column_sizes.max())

    here = score(theta, z, y)
    score_size = root_mean_square(here)
    # Where the model fits exactly the score vanishes, and a tenth of θ's own effect stands for its size.
    one_percent_further = score.tolerant(1.01 * theta, z, y)
    change_size = score_size + 10 * np.nan_to_num(root_mean_square(one_percent_further - here))

    def changes_on(j: int, rows: Array | slice, weights: Array | float) -> Change:
        """Of the score on these rows, times their weights, when parameter j moves."""
        data, before = (z[rows], take(y, rows)), here[rows]
        axis = np.eye(1, len(theta), j)[0]
        return cache(lambda step: weights * (score.tolerant(theta + step * axis, *data) - before))

    def unit(j: int) -> float:
        change = None
        if len(theta) > MANY_PARAMETERS and len(z) > LARGEST_ROWS + OTHER_ROWS:
            change = changes_on(j, *_stratified_rows(here[:, j]))
        if change is None or not change(guesses[j]).any():  # the parameter may act on the other rows alone
            change = changes_on(j, slice(None), 1.0)
        steps = _StepsOfOneParameter(j, change, score_size, change_size)
        return steps.natural(guesses[j], ROUNDING * abs(theta[j])) or float(across_a_jump[j])

    return np.array([unit(j) for j in range(len(theta))])


def _stratified_rows(component: Array) -> tuple[Array, Array]:
    """A few rows, and weights (rows, 1) with which a root mean square over them estimates that over all rows."""
    largest_first = np.argsort(-np.abs(component))
    others = largest_first[LARGEST_ROWS:]
    middles = (2 * np.arange(OTHER_ROWS) + 1) * len(others) // (2 * OTHER_ROWS)
    stands_for = np.repeat([1, len(others) / OTHER_ROWS], [LARGEST_ROWS, OTHER_ROWS])
    return np.append(largest_first[:LARGEST_ROWS], others[middles]), np.sqrt(stands_for / stands_for.mean())[:, None]


@dataclass(frozen=True)
class _StepsOfOneParameter:
    """Judges steps in parameter j by the ``change`` that they make in the score.

    ``score_size`` is each component's root mean square, and ``change_size`` is what its change is measured against.
    """

    j: int
    change: Change
    score_size: Array
    change_size: Array

    def natural(self, guess: float, shortest: float) -> float | None:
        """The natural step, or None if even the ``shortest`` is too nonlinear, as it is across a jump."""
        if self._is_short_enough(guess):
            for length in guess * 10.0 ** np.arange(DECADES):
                too_short = self._relative(root_mean_square(self.change(length))) < LEAST_CHANGE
                if not too_short or not self._is_short_enough(10 * length):
                    return float(length)
            return guess  # the parameter has no effect here
        shorter = (length for length in guess / 10.0 ** np.arange(1, DECADES) if length > shortest)
        decade = next(filter(self._is_short_enough, shorter), None)
        if decade is None:
            return None
        lengths = decade * 10 ** np.arange(1, 0, np.log10(SHRINKAGE))[1:]
        return float(next(filter(self._is_short_enough, lengths), decade))

    def _relative(self, change: Array) -> float:
        """The change in the parameter's own component, or the largest one if that does not move."""
        shares = ratio(change, self.change_size)
        return float(shares[self.j] or shares.max())

    def _is_short_enough(self, length: float) -> bool:
        for step in (length, -length):
            whole = self.change(step)
            whole_size = root_mean_square(whole)
            if not self._relative(whole_size) <= MOST_CHANGE:
                return False
            weights = ratio(np.ones(1), self.score_size + whole_size)
            half, whole = weights * self.change(step / 2), weights * whole
            unmoved = np.linalg.norm(half) + np.linalg.norm(whole) <= NO_CHANGE
            if not (unmoved or nonlinearity(np.zeros(1), half, whole) <= ROUGHLY_LINEAR):
                return False
        return True
