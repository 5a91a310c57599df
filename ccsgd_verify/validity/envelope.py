"""How fast a score grows far from the real axis, beside how fast the noise's density falls.

Let M(r) be the largest |Re g| at distance r from z along one direction. The k-th moment of the corrected score is
finite if M(r)^k times the density falls away along every direction. That is a statement about the limit, so it is
read far beyond any draw, where the lower-order terms of log M are gone.

Growth steeper than exp(r²), as that of two layers of sines, leaves no moment at any noise. But
it may take over only at 40 standard deviations, where no draw ever lands. It is judged by the draws that a run meets.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._util.arrays import Array
from .._util.precision import TINY
from ..method.noise.base import Noise
from .score_at import ScoreAt

RADII_PER_DOUBLING = 4
LEAST_RADIUS, FULL_DEPTH = 0.5, 2048  # in standard deviations, and as ``Noise.depth``: 64 of them for a normal law
CLOSER = 64  # a score that overflows almost at once is read on radii this many times smaller
TURNS = np.exp(2j * np.pi * np.arange(48) / 48)
BORDER = 1e-6  # growth this near the density's decay is level with it, and a level integrand diverges
STRIDE = 2  # radii over which a trend is read: wide enough to drown oscillation
LEAST_RADII = 2 * RADII_PER_DOUBLING + 1  # two doublings, from which the order of growth can be read
LEAST_RISE = 0.5  # in log M over a doubling of the radius; less is no exponential growth
LEAST_TOTAL_RISE = 10  # in log M, over which lower-order terms may still pass for curvature
STEEP_RISE = 3  # in log M from one radius to the next; a cap that stops growth this steep is no real bound
LOWER_ORDER = 0.01  # a growth ratio under this comes from lower-order terms
RUN_DEPTH = 18  # minus the log of the chance of the rarest draw that a run is taken to meet: one in 65 million
LEAST_FALL = np.log(10)  # such draws may carry a tenth of the share of a moment that the most important ones do


@dataclass(frozen=True)
class Envelope:
    """log M(r) about the one row of ``score_at``, along ``direction`` (d,), up to where the score overflows.

    ``growth_ratio`` is the limit of log M over minus the log density, so the k-th moment is finite if k times it
    is under 1. It is NaN if the score overflows too soon to tell. ``capped`` says that the score stops
    growing beyond the last radius, as when an exponent is clipped. ``is_unbearable`` says that it is steeper
    than exp(r²), and a ``proved_order`` that a trace has shown every moment to be finite.
    """

    score_at: ScoreAt
    direction: Array
    radii: Array
    log_peak: Array
    log_density: Array
    growth_ratio: float
    capped: bool = False
    is_unbearable: bool = False
    proved_order: int | None = None

    @property
    def is_proved(self) -> bool:
        return self.proved_order is not None

    def decays(self, power: int) -> bool:
        """Whether M^power times the density is falling at the last radius that could be read."""
        if len(self.radii) < LEAST_RADII:
            return False
        log_integrand = power * self.log_peak + self.log_density
        return bool(log_integrand[-1 - STRIDE] - log_integrand[-1] > -BORDER * self.log_density[-1])

    def fall_in_a_run(self, power: int) -> float:
        """How far log(M^power times the density) falls from its peak to the rarest draw of a run."""
        log_integrand, depths = power * self.log_peak + self.log_density, -self.log_density
        if depths[-1] < RUN_DEPTH:  # the score has overflowed by then
            return -np.inf
        return float(log_integrand[depths < RUN_DEPTH].max() - np.interp(RUN_DEPTH, depths, log_integrand))

    def diverges(self, power: int) -> bool:
        """Whether that moment is surely infinite."""
        in_the_limit = power * self.growth_ratio >= 1 - BORDER and not self.decays(power)
        return in_the_limit and not self.is_proved and not (self.is_unbearable and self.fall_in_a_run(power) > 0)

    def converges(self, power: int) -> bool:
        """Whether that moment is surely finite, or at least settles in a run."""
        in_the_limit = power * self.growth_ratio < 1 and self.decays(power)
        return in_the_limit or self.is_proved or (self.is_unbearable and self.fall_in_a_run(power) >= LEAST_FALL)

    @property
    def severity(self) -> tuple[bool, bool, float, float]:
        """A key that sorts the worst envelope last."""
        growth_ratio = self.growth_ratio if self.growth_ratio > LOWER_ORDER else 0.0
        return self.diverges(2), not self.converges(2), growth_ratio, self.log_peak[-1] - self.log_peak[0]

    @property
    def exponent(self) -> float:
        """a in M ≈ e^{a‖q‖}, in the units of the data."""
        rise_over_a_doubling = self.log_peak[-1] - self.log_peak[-1 - RADII_PER_DOUBLING]
        return float(rise_over_a_doubling / (self.radii[-1] / 2 * np.linalg.norm(self.direction)))

    @property
    def order(self) -> int:
        """0 for polynomial growth, 1 for exponential, 2 for Gaussian, and so on.

        A proof comes first, since a polynomial whose leading term takes over late looks exponential.
        """
        return _order(self.log_peak) if self.proved_order is None else self.proved_order


def envelope(score_at: ScoreAt, noise: Noise, direction: Array) -> Envelope:
    """The envelope about one row, along a ``direction`` (d,) that is one standard deviation long."""
    for radii in (radii_for(noise), radii_for(noise) / CLOSER):
        log_peak = np.maximum.accumulate(ring_peaks(score_at, noise.rings(radii, TURNS), direction))
        log_peak = log_peak[np.isfinite(log_peak)]
        if len(log_peak) >= LEAST_RADII:
            break
    else:
        return Envelope(score_at, direction, radii[:1], np.full(1, np.inf), np.zeros(1), np.nan)

    uncapped = _radii_before_a_cap(log_peak)
    if uncapped < len(log_peak):
        before_the_cap = _fitted(score_at, noise, direction, radii, log_peak[:uncapped])
        if before_the_cap.diverges(2):
            return replace(before_the_cap, capped=True)
    found = _fitted(score_at, noise, direction, radii, log_peak)
    # A score that is close to overflowing at the row itself shows too little of its growth to be judged by.
    is_too_soon = found.diverges(2) and log_peak[-1] - log_peak[0] < LEAST_TOTAL_RISE
    return replace(found, growth_ratio=np.nan) if is_too_soon else found


def envelope_along(score_at: ScoreAt, noise: Noise, axis: Array) -> Envelope:
    """The same along an ``axis`` (rank,) of the noise's own coordinates, of any length."""
    return envelope(score_at, noise, unit_directions(score_at.own_alone(noise), axis))


