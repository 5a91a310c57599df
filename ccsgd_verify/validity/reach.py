"""Circles about some rows, which cover the region that the noise can carry them to."""

import numpy as np

from .._util.arrays import Array
from .._util.streams import complex_normal
from ..method.noise.base import Noise
from .score_at import ScoreAt

# Shares of the reach. They are fixed, so that whether a distant pole is reached does not depend on the seed.
RADII = np.concatenate([np.geomspace(1 / 80, 0.2, 5), np.linspace(0.27, 1, 11)])
LEADING_RAYS, RANDOM_RAYS = 2, 4
BLUR = 0.03  # radians in a random direction, so that a circle on the leading axis moves every column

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

    The first six rows get circles that cover the reach along one ray, at the ``radii`` if they are concentric. Each
    noisy column, up to ``most_columns``, gets a wide circle about its largest and its smallest value, since in many
    dimensions a typical draw moves no single column far. The next ``sweep`` rows get one wide circle each.
    """
    axis, half, shares = score_at.leading_axis(noise), sweep // 2, noise.covering_shares(radii)
    rays = np.concatenate([np.tile(axis, (LEADING_RAYS, 1)), noise.draw_axes(rng, RANDOM_RAYS)])
    on_rays = np.repeat(np.arange(len(rays)), len(shares))
    ends, columns = _ends_of_columns(score_at.z, score_at.own(noise), most_columns)
    wide = np.concatenate([columns, np.tile(axis, (half, 1))])
    circles = (
        noise.circles(rays[on_rays], np.tile(shares, len(rays))),
        noise.circles(wide, np.ones(len(wide))),
        noise.random_circles(rng, half),
    )
    rows = np.concatenate([on_rays, ends, len(rays) + np.arange(2 * half)]) % len(score_at)
    return _about(score_at[rows], noise, *map(np.concatenate, zip(*circles, strict=True)))


def wide_circles(score_at: ScoreAt, noise: Noise, rng: np.random.Generator, axis: Array | None = None) -> Circles:
    """One circle about each row, as wide as the noise reaches: along ``axis`` (rank,), or in random directions."""
    if axis is None:
        return _about(score_at, noise, *noise.random_circles(rng, len(score_at)))
    axes = axis + BLUR * complex_normal(rng, (len(score_at), noise.rank)) / (2 * noise.rank) ** 0.5
    return _about(score_at, noise, *noise.circles(axes, np.ones(len(axes))))


def _ends_of_columns(z: Array, noise: Noise, most: int | None) -> tuple[Array, Array]:
    """The rows with the largest and the smallest of each column's noisy values, and its axis (rank,) on each."""
    columns = np.flatnonzero(noise.largest_sd)[:most]
    values = np.where(noise.sd > 0, z, np.nan)[:, columns]
    ends = np.append(np.nanargmax(values, axis=0), np.nanargmin(values, axis=0))
    return ends, np.broadcast_to(noise.factor, (*z.shape, noise.rank))[ends, np.tile(columns, 2)]


def _about(score_at: ScoreAt, noise: Noise, centres: Array, offsets: Array) -> Circles:
    """From circles in the unit coordinates of each row's own noise."""
    own = score_at.own(noise)
    return score_at.moved(own.mix(centres)), own.mix(offsets) + 0j
