"""Where the noise can carry a row, and circles that cover that region.

Gaussian U + iV is circularly symmetric, so it reaches the discs about z itself. A bounded U keeps the real part
within a fixed distance of z, while V goes far up and down the imaginary axis. The score then need only be analytic
in that strip, which is covered by a column of discs whose centres are not real.
"""

import numpy as np

from .._util.arrays import Array
from .._util.streams import complex_normal
from ..method.noise.base import Noise
from .score_at import ScoreAt

# Radii as shares of the reach. They are fixed, so that whether a distant pole is reached does not depend on the seed.
RADII = np.concatenate([np.geomspace(1 / 80, 0.2, 5), np.linspace(0.27, 1, 11)])
LEADING_RAYS, RANDOM_RAYS = 2, 4
INSIDE = 0.999  # of a strip's half-width, so that a disc does not touch a singularity on its edge
BLUR = 0.25  # standard deviations in random directions, so that a circle on the leading axis moves every column

Circles = tuple[ScoreAt, Array]  # the centres, and the offset (n, d) of a point on each circle


def circles_in_reach(
    score_at: ScoreAt,
    noise: Noise,
    rng: np.random.Generator,
    sweep: int,
    radii: Array = RADII,
    most_columns: int | None = None,
) -> Circles:
    """Circles that search some rows closely.

    The first six rows get a circle at each of the ``radii``, along one ray. Each noisy column, up to
    ``most_columns``, gets a wide circle about its largest and its smallest value. The next ``sweep`` rows get one wide
    circle each.
    """
    axis, half = score_at.leading_axis(noise), sweep // 2
    rays = np.concatenate([np.tile(_widest(noise, axis), (LEADING_RAYS, 1)), _typical(noise, rng, RANDOM_RAYS)])
    noisy = np.flatnonzero(noise.sd)[:most_columns]
    # In many dimensions a typical draw moves no single column far.
    columns = np.array([_widest(noise, loadings) for loadings in noise.factor[noisy]])
    wide = np.concatenate([columns, columns, np.tile(rays[0], (half, 1)), _typical(noise, rng, half)])

    on_rays = np.repeat(np.arange(len(rays)), len(radii))
    ends = score_at.z[:, noisy].argmax(axis=0), score_at.z[:, noisy].argmin(axis=0)
    centres = score_at.rows(np.concatenate([on_rays, *ends, len(rays) + np.arange(2 * half)]) % len(score_at))
    if noise.is_gaussian:
        along_rays = rays[on_rays] * np.tile(radii, len(rays))[:, None]
        return centres, noise.mix(np.concatenate([along_rays, wide])) + 0j
    heights = np.concatenate([np.tile(np.linspace(0, 1, len(radii)), len(rays)), _some_heights(rng, len(wide))])
    heights[len(on_rays) : len(on_rays) + 2 * len(noisy)] = 0
    return _in_strip(centres, noise, np.concatenate([rays[on_rays], wide]), heights, axis, rng)


def wide_circles(score_at: ScoreAt, noise: Noise, rng: np.random.Generator, axis: Array | None = None) -> Circles:
    """One circle about each row, as wide as the noise reaches: along ``axis`` (rank,), or in random directions."""
    directions = _typical(noise, rng, len(score_at))
    if not noise.is_gaussian:
        if axis is None:
            return _in_strip(score_at, noise, directions, _some_heights(rng, len(score_at)), np.ones(noise.rank), rng)
        directions = np.tile(_widest(noise, axis), (len(score_at), 1))
    elif axis is not None:
        directions = _widest(noise, axis) + BLUR * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    return score_at, noise.mix(directions) + 0j


def reach_in_words(noise: Noise) -> str:
    if noise.is_gaussian:
        return f"out to {noise.reach:g} standard deviations"
    return f"in the strip that the noise reaches, out to {noise.reach:.0f} standard deviations of V"


def _widest(noise: Noise, axis: Array) -> Array:
    """The furthest that the noise goes along an axis of its own coordinates."""
    if noise.is_gaussian:
        return np.asarray(noise.reach * axis / np.linalg.norm(axis))
    return np.asarray(_half_width(noise) * np.sign(axis))


def _typical(noise: Noise, rng: np.random.Generator, count: int) -> Array:
    """Random complex directions (count, rank), as long as the noise gets."""
    draws = complex_normal(rng, (count, noise.rank))
    if not noise.is_gaussian:
        return np.asarray(_half_width(noise) * draws / np.abs(draws))
    length = max(noise.reach, (2 * noise.rank) ** 0.5 + 4)  # a draw's length is near √(2 rank), give or take 0.7
    return np.asarray(length * draws / np.linalg.norm(draws, axis=1, keepdims=True))


def _half_width(noise: Noise) -> float:
    return INSIDE * noise.unit_bound


def _some_heights(rng: np.random.Generator, count: int) -> Array:
    """Shares of the full height. Half are 0, since kinks lie on the real axis."""
    return np.asarray(np.maximum(rng.uniform(-1, 1, count), 0))


def _in_strip(
    centres: ScoreAt, noise: Noise, directions: Array, heights: Array, axis: Array, rng: np.random.Generator
) -> Circles:
    """Each centre goes up one coordinate of V, as far draws do. ``axis`` weights the choice of that coordinate."""
    coordinates = rng.choice(noise.rank, len(centres), p=axis**2 / (axis @ axis))
    shifts = 1j * noise.reach * heights[:, None] * noise.factor.T[coordinates]
    return centres.moved(shifts), noise.mix(directions) + 0j
