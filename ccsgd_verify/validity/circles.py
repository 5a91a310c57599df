"""Cauchy's mean value formula as a test of holomorphy.

The mean of an analytic g over a circle z + e^{iφ}ζ is g(z). The trapezoidal rule for that mean converges
geometrically, so with enough points only rounding is left. If a pole, a kink or a conjugate lies inside the circle,
the mean converges to something else. A residual therefore counts as a defect only if it stands clear of the
rounding error and stays the same as points are added.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._util.arrays import Array, ratio
from .._util.precision import ROUNDING_ALLOWANCE
from ..method.noise.base import Noise
from ..method.noise.gaussian import around_circles
from .budget import FEW_ROWS
from .reach import circles_in_reach, wide_circles
from .score_at import ScoreAt

# Points on a circle. Nested counts alias alike (77% false flags on exp), so each is prime.
COARSE, FINE = (31, 67, 131), (257, 521, 1031, 2053)
CANCELLATION_ALLOWANCE = 300  # times the rounding error measured at the centre, where large terms may cancel
SUSPECTS_AT_ONCE = 4  # few, because the search ends at the first defect
STEADY_SHARE = 0.1  # of a residual: the most by which it may change with the count of points, and still be a defect
# Shares of the reach: poles need wide circles, and growth can hide a kink on those.
FEW_RADII = np.array([0.05, 0.2, 0.5, 1])
# A circle whose radius is this share of a draw meets a kink about that seldom. To meet one in so many places, and in
# one more, has a chance of one in six million.
TINY_CIRCLE, PLACES = 0.02, 3


@dataclass(frozen=True)
class Residuals:
    """The mean of Re g on each circle, less Re g at its centre. Every array has the shape (circles, p).

    Attributes
    ----------
    scale
        The size of g on the circle.
    threshold
        The largest residual that rounding explains.
    drift
        The most that the residual moved over the last three counts of points.
    """

    value: Array
    scale: Array
    threshold: Array
    drift: Array

    @property
    def finite(self) -> Array:
        """The circles on which the score did not overflow."""
        return np.asarray(np.isfinite(self.value).all(axis=1))

    @property
    def cleared(self) -> Array:
        """The circles on which the mean value property holds."""
        return (np.abs(self.value) <= self.threshold).all(axis=1) & self.finite

    @property
    def failing(self) -> Array:
        """The circles that neither overflowed nor cleared."""
        return self.finite & ~self.cleared

    @property
    def confirmed(self) -> Array:
        """The entries that neither rounding nor aliasing explains."""
        return (np.abs(self.value) > self.threshold) & (self.drift < STEADY_SHARE * np.abs(self.value))

    @property
    def relative(self) -> Array:
        """The residuals as shares of the size of g, which are 1 at most."""
        return np.nan_to_num(ratio(np.abs(self.value), self.scale))

    @property
    def suspects(self) -> Array:
        """The positions of the circles that fail, the likeliest defect first."""
        order = np.argsort(-self.suspicion, kind="stable")
        return order[self.failing[order]]

    @property
    def suspicion(self) -> Array:
        """A residual that is not confirmed is more likely aliasing than a defect, and ranks below all that are."""
        return self.confirmed.any(axis=1) + self.relative.max(axis=1)


@dataclass(frozen=True)
class Defect:
    """A circle about the one row of ``score_at`` on which ``component`` is off by ``share`` of its size."""

    score_at: ScoreAt
    offset: Array
    component: int
    share: float


@dataclass(frozen=True)
class DefectSearch:
    """The first defect among some circles, if any.

    ``largest`` is the largest relative residual, ``threshold`` what rounding explains, and ``unresolved`` the
    number of circles that overflowed or whose mean never settled. ``cleared`` says that some others held.
    """

    defect: Defect | None
    largest: float
    threshold: float
    unresolved: int
    cleared: bool = False


def residuals(score_at: ScoreAt, offsets: Array, rng: np.random.Generator, counts: Sequence[int]) -> Residuals:
    """One circle about each row, through z + ``offsets`` (n, d), with each of the ``counts`` of points in turn.

    A circle gets no more points once it clears.
    """
    scale, rounding = np.zeros_like(score_at.clean), np.zeros_like(score_at.clean)
    last_three = np.full((3, *scale.shape), np.nan)  # the latest first
    pending = np.arange(len(score_at))
    for count in counts:
        last_three[1:, pending] = last_three[:-1, pending]
        last_three[0, pending], scale[pending] = circle_means(score_at[pending], offsets[pending], count, rng)
        value, usual_rounding = last_three[0], ROUNDING_ALLOWANCE * score_at.precision * scale
        if count == counts[0]:
            large = np.flatnonzero((np.abs(value) > usual_rounding).any(axis=1))
            for rows in (large[block] for block in score_at[large].blocks(count)):
                rounding[rows] = score_at[rows].rounding_error(offsets[rows])
        threshold = np.fmax(usual_rounding, CANCELLATION_ALLOWANCE * rounding)
        found = Residuals(value, scale, threshold, drift=np.abs(last_three[1:] - value).max(axis=0))
        pending = np.flatnonzero(found.failing)
        if not len(pending):
            break
    return found


def search_for_defect(
    score_at: ScoreAt, offsets: Array, rng: np.random.Generator, most_suspects: int | None = None
) -> DefectSearch:
    """Look for a defect on one circle about each row.

    Circles that few points do not clear are suspects, and get many points, the likeliest first. Those beyond
    ``most_suspects`` count as unresolved.
    """
    coarse = residuals(score_at, offsets, rng, COARSE)
    suspects = coarse.suspects[:most_suspects]
    unresolved, read = np.count_nonzero(~coarse.cleared), [coarse]
    for start in range(0, len(suspects), SUSPECTS_AT_ONCE):
        some = suspects[start : start + SUSPECTS_AT_ONCE]
        fine = residuals(score_at[some], offsets[some], rng, FINE)
        if fine.confirmed.any():
            shares = fine.confirmed * fine.relative
            row, component = np.unravel_index(np.argmax(shares), shares.shape)
            defect = Defect(score_at[[some[row]]], offsets[some[row]], int(component), float(shares.max()))
            return DefectSearch(defect, defect.share, float(ratio(fine.threshold, fine.scale)[row, component]), 0)
        unresolved -= np.count_nonzero(fine.cleared)
        read.append(fine)
    largest = max(found.relative[found.cleared].max(initial=0) for found in read)
    threshold = max(ratio(found.threshold, found.scale)[found.cleared].max(initial=0) for found in read)
    return DefectSearch(None, float(largest), float(threshold), int(unresolved), int(unresolved) < len(score_at))


def quick_search(score_at: ScoreAt, noise: Noise, rng: np.random.Generator) -> DefectSearch:
    """Within the noise's reach of the first few rows."""
    circles = circles_in_reach(score_at, noise, rng, FEW_ROWS, FEW_RADII, most_columns=2 * FEW_ROWS)
    return search_for_defect(*circles, rng, FEW_ROWS // 2)


def suspect_circles(
    score_at: ScoreAt, noise: Noise, rng: np.random.Generator, *, along_leading_axis: bool
) -> tuple[ScoreAt, Array]:
    """Of one wide circle about each of many rows, a few that do not clear, the worst first: centres and offsets.

    Most rows cost 31 values of the score.
    """
    axis = score_at.leading_axis(noise) if along_leading_axis else None
    kept = []
    for block in score_at.blocks(1):
        centres, offsets = wide_circles(score_at[block], noise, rng, axis)
        found = residuals(centres, offsets, rng, COARSE)
        worst = found.suspects[:FEW_ROWS]
        shifts = centres.z - score_at.z[block]
        kept.append((found.suspicion[worst], block.start + worst, shifts[worst], offsets[worst]))
    suspicion, rows, shifts, offsets = map(np.concatenate, zip(*kept, strict=True))
    worst = np.argsort(-suspicion)[:FEW_ROWS]
    return score_at[rows[worst]].moved(shifts[worst]), offsets[worst]


def defect_everywhere(score_at: ScoreAt, draws: Array, rng: np.random.Generator) -> Defect | None:
    """A row about which even tiny circles fail, wherever they are put, given a draw of U + iV (n, d) for each row.

    That is the mark of a dropped or conjugated imaginary part. A kink, a pole or a cut leaves most places smooth.
    """
    for block in [slice(FEW_ROWS), *score_at.blocks(1)]:  # a few rows first, since the fault is seldom on some only
        rows, offsets = score_at[block], draws[block]
        for counts in (*[COARSE[:1]] * PLACES, COARSE):
            centres = rows.moved(np.exp(2j * np.pi * rng.random()) * offsets / 2)
            found = residuals(centres, TINY_CIRCLE * offsets, rng, counts)
            if len(confirmed := np.argwhere(found.confirmed)):
                row, component = confirmed[0]
                return Defect(centres[[row]], offsets[row], int(component), float(found.relative[row].max()))
            rows, offsets = rows[found.failing], offsets[found.failing]
            if not rows:
                break
    return None


def circle_means(score_at: ScoreAt, offsets: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """The residual and the scale of each circle, from ``count`` points that start at a random angle."""
    means, peaks = np.empty_like(score_at.clean), np.empty_like(score_at.clean)
    for block in score_at.blocks(count):
        values = score_at[block].near(around_circles(offsets[block], count, rng))
        means[block], peaks[block] = values.mean(axis=1), np.abs(values).max(axis=1)
    means[peaks > score_at.overflow] = np.nan
    return means - score_at.clean, peaks + np.abs(score_at.clean) + score_at.size
