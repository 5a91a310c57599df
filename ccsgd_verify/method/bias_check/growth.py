"""Looks for growth so fast that the corrected score has no mean, which an entire score can have too.

The score's largest value is read on three rings, each rarer than the last. If it rises by more than the noise's
density falls, and shows no sign of slowing, the rarest draws outweigh all others however large the sample is.
"""

import numpy as np

from ..._util.arrays import Array
from ..adapter import Score
from .sample import NoisyRows

ROWS = 16
DEPTHS = np.array([2.0, 8.0, 18.0])  # minus the log density on each ring: 2, 4 and 6 sd of a Gaussian
GAUSSIAN_TURNS = np.exp(1j * np.pi * np.arange(4) / 4)
BOUNDED_TURNS = np.array([1j, -1j])  # only V is unbounded
# Growth of a lower order than the density's decay slows from one pair of rings to the next, to 0.6 or less.
KEEPS_PACE = 0.8


def outgrows_the_noise(score: Score, theta: Array, sample: NoisyRows, rng: np.random.Generator) -> bool:
    """Whether the log of some component rises faster than the log density falls, between both pairs of rings."""
    rows, noise = sample.some(ROWS), sample.noise
    if noise.is_gaussian:
        points = np.sqrt(2 * DEPTHS)[:, None] * GAUSSIAN_TURNS
        axes = rng.standard_normal((ROWS, noise.rank))
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    else:
        points = (DEPTHS / noise.tail_rate)[:, None] * BOUNDED_TURNS
        axes = np.eye(noise.rank)[rng.permutation(max(ROWS, noise.rank))[:ROWS] % noise.rank]
    offsets = points.reshape(1, -1, 1) * rows.noise.mix(axes)[:, None]
    values = rows.near(score, theta, offsets).reshape(ROWS, *points.shape, -1)
    log_peaks = np.log(np.fmax.reduce(np.abs(values), axis=(0, 2)))
    inner, outer = np.diff(log_peaks, axis=0) / np.diff(DEPTHS)[:, None]
    return bool(((inner > 1) & (outer > 1) & (outer > KEEPS_PACE * inner) & np.isfinite(inner)).any())
