"""A score on circles z + e^{iφ} ζ about its rows.

By Cauchy's mean value formula, the mean of an entire g on such a circle is g(z), whatever the offset ζ.
"""

import numpy as np

from .._util.arrays import Array
from .adapter import Score


def score_near(score: Score, theta: Array, z: Array, y: Array | None, offsets: Array) -> Array:
    """Re g (n, k, p) at k offsets (n, k, d) from each of the rows z (n, d)."""
    n, k, dim = offsets.shape
    # Offset by offset, so that the sum here, and any mean over the offsets, runs along long stretches of memory.
    points = np.add(z, offsets.swapaxes(0, 1), order="C").reshape(1, k * n, dim)
    responses = None if y is None else np.repeat(y[None], k, axis=0).reshape(1, k * n, *y.shape[1:])
    try:
        return score.each(theta[None], points, responses).reshape(k, n, -1).swapaxes(0, 1)
    except ArithmeticError:  # where NumPy would return inf, cmath raises
        return np.full((n, k, score.n_params), np.nan)


def around_circles(offsets: Array, count: int, rng: np.random.Generator) -> Array:
    """``count`` evenly spaced rotations (n, count, d) of each of the ``offsets`` (n, d), from a random angle."""
    starts = np.exp(2j * np.pi * rng.random((len(offsets), 1))) * offsets
    turns = np.exp(2j * np.pi * np.arange(count) / count)
    return np.asarray(np.multiply.outer(turns, starts)).swapaxes(0, 1)
