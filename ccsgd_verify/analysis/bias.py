"""The bias of the correction under Gaussian noise, by radial quadrature of circle means.

In the noise's own coordinates U + iV is a complex normal vector. Its modulus along the axis to which the
score is most sensitive is Rayleigh, and is integrated on a grid, so that a pole which one draw in 10⁹
would reach is weighed exactly. The other coordinates are drawn at random.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from .._util.arrays import Array, ratio
from .._util.precision import ROUNDING_ALLOWANCE
from .._util.streams import complex_normal
from ..method.noise.base import Noise
from .circles import COARSE, FINE, residuals
from .reach import REACH
from .score_at import ScoreAt

NEGLIGIBLE = 1e-6  # of the score's size: it would take 10¹² observations to notice
SHELLS = np.linspace(0, REACH, 17)
NODES, GRIDS = 40, 12  # interleaved grids: their spread bounds the error of their mean
MARGIN = 6  # standard errors of that mean; wide, because twelve values are far from normal
NEIGHBOURS = 9  # nodes in a median: more than twice as many as graze one pole
ROWS, MOST_REFINED = 8, 4  # rows that get a rough bound, and of those a fine grid


@dataclass(frozen=True)
class Bias:
    """The largest bias at the one row of ``score_at``, as a share of the score's size, give or take ``error``.

    ``absolute`` is the same in the score's own units. ``confirmed`` says that a circle confirmed a defect.
    """

    score_at: ScoreAt
    component: int
    share: float
    error: float
    absolute: float
    confirmed: bool = False

    @property
    def negligible(self) -> bool:
        return abs(self.share) + self.error <= tolerance(self.score_at)

    @property
    def matters(self) -> bool:
        return self.confirmed and abs(self.share) - self.error > tolerance(self.score_at)

    @property
    def severity(self) -> tuple[bool, bool, float]:
        return self.matters, not self.negligible, abs(self.share)


def tolerance(score_at: ScoreAt) -> float:
    return max(NEGLIGIBLE, ROUNDING_ALLOWANCE * score_at.precision)


def worst_bias(score_at: ScoreAt, noise: Noise, rng: np.random.Generator) -> Bias:
    """The largest bias over the rows of ``score_at``. A rough bound picks the rows that deserve a fine grid."""
    axis = score_at.leading_axis(noise)
    found = []
    for rank, bound in enumerate(_bounds(score_at, noise, axis, rng)):
        found.append(bound if bound.negligible or rank >= MOST_REFINED else _refined(bound.score_at, noise, axis, rng))
        if bound.negligible or found[-1].matters:
            break
    return max(found, key=lambda bias: bias.severity)


def mean_bias(score_at: ScoreAt, noise: Noise, rng: np.random.Generator) -> tuple[Array, Array, bool]:
    """The bias (p,) averaged over the rows of ``score_at``, its standard error, and whether it is real."""
    return _integral(score_at, noise, score_at.leading_axis(noise), rng)


def harmless_scale(score_at: ScoreAt, noise: Noise, rng: np.random.Generator) -> float:
    """The largest multiple of the noise, up to 4, at which the bias is negligible; 0 if under 0.01."""
    axis = score_at.leading_axis(noise)

    def harmless(scale: float) -> bool:
        return _bounds(score_at, noise.scaled(scale), axis, rng)[0].negligible

    low, high = 0.01, 4.0
    if not harmless(low):
        return 0.0
    for _ in range(7):
        middle = (low * high) ** 0.5
        low, high = (middle, high) if harmless(middle) else (low, middle)
    return low


def describe(bias: Bias) -> str:
    if bias.negligible:
        return f"The bias at this noise is negligible: at most {abs(bias.share) + bias.error:.0e} of the score's size."
    return (
        f"The bias at this noise is {bias.absolute:.2g} in component {bias.component} at {bias.score_at.place()}, "
        f"which is {abs(bias.share):.2g} ± {bias.error:.1g} of the score's size."
    )


def describe_harmless_noise(score_at: ScoreAt, noise: Noise, rng: np.random.Generator) -> str:
    if not (scale := harmless_scale(score_at, noise, rng)):
        return "It does not become negligible even at a hundredth of this noise."
    largest_sd = scale * np.sqrt(np.diag(noise.cov).max())
    return f"It stays under {tolerance(score_at):.0e} up to {scale:.2g} times this noise (largest sd {largest_sd:.2g})."


def _bounds(score_at: ScoreAt, noise: Noise, axis: Array, rng: np.random.Generator) -> list[Bias]:
    """Upper bounds for the first rows and for those with a defect in reach, the largest first."""
    wide = residuals(score_at, _offsets(noise, axis, np.full(len(score_at), 5.0), rng), rng, COARSE)
    suspects = np.argsort(-np.where(wide.cleared, 0, wide.relative), kind="stable")[:ROWS]
    chosen = score_at.rows(np.union1d(np.arange(min(ROWS // 2, len(score_at))), suspects))

    radii = np.tile(SHELLS[1:], len(chosen))
    on_shells = chosen.rows(np.repeat(np.arange(len(chosen)), len(SHELLS) - 1))
    found = residuals(on_shells, _offsets(noise, axis, radii, rng), rng, COARSE + FINE[:2], until_steady=True)
    # A defect's residual grows with the radius, so a shell's outer edge bounds the shell.
    masses = -np.diff(np.exp(-(SHELLS**2) / 2))
    bounds = masses @ np.abs(found.value).reshape(len(chosen), len(masses), -1)
    sizes = masses @ found.scale.reshape(len(chosen), len(masses), -1)
    biases = [_largest(chosen.rows([row]), bounds[row] / 2, bounds[row] / 2, sizes[row]) for row in range(len(chosen))]
    return sorted(biases, key=lambda bias: -(bias.share + bias.error))


def _refined(score_at: ScoreAt, noise: Noise, axis: Array, rng: np.random.Generator) -> Bias:
    bias, error, real = _integral(score_at, noise, axis, rng)
    one_sd = residuals(score_at, _offsets(noise, axis, np.ones(1), rng), rng, COARSE[:1])
    return _largest(score_at, bias, MARGIN * error, one_sd.scale[0], real)


def _integral(score_at: ScoreAt, noise: Noise, axis: Array, rng: np.random.Generator) -> tuple[Array, Array, bool]:
    spacing = REACH / (NODES * GRIDS)
    radii = (np.arange(NODES * GRIDS) + rng.random()) * spacing
    rows = score_at.rows(rng.integers(len(score_at), size=len(radii)))
    found = residuals(rows, _offsets(noise, axis, radii, rng), rng, COARSE + FINE[:2], until_steady=True)
    # A circle that grazes a pole never steadies, and its error is unbounded. A median keeps the step's edge.
    grazing = found.finite & ~found.cleared & ~found.confirmed.any(axis=1)
    values = np.where(grazing[:, None], median_filter(found.value, (NEIGHBOURS, 1)), found.value)
    weights = radii * np.exp(-(radii**2) / 2) * spacing * GRIDS
    grids = (weights[:, None] * values).reshape(NODES, GRIDS, -1).sum(axis=0)
    return grids.mean(axis=0), grids.std(axis=0, ddof=1) / GRIDS**0.5, bool(found.confirmed.any())


def _offsets(noise: Noise, axis: Array, radii: Array, rng: np.random.Generator) -> Array:
    draws = complex_normal(rng, (len(radii), noise.rank))
    return np.asarray((draws + (radii - draws @ axis)[:, None] * axis) @ noise.factor.T)


def _largest(score_at: ScoreAt, bias: Array, error: Array, size_in_noise: Array, real: bool = False) -> Bias:
    # Where the model fits exactly the clean score vanishes, and only its size under noise is a yardstick.
    size = score_at.size + np.abs(score_at.clean[0])
    size = np.where(size > NEGLIGIBLE * size_in_noise, size, np.fmin(size_in_noise, 1 / NEGLIGIBLE))
    shares, errors = ratio(bias, size), np.nan_to_num(ratio(error, size), nan=np.inf)
    surely = np.nan_to_num(np.abs(shares) - errors, nan=-np.inf)
    worst = int(np.argmax(surely if surely.max() > tolerance(score_at) else np.nan_to_num(np.abs(shares)) + errors))
    return Bias(score_at, worst, float(np.nan_to_num(shares[worst])), float(errors[worst]), float(bias[worst]), real)
