"""Searches rows and directions for the score's fastest growth.

A few rows, or one oblique direction, can make the variance infinite. Rows are ranked by the score's size on
two rings. From the steepest, the direction is improved by the power method: far out, log g is close to a
quadratic form, and its gradient is that form's matrix applied to the current direction.
"""

import numpy as np

from .._util.arrays import Array, ratio
from ..method.noise.base import Noise
from .envelope import (
    RADII_PER_DOUBLING,
    TURNS,
    Envelope,
    envelope_along,
    log_peaks,
    radii_for,
    ring_peaks,
    unit_directions,
)
from .reach import RANDOM_RAYS
from .score_at import ScoreAt

# Of two rings. By the second, growth that makes the variance infinite is a factor of e⁶⁴ or more.
DEPTHS = np.array([8, 128])
FEW_TURNS = TURNS[1::7]
POWER_STEPS = 8
# Columns that always get a whole envelope. Any other gets one if the score rises along it by more than this, in
# logarithms. Growth that makes the variance infinite rises by hundreds, or by ten or more before it meets a cap.
STEEPEST_COLUMNS, MILD_RISE = 8, 7.0


def steepest_envelope(score_at: ScoreAt, noise: Noise, rng: np.random.Generator) -> Envelope:
    """The worst envelope over the rows of ``score_at``, and over directions.

    The directions are the leading axis, the steep columns, random ones and, under Gaussian noise, the steepest
    that can be climbed to.
    """
    leading = score_at.leading_axis(noise)
    every_column, *others = noise.draw_axes(rng, RANDOM_RAYS)
    along_leading, row = (_steepest_row(score_at, noise, axis) for axis in (leading, every_column))

    own = row.own_alone(noise)
    axes = [*_steep_columns(row, own), every_column, *others]
    if noise.order > 1 and noise.rank > 1:  # in the 1-norm the worst direction is a single coordinate
        axes.append(_climb(row, own, every_column))
    found = [envelope_along(along_leading, noise, leading), *(envelope_along(row, noise, axis) for axis in axes)]
    return max(found, key=lambda candidate: candidate.severity)


def _steep_columns(row: ScoreAt, noise: Noise) -> Array:
    """The axes (k, rank) of the noisy columns that deserve a whole envelope, by a few points on a few of its rings."""
    axes = noise.factor[noise.factor.any(axis=1)]
    rings = noise.rings(radii_for(noise)[::RADII_PER_DOUBLING], FEW_TURNS)
    peaks = np.array([ring_peaks(row, rings, direction) for direction in unit_directions(noise, axes)])
    rises = np.nan_to_num(peaks.max(axis=1) - peaks[:, 0], nan=np.inf)  # NaN if even the first ring overflows
    steep = rises > MILD_RISE
    steep[np.argsort(-rises)[:STEEPEST_COLUMNS]] = True
    return axes[steep]


def _steepest_row(score_at: ScoreAt, noise: Noise, axis: Array) -> ScoreAt:
    def peaks(rows: ScoreAt, ring: Array) -> Array:
        directions = rows.own(noise).mix(np.tile(axis, (len(rows), 1, 1)))
        blocks = rows.blocks(len(ring))
        return np.concatenate([log_peaks(rows[some], ring[:, None] * directions[some]) for some in blocks])

    inner, outer = noise.rings(noise.radius_at(DEPTHS), FEW_TURNS)
    on_outer = peaks(score_at, outer).round()
    # Rows that overflow or meet a cap on the outer ring tie. They go by their size on the inner one, and then at the
    # row itself: where growth starts far below the score's other terms, its sudden rise hides its order.
    tied = score_at[on_outer == on_outer.max()]
    return tied[np.lexsort((np.abs(tied.clean).max(axis=1), peaks(tied, inner)))[-1:]]


def _climb(row: ScoreAt, noise: Noise, axis: Array) -> Array:
    """A complex direction (rank,) of the noise's own coordinates, uphill from ``axis``."""
    radii = radii_for(noise)[::RADII_PER_DOUBLING]  # the widest that does not overflow is used
    for _ in range(POWER_STEPS):
        axis = axis / np.linalg.norm(axis)
        points = radii[:, None] * TURNS[::2]
        values = np.abs(row.along(noise.mix(axis), points))
        widest = int((values.max(axis=(1, 2)) < row.overflow).cumprod().sum()) - 1
        if widest < 0:
            break
        rise = ratio(values[widest], row.size + values[0].max(axis=0))
        turn, component = np.unravel_index(np.argmax(rise), rise.shape)
        peak = points[widest, turn] * axis

        # By the Cauchy–Riemann equations, the slopes of Re g along the real and imaginary axes give conj(∇g).
        step = row.precision**0.5 * radii[widest]
        at_peak, moves = row.moved(noise.mix(peak[None])), step * noise.factor.T[None]
        along_real, along_imaginary = (at_peak.near(move)[0] - at_peak.clean for move in (moves, 1j * moves))
        gradient = (along_real + 1j * along_imaginary)[:, component]
        overlap = np.vdot(peak, gradient)
        if not 0 < abs(overlap) < np.inf:
            break
        # g's own phase is unknown, but at the peak of a ring the gradient of log|g| points outwards.
        uphill = gradient * (abs(overlap) / overlap)
        axis = peak / np.linalg.norm(peak) + uphill / np.linalg.norm(uphill)
    return axis
