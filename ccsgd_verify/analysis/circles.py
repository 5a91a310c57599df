"""Cauchy's mean value formula as an instrument.

U + iV is circularly symmetric, so the identity is an average over circles z + e^{iφ} ζ. On each of them
the mean of an entire g equals g(z), to rounding.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._util.arrays import Array, ratio
from .._util.precision import ROUNDING_ALLOWANCE
from .._util.streams import complex_normal
from ..method.noise.base import Noise
from .score_at import ScoreAt

REACH = 8.0  # standard deviations: U + iV goes further once in 10¹⁴ draws
# Points on a circle. Nested counts alias alike (77% false flags on exp), so each is prime.
COARSE, FINE = (31, 67, 131), (257, 521, 1031, 2053)
AGREEMENT = 0.1  # aliasing and rounding change with the count of points; a real residual does not
JITTER_ALLOWANCE = 300  # times the rounding error measured at the centre, where terms may cancel


@dataclass(frozen=True)
class Residuals:
    """The mean of Re g on each circle less g at its centre, with shape (circles, p).

    ``scale`` is the size of g there, ``threshold`` the most that rounding explains, and ``drift`` the
    most that the residual moved over the last three counts of points.
    """

    value: Array
    scale: Array
    threshold: Array
    drift: Array

    @property
    def cleared(self) -> Array:
        return np.asarray((np.abs(self.value) <= self.threshold).all(axis=1) & self.finite)

    @property
    def finite(self) -> Array:
        return np.asarray(np.isfinite(self.value).all(axis=1))

    @property
    def real(self) -> Array:
        """The entries that neither rounding nor aliasing explains."""
        return np.asarray((np.abs(self.value) > self.threshold) & (self.drift < AGREEMENT * np.abs(self.value)))

    @property
    def relative(self) -> Array:
        """The largest residual of each circle, as a share of the size of g."""
        return np.asarray(np.nan_to_num(ratio(np.abs(self.value), self.scale)).max(axis=1))


@dataclass(frozen=True)
class Defect:
    """A circle about the one row of ``score_at`` on which the mean value property fails."""

    score_at: ScoreAt
    offset: Array
    component: int
    share: float


@dataclass(frozen=True)
class DefectSearch:
    """The first defect among some circles, or else the worst of them and how many could not be read."""

    defect: Defect | None
    largest: float
    threshold: float
    unresolved: int


def residuals(
    score_at: ScoreAt,
    offsets: Array,
    rng: np.random.Generator,
    counts: Sequence[int],
    *,
    until_steady: bool = False,
) -> Residuals:
    """One circle about each row of ``score_at``, taking more points until it clears, or if asked is steady."""
    value, scale, jitter = (np.zeros_like(score_at.clean) for _ in range(3))
    earlier = np.full((2, *value.shape), np.nan)
    pending = np.arange(len(score_at))
    for count in counts:
        earlier[1, pending], earlier[0, pending] = (
            earlier[0, pending],
            np.nan if count == counts[0] else value[pending],
        )
        value[pending], scale[pending] = _circle_means(score_at.rows(pending), offsets[pending], count, rng)
        if count == counts[0]:
            rough = np.flatnonzero((np.abs(value) > ROUNDING_ALLOWANCE * score_at.precision * scale).any(axis=1))
            for block in score_at.rows(rough).blocks(count):
                jitter[rough[block]] = score_at.rows(rough[block]).jitter(offsets[rough[block]])
        threshold = np.fmax(ROUNDING_ALLOWANCE * score_at.precision * scale, JITTER_ALLOWANCE * jitter)
        found = Residuals(value, scale, threshold, np.abs(earlier - value).max(axis=0))
        steady = until_steady & ((np.abs(value) <= threshold) | found.real).all(axis=1)
        pending = np.flatnonzero(found.finite & ~found.cleared & ~steady)
        if not len(pending):
            break
    return found


def search_for_defect(score_at: ScoreAt, offsets: Array, rng: np.random.Generator) -> DefectSearch:
    """Look for a defect on one circle about each row. Only suspects get many points, likeliest first."""
    coarse = residuals(score_at, offsets, rng, COARSE)
    suspects = np.flatnonzero(coarse.finite & ~coarse.cleared)
    suspects = suspects[np.lexsort((-coarse.relative[suspects], ~coarse.real[suspects].any(axis=1)))]
    unresolved, read = np.count_nonzero(~coarse.finite), [coarse]
    for start in range(0, len(suspects), 4):
        some = suspects[start : start + 4]
        fine = residuals(score_at.rows(some), offsets[some], rng, FINE)
        if fine.real.any():
            shares = np.where(fine.real, ratio(np.abs(fine.value), fine.scale), 0)
            row, component = np.unravel_index(np.argmax(shares), shares.shape)
            defect = Defect(score_at.rows([some[row]]), offsets[some[row]], int(component), float(shares.max()))
            return DefectSearch(defect, defect.share, float(ratio(fine.threshold, fine.scale)[row, component]), 0)
        unresolved += np.count_nonzero(~fine.cleared)
        read.append(fine)
    largest = max(found.relative.max(where=found.cleared, initial=0) for found in read)
    threshold = max(ratio(found.threshold, found.scale)[found.cleared].max(initial=0) for found in read)
    return DefectSearch(None, float(largest), float(threshold), int(unresolved))


def circles_in_reach(score_at: ScoreAt, noise: Noise, rng: np.random.Generator, sweep: int) -> tuple[ScoreAt, Array]:
    """Rows and offsets: sixteen fixed radii along six rays, then one wide circle about ``sweep`` rows.

    The radii are fixed so that whether a distant pole is reached does not depend on the seed.
    """
    rays = np.concatenate([np.tile(score_at.leading_axis(noise), (2, 1)) * REACH, _typical(rng, 4, noise.rank)])
    fractions = np.concatenate([np.geomspace(0.1 / REACH, 0.2, 5), np.linspace(0.27, 1, 11)])
    along_rays = (rays[:, None] * fractions[:, None]).reshape(-1, noise.rank)
    # Each noisy column at its own full reach: in many dimensions a typical draw moves no column far.
    columns = noise.factor[noise.factor.any(axis=1)]
    columns = REACH * columns / np.linalg.norm(columns, axis=1, keepdims=True)
    wide = np.concatenate([columns, np.tile(rays[0], (sweep // 2, 1)), _typical(rng, sweep // 2, noise.rank)])
    rows = np.concatenate([np.repeat(np.arange(len(rays)), len(fractions)), len(rays) + np.arange(len(wide))])
    return score_at.rows(rows % len(score_at)), np.concatenate([along_rays, wide]) @ noise.factor.T + 0j


def _typical(rng: np.random.Generator, count: int, rank: int) -> Array:
    """Random directions, as long as the noise gets: its length is near √(2 rank), give or take 0.7."""
    draws = complex_normal(rng, (count, rank))
    return np.asarray(draws / np.linalg.norm(draws, axis=1, keepdims=True) * max(REACH, (2 * rank) ** 0.5 + 4))


def _circle_means(score_at: ScoreAt, offsets: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    starts = np.exp(2j * np.pi * rng.random((len(score_at), 1))) * offsets
    turns = np.exp(2j * np.pi * np.arange(count) / count)[:, None]
    means, peaks = np.empty_like(score_at.clean), np.empty_like(score_at.clean)
    for block in score_at.blocks(count):
        values = np.ascontiguousarray(score_at.rows(block).near(starts[block, None] * turns).mT)
        means[block], peaks[block] = values.mean(axis=2), np.abs(values).max(axis=2)
    return means - score_at.clean, peaks + np.abs(score_at.clean) + score_at.size
