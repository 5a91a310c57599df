"""Measures the bias of a score that is not entire, and decides whether it matters.

The bias at a row is E Re g(z + U + iV) − g(z). The noisy rows stand in for the clean ones, and the mean is
taken by Monte Carlo, with more draws until the answer is clear.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._util.arrays import Array, ratio
from ..._util.blocks import block_slices
from ..adapter import Form, Score
from .sample import NoisyRows, spread

# A bias matters above both of these shares: of the bias with no correction, and of the score's spread.
SHARE_OF_UNCORRECTED, SHARE_OF_SD = 0.05, 0.005
CLEAR_OF_TOLERANCE, CLEAR_OF_ZERO = 2, 5  # standard errors
# About a pole of order two or more the mean does not exist, and the standard error never shrinks.
UNSETTLED = 3  # tolerances

FIRST_DRAWS, MOST_DRAWS = 2**10, 2**16
MOST_ROW_DRAWS = 2**13  # for a score that takes one row at a call
MOST_VALUES, MOST_VALUES_ALONG_THETA = 2**21, 2**25  # draws times columns
POINTS_PER_DRAW = 7  # at most: the centre, ±U, and four turns of U + iV
SHIFT = 0.05  # of a draw of U: each draw has a centre of its own, so that the rounding of centres averages out
ROWS_PER_PARAMETER = 8  # with fewer, the correlations between components are mostly noise
RIDGE = 1e-12  # keeps the correlations of collinear components invertible


@dataclass(frozen=True)
class MeanBias:
    """The mean bias in some directions, its standard error, and the bias and spread with no correction."""

    mean: Array
    error: Array
    uncorrected: Array
    sd: Array
    draws: int

    @classmethod
    def of(cls, draws: Array) -> Self:
        """From draws (3, count, directions) of the bias with the correction, the bias without, and the score."""
        corrected, uncorrected, noisy = draws
        count = len(corrected)
        error = corrected.std(axis=0) / count**0.5
        return cls(corrected.mean(axis=0), error, uncorrected.mean(axis=0), noisy.std(axis=0), count)

    @property
    def tolerance(self) -> Array:
        return np.asarray(np.maximum(SHARE_OF_UNCORRECTED * np.abs(self.uncorrected), SHARE_OF_SD * self.sd))

    @property
    def matters(self) -> Array:
        return np.asarray(np.abs(self.mean) > np.maximum(self.tolerance, CLEAR_OF_ZERO * self.error))

    @property
    def rivals_the_uncorrected(self) -> Array:
        """As ``matters``, however small the bias is beside the score's spread."""
        least = np.maximum(SHARE_OF_UNCORRECTED * np.abs(self.uncorrected), CLEAR_OF_ZERO * self.error)
        return np.asarray(np.abs(self.mean) > least)

    @property
    def unsettled(self) -> bool:
        return bool((self.error > UNSETTLED * self.tolerance).any())

    @property
    def decided(self) -> bool:
        size, margin = np.abs(self.mean), CLEAR_OF_TOLERANCE * self.error
        surely_matters = self.matters & (size - margin > self.tolerance)
        return bool(surely_matters.any() or (size + margin <= self.tolerance).all())


def measure_bias(score: Score, theta: Array, sample: NoisyRows, rng: np.random.Generator) -> MeanBias:
    """The bias in each component of the score, then in each one's own part, and then along θ.

    Error attenuates all slopes at once. Among many parameters that bias is small beside the spread of any one
    component, and adds up along θ.
    """
    width = max(sample.noise.dim, len(theta))
    most = MOST_ROW_DRAWS if score.form is Form.ROW else MOST_DRAWS
    parts = list(_draws(score, theta, sample, FIRST_DRAWS, rng))
    directions = _directions(np.concatenate([part[2] for part in parts]), len(sample.w))
    is_gradient = score.n_params == len(theta) > 1
    if is_gradient:
        directions = np.column_stack([directions, theta])

    def in_all_directions(draws: Array) -> Array:
        return np.concatenate([draws, draws @ directions], axis=2)

    def measured(blocks: list[Array], kept: Callable[[Array], Array], limit: int) -> MeanBias:
        """Adds to ``blocks`` what is ``kept`` of further draws, until the answer is clear or there are ``limit``."""
        while not (bias := MeanBias.of(np.concatenate(blocks, axis=1))).decided and bias.draws < limit:
            blocks += map(kept, _draws(score, theta, sample, min(3 * bias.draws, limit - bias.draws), rng))
        return bias

    parts = [in_all_directions(part) for part in parts]
    bias = measured(parts, in_all_directions, min(most, MOST_VALUES // width))
    if bias.decided or bias.matters.any() or not is_gradient:
        return bias
    # A wide score has had few draws. One direction takes little memory, and can have more.
    along_theta = [part[..., -1:] for part in parts]
    further = measured(along_theta, lambda draws: draws @ theta[:, None], min(most, MOST_VALUES_ALONG_THETA // width))
    return further if further.matters.any() else replace(bias, draws=further.draws)


def _draws(score: Score, theta: Array, sample: NoisyRows, count: int, rng: np.random.Generator) -> Iterator[Array]:
    """Blocks (3, draws, p): the bias with the correction, the bias without, and the score at a noisy row.

    Each draw is averaged with its mirror image, which cancels the terms of odd order. Gaussian U + iV may be
    turned by a right angle as well, which cancels those of order two.
    """
    turns = (1, -1, 1j, -1j) if sample.noise.is_gaussian else (1, -1)
    chosen = spread(count, len(sample.w))
    for block in block_slices(count, POINTS_PER_DRAW * max(sample.noise.dim, len(theta))):
        rows = sample.rows(chosen[block])
        centres = rows.w + SHIFT * rows.offsets(rng).real
        offset = rows.offsets(rng)
        offsets = np.stack([0 * offset, offset.real, -offset.real, *(turn * offset for turn in turns)], axis=1)
        values = replace(rows, w=centres).near(score, theta, offsets)
        changes = values - values[:, :1]
        draws = np.array([changes[:, 3:].mean(axis=1), changes[:, 1:3].mean(axis=1), values[:, 1]])
        yield np.where(np.isfinite(draws).all(axis=(0, 2))[:, None], draws, 0)


def _directions(values: Array, rows: int) -> Array:
    """Columns that take from each component of the score the part that the others do not explain.

    With a column far from zero, such as a year, its component is almost a multiple of the intercept's, and a
    bias that moves the slope is lost in its spread. The inverse of the correlations takes that multiple out.
    """
    size = values.shape[1]
    if size == 1 or rows < ROWS_PER_PARAMETER * size:
        return np.empty((size, 0))
    sd = values.std(axis=0)
    standardised = ratio(values - values.mean(axis=0), sd)
    correlations = standardised.T @ standardised / len(values)
    return ratio(np.linalg.inv(correlations + RIDGE * np.eye(size)), sd[:, None])
