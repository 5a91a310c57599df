"""How fast a score grows far from the real axis, beside how fast the noise's density falls."""

from dataclasses import dataclass

import numpy as np

from .._util.arrays import Array
from ..method.noise.base import Noise
from .score_at import ScoreAt

# Standard deviations. The verdict is about the limit, so it is read far out, where lower terms are gone.
RADII = np.geomspace(0.5, 64, 29)
# A density with exponential tails takes 1,024 standard deviations to fall as far as a normal one does in 64.
LONG_RADII = np.geomspace(0.5, 1024, 45)
BORDER = 1e-6  # growth this near the density's decay is level with it, and a level integrand diverges
STRIDE = 2  # of those radii over which a trend is read: wide enough to drown oscillation
TURNS = np.exp(2j * np.pi * np.arange(48) / 48)


@dataclass(frozen=True)
class Envelope:
    """log M(r), where M is the largest |Re g| at distance r along one direction, up to where it overflows.

    ``load`` is the limit of log M over minus the log density. The k-th moment is finite if k · load < 1.
    """

    score_at: ScoreAt
    direction: Array
    radii: Array
    log_peak: Array
    log_density: Array
    load: float

    def decays(self, power: int) -> bool:
        """Whether M^power times the density is falling at the last radius that could be read."""
        integrand = power * self.log_peak + self.log_density
        return len(self.radii) > 2 * STRIDE and bool(
            integrand[-1 - STRIDE] - integrand[-1] > -BORDER * self.log_density[-1]
        )

    def diverges(self, power: int) -> bool:
        return power * self.load >= 1 - BORDER and not self.decays(power)

    def converges(self, power: int) -> bool:
        return power * self.load < 1 and self.decays(power)

    @property
    def severity(self) -> tuple[bool, bool, float, float]:
        load = self.load if self.load > 0.01 else 0.0  # less is lower-order terms
        return self.diverges(2), not self.converges(2), load, self.log_peak[-1] - self.log_peak[0]

    @property
    def exponent(self) -> float:
        """a in M ≈ e^{a‖q‖}, in the units of the data."""
        rise = self.log_peak[-1] - self.log_peak[-1 - 2 * STRIDE]
        return float(rise / (self.radii[-1] - self.radii[-1 - 2 * STRIDE]) / np.linalg.norm(self.direction))

    @property
    def order(self) -> int:
        """0 for polynomial growth, 1 for exponential, 2 for Gaussian, and so on."""
        near, far = np.diff(self.log_peak[[-1 - 4 * STRIDE, -1 - 2 * STRIDE, -1]])
        if min(near, far) < 0.5:
            return 0
        return max(round(np.log(far / near) / np.log(RADII[2 * STRIDE] / RADII[0])), 0)


def steepest_envelope(score_at: ScoreAt, noise: Noise, rng: np.random.Generator, rays: int = 2) -> Envelope:
    """The worst envelope along the leading axis, each column's own, and some random ones."""
    columns = noise.factor[noise.factor.any(axis=1)]
    axes = np.vstack([score_at.leading_axis(noise), columns, rng.standard_normal((rays, noise.rank))])
    # Unit length in the norm on which the density depends.
    axes /= np.linalg.norm(axes, ord=2 if noise.is_gaussian else 1, axis=1, keepdims=True)
    found = [envelope(score_at.rows([k % len(score_at)]), noise, noise.factor @ axis) for k, axis in enumerate(axes)]
    return max(found, key=lambda candidate: candidate.severity)


def envelope(score_at: ScoreAt, noise: Noise, direction: Array) -> Envelope:
    if noise.is_gaussian:
        radii, points, log_density = RADII, RADII[:, None] * TURNS, -(RADII**2) / 2
    else:  # U is bounded, so only the imaginary part travels
        radii, log_density = LONG_RADII, -noise.tail_rate * LONG_RADII
        points = TURNS.real + 1j * radii[:, None] * np.resize([1, -1], len(TURNS))
    peaks = np.abs(score_at.near(points.reshape(1, -1, 1) * direction)).reshape(len(radii), -1).max(axis=1)
    if np.isnan(peaks).all():  # one radius raised, and took the others with it
        peaks = np.array([np.abs(score_at.near(ring[None, :, None] * direction)).max() for ring in points])
    readable = int(np.isfinite(peaks).cumprod().sum())
    log_peak = np.log(np.maximum.accumulate(peaks[:readable]) + np.finfo(float).tiny)
    if readable <= 4 * STRIDE:
        return Envelope(score_at, direction, RADII[:1], np.full(1, np.inf), log_density[:1], np.nan)

    last = slice(-1 - 3 * STRIDE, None)
    radii = radii[:readable]
    if noise.is_gaussian:
        load = 2 * np.polyfit(radii[last], log_peak[last], 2)[0]
    else:
        load = np.polyfit(radii[last], log_peak[last], 1)[0] / noise.tail_rate
    return Envelope(score_at, direction, radii, log_peak, log_density[:readable], max(float(load), 0.0))