def unit_directions(noise: Noise, axes: Array) -> Array:
    """The directions (…, d), one standard deviation long, of ``axes`` (…, rank) of the noise's own coordinates."""
    return noise.mix(axes) / np.linalg.norm(axes, noise.order, axis=-1, keepdims=True)


def radii_for(noise: Noise) -> Array:
    """The radii at which an envelope is read."""
    steps = RADII_PER_DOUBLING * np.log2(noise.radius_at(FULL_DEPTH) / LEAST_RADIUS)
    return LEAST_RADIUS * 2 ** (np.arange(round(steps) + 1) / RADII_PER_DOUBLING)


def _fitted(score_at: ScoreAt, noise: Noise, direction: Array, radii: Array, log_peak: Array) -> Envelope:
    radii, last = radii[: len(log_peak)], slice(-1 - 3 * STRIDE, None)
    order, leading = _order(log_peak), np.polyfit(radii[last], log_peak[last], noise.order)[0]
    # Growth of a lower order counts as none: a parabola through a steep line that oscillates may curve either way.
    growth_ratio = max(float(leading / noise.decay), 0.0) if order >= noise.order else 0.0
    return Envelope(score_at, direction, radii, log_peak, -noise.depth(radii), growth_ratio, is_unbearable=order > 2)


def log_peaks(score_at: ScoreAt, offsets: Array) -> Array:
    """log M (n,) over the ``offsets`` (n, k, d) from each row; inf on an overflow.

    Each component counts in units of its own size, so that one on a large scale cannot hide another's growth.
    """
    by_component = np.abs(score_at.near(offsets)).max(axis=1)
    peaks = (by_component / np.where(score_at.size > 0, score_at.size, 1)).max(axis=1)
    return np.where(by_component.max(axis=1) < score_at.overflow, np.log(peaks + TINY), np.inf)


def ring_peaks(row: ScoreAt, rings: Array, direction: Array) -> Array:
    """log M about a single row, on each of the ``rings`` (radii, turns) times a ``direction`` (d,).

    Each ring has its own copy of the row, so that one on which the score raises does not take the others with it.
    """
    return log_peaks(row[[0] * len(rings)], rings[..., None] * direction)


def _radii_before_a_cap(log_peak: Array) -> int:
    """All of them, unless growth that was steep for several radii stops for good.

    For an entire function log M is convex in log r (Hadamard), so its rises never fall. A pole makes one steep rise.
    """
    rises = np.diff(log_peak)
    steepest = int(np.argmax(rises))
    if not LEAST_RADII <= steepest + 1 < len(rises) - 1 or rises[steepest] < STEEP_RISE:
        return len(log_peak)
    sustained = rises[steepest - 2 : steepest].min() > rises[steepest] / 3
    stops = rises[steepest + 2 :].max() < rises[steepest] / 2
    return steepest + 1 if sustained and stops else len(log_peak)


def _order(log_peak: Array) -> int:
    """log M rises 2^order times as much over the last doubling of the radius as over the one before."""
    before, last = np.diff(log_peak[-LEAST_RADII::RADII_PER_DOUBLING])
    return 0 if min(before, last) < LEAST_RISE else max(round(np.log2(last / before)), 0)
