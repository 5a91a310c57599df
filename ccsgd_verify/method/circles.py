"""A score on circles z + e^{iφ} ζ about its rows.

By Cauchy's mean value formula, the mean of an entire g on such a circle is g(z), whatever the offset ζ. The mean over K
evenly spaced points misses that by rounding, and by aliasing of the Fourier coefficients of order K, 2K, …. Both change
with K, and the gap that a pole, a kink or a conjugate leaves does not. ``verify`` and the bias check of ``ccsgd`` both
measure their gaps here. They differ in what they conclude: the first must clear every circle, and the second acts on
proof alone.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._util.arrays import Array
from .._util.blocks import block_slices
from .adapter import Score

STEADY_SHARE = 0.1  # of a gap: the most by which it may change with the count of points, and still be a defect

# Given a slice of the rows and offsets (n, k, d) from them, Re g there (n, k, p).
NearRows = Callable[[slice, Array], Array]


@dataclass(frozen=True)
class OnCircles:
    """Re g (n, K, p) at K evenly spaced points on each of n circles. Each property has the shape (n, p)."""

    values: Array

    @cached_property
    def mean(self) -> Array:
        return np.asarray(self.values.mean(axis=1))

    @cached_property
    def peak(self) -> Array:
        """The largest size of g on the circle."""
        return np.asarray(np.abs(self.values).max(axis=1))

    @cached_property
    def error(self) -> Array:
        """The error of the mean. Rounding and aliasing also fill the frequencies from K/3 to K/2, so these show it."""
        count = self.values.shape[1]
        return np.asarray(np.abs(np.fft.rfft(self.values, axis=1)[:, count // 3 :]).max(axis=1) / count)


def on_circles(
    near: NearRows, offsets: Array, count: int, n_params: int, rng: np.random.Generator
) -> Iterator[tuple[slice, OnCircles]]:
    """The score at ``count`` points on the circle through each row's offset (n, d), for a block of rows at a time."""
    for block in block_slices(len(offsets), count * max(offsets.shape[1], n_params)):
        yield block, OnCircles(near(block, around_circles(offsets[block], count, rng)))


def is_steady(gap: Array, drift: Array) -> Array:
    """Whether a gap that moved by ``drift`` as points were added is more than aliasing or rounding."""
    return np.asarray(np.abs(drift) < STEADY_SHARE * np.abs(gap))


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
