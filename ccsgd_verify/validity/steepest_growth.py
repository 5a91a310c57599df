"""Searches rows and directions for the score's fastest growth.

A few rows, or one oblique direction, can make the variance infinite. Rows are ranked by how much the score grows
between two rings. From the steepest, the direction is improved by the power method: far out, log g is close to a
quadratic form, and its gradient is that form's matrix applied to the current direction.
"""

import numpy as np

from .._util.arrays import Array, ratio
from .._util.streams import complex_normal
from ..method.noise.base import Noise
from .envelope import RADII_PER_DOUBLING, TURNS, Envelope, envelope_along, radii_for, ring_peaks, rings, unit_directions
from .score_at import ScoreAt

# Standard deviations. Between them, growth that makes the variance infinite is a factor of e⁶⁰ or more.
GAUSSIAN_RINGS, BOUNDED_RINGS = np.array([4.0, 16.0]), np.array([16.0, 128.0])
FEW_TURNS = np.exp(2j * np.pi * (np.arange(7) + 0.25) / 7)
RANDOM_RAYS = 2
POWER_STEPS = 8
CLIMBING_RADII = 2.0 ** np.arange(-2, 10)  # the widest that does not overflow is used
# Columns that always get a whole envelope. Any other gets one if the score rises along it by more than this, in
# logarithms. Growth that makes the variance infinite rises by hundreds, or by ten or more before it meets a cap.
STEEPEST_COLUMNS, MILD_RISE = 8, 7.0


def steepest_envelope(score_at: ScoreAt, noise: Noise, rng: np.random.Generator) -> Envelope:
    """The worst envelope over the rows of ``score_at``, and over directions.

    The directions are the leading axis, the steep columns, random ones and, under Gaussian noise, the steepest
    that can be climbed to.
    """
    leading = score_at.leading_axis(noise)
    every_column = complex_normal(rng, (noise.rank,)) if noise.is_gaussian else rng.standard_normal(noise.rank)
    rows = [_steepest_row(score_at, noise, axis) for axis in (leading, every_column)]

    columns = _steep_columns(rows[1], noise)
    candidates = [(rows[0], leading), *((rows[1], axis) for axis in (*columns, every_column))]
    candidates += [(rows[1], axis) for axis in rng.standard_normal((RANDOM_RAYS, noise.rank))]
    if noise.is_gaussian and noise.rank > 1:
        candidates.append((rows[1], _climb(rows[1], noise, every_column)))
    found = [envelope_along(row, noise, axis) for row, axis in candidates]
    return max(found, key=lambda candidate: candidate.severity)


def _steep_columns(row: ScoreAt, noise: Noise) -> Array:
    """The axes (k, rank) of the noisy columns that deserve a whole envelope, by a few points on a few of its rings."""
    axes = noise.factor[noise.factor.any(axis=1)]
    if len(axes) <= STEEPEST_COLUMNS:
        return np.asarray(axes)
    points = rings(noise, radii_for(noise)[::RADII_PER_DOUBLING], FEW_TURNS)
    rises = np.empty(len(axes))
    for column, direction in enumerate(unit_directions(noise, axes)):
        (peaks,) = ring_peaks(row, points, direction)
        rises[column] = np.log(peaks.max() / peaks[0]) if np.isfinite(peaks).all() else np.inf
    # Zero over zero, where the score vanishes all along a column, is no rise.
    rises = np.nan_to_num(rises, nan=0.0, posinf=np.inf)
    steep = rises > MILD_RISE
    steep[np.argsort(-rises)[:STEEPEST_COLUMNS]] = True
    return np.asarray(axes[steep])


def _steepest_row(score_at: ScoreAt, noise: Noise, axis: Array) -> ScoreAt:
    points = rings(noise, GAUSSIAN_RINGS if noise.is_gaussian else BOUNDED_RINGS, FEW_TURNS)
    direction = noise.mix(axis)
    peaks = np.concatenate(
        [ring_peaks(score_at.rows(some), points, direction) for some in score_at.blocks(points.size)]
    )
    inner, outer = np.log(np.clip(peaks, np.finfo(float).tiny, np.finfo(float).max)).T
    # Rows that overflow on the outer ring come first, in the order of their size on the inner one, and then at the
    # row itself. Where an exponential starts far below the score's other terms, its sudden rise looks like curvature.
    overflowed = np.isinf(peaks[:, 1])
    steepness = np.where(overflowed, inner, outer - inner)
    return score_at.rows([np.lexsort((np.abs(score_at.clean).max(axis=1), steepness, overflowed))[-1]])


def _climb(row: ScoreAt, noise: Noise, axis: Array) -> Array:
    """A complex direction (rank,) of the noise's own coordinates, uphill from ``axis``."""
    for _ in range(POWER_STEPS):
        axis = axis / np.linalg.norm(axis)
        points = CLIMBING_RADII[:, None] * TURNS[::2]
        values = np.abs(row.near(points.reshape(1, -1, 1) * noise.mix(axis))).reshape(*points.shape, -1)
        widest = int((values.max(axis=(1, 2)) < row.overflow).cumprod().sum()) - 1
        if widest < 0:
            break
        rise = ratio(values[widest], row.size + values[0].max(axis=0))
        turn, component = np.unravel_index(np.argmax(rise), rise.shape)
        peak = points[widest, turn] * axis

        # By the Cauchy–Riemann equations, the slopes of Re g along the real and imaginary axes give conj(∇g).
        step = row.precision**0.5 * CLIMBING_RADII[widest]
        at_peak, moves = noise.mix(peak), step * noise.factor.T
        here, along_real, along_imaginary = (
            row.near(at_peak + move[None])[0, :, component] for move in (0 * moves[:1], moves, 1j * moves)
        )
        gradient = (along_real - here) + 1j * (along_imaginary - here)
        overlap = np.vdot(peak, gradient)
        if not 0 < abs(overlap) < np.inf:
            break
        # g's own phase is unknown, but at the peak of a ring the gradient of log|g| points outwards.
        uphill = gradient * (abs(overlap) / overlap)
        axis = peak / np.linalg.norm(peak) + uphill / np.linalg.norm(uphill)
    return axis
