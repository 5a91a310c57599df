"""A score on circles z + e^{iφ} ζ about its rows.

By Cauchy's mean value formula, the mean of an entire g on such a circle is g(z), whatever the offset ζ.
"""

import numpy as np

from .._util.arrays import Array, repeat, take
from .adapter import Score


def score_near(score: Score, theta: Array, z: Array, y: Array | None, offsets: Array) -> Array:
    """Re g (n, k, p) at k offsets (n, k, d) from each of the rows z (n, d)."""
    n, k, dim = offsets.shape
    points = (z[:, None] + offsets).reshape(1, n * k, dim)
    try:
        return score.each(theta[None], points, take(repeat(y, k), None)).reshape(n, k, -1)
    except ArithmeticError:  # where NumPy would return inf, cmath raises
        return np.full((n, k, score.n_params), np.nan)


def around_circles(offsets: Array, count: int, rng: np.random.Generator) -> Array:
    """``count`` evenly spaced rotations (n, count, d) of each of the ``offsets`` (n, d), from a random angle."""
    angles = rng.random((len(offsets), 1)) + np.arange(count) / count
    return np.asarray(np.exp(2j * np.pi * angles)[..., None] * offsets[:, None])
