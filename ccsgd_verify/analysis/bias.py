"""The bias of the correction under Gaussian noise, by radial quadrature of circle means.

In the noise's own coordinates U + iV is a complex normal vector, whose phase is uniform. So the bias is an average
of the residuals of circles. Along the axis to which the score is most sensitive, the radius has a Rayleigh law and
is integrated on a grid, so that a pole which one draw in 10⁹ would reach is weighed exactly. The other coordinates
are drawn at random.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from .._util.arrays import Array, ratio
from .._util.precision import ROUNDING_ALLOWANCE
from .._util.streams import complex_normal
from ..method.noise.base import Noise
from .circles import COARSE, FINE, Residuals, residuals
from .reach import REACH
from .score_at import ScoreAt

NEGLIGIBLE = 1e-6  # of the score's size: it would take 10¹² observations to notice
POINTS = COARSE + FINE[:2]  # on a circle

# The rough bound.
SHELLS = np.linspace(0, REACH, 17)  # radii, in standard deviations
RANKING_RADIUS = 5.0  # of the one circle about each row that picks the suspects
TYPICAL_ROWS, SUSPECT_ROWS = 4, 8

# The fine integral, for the rows with the largest bounds.
MOST_REFINED = 4
NODES, GRIDS = 40, 12  # interleaved grids: their spread bounds the error of their mean
MARGIN = 6  # standard errors of that mean; wide, because twelve values are far from normal
NEIGHBOURS = 9  # nodes in a median: more than twice as many as graze one pole

# The multiples of the noise between which a harmless one is sought, to 5%.
LEAST_SCALE, MOST_SCALE, BISECTIONS = 0.01, 4.0, 7


@dataclass(frozen=True)
class Bias:
    """The largest bias at the one row of ``score_at``, as a ``share`` of the score's size, give or take ``error``.

    ``absolute`` is the same in the score's own units. ``confirmed`` says that a circle showed a defect.
    """

    score_at: ScoreAt
    component: int
    share: float
    error: float
    absolute: float
    confirmed: bool = False

    @property
    def negligible(self) -> bool:
        """Whether it is surely inside the tolerance."""
        return abs(self.share) + self.error <= tolerance(self.score_at)

    @property
    def matters(self) -> bool:
        """Whether it is surely outside the tolerance."""
        return self.confirmed and abs(self.share) - self.error > tolerance(self.score_at)

    @property
    def severity(self) -> tuple[bool, bool, float]:
        """A key that sorts the worst bias last."""
        return self.matters, not self.negligible, abs(self.share)


def tolerance(score_at: ScoreAt) -> float:
    """The largest bias that counts as none, as a share of the score's size."""
    return max(NEGLIGIBLE, ROUNDING_ALLOWANCE * score_at.precision)


def worst_bias(score_at: ScoreAt, noise: Noise, rng: np.random.Generator) -> Bias:
    """The largest bias over the rows of ``score_at``. A rough bound picks the rows that deserve a fine grid."""
    axis = score_at.leading_axis(noise)
    found = []
    for place, bound in enumerate(_rough_bounds(score_at, noise, axis, rng)):
        refine = place < MOST_REFINED and not bound.negligible
        found.append(_refined(bound.score_at, noise, axis, rng) if refine else bound)
        if bound.negligible or found[-1].matters:
            break
    return max(found, key=lambda bias: bias.severity)


def mean_bias(score_at: ScoreAt, noise: Noise, rng: np.random.Generator) -> tuple[Array, Array, bool]:
    """The bias (p,) averaged over the rows of ``score_at``, its standard error, and whether a circle confirmed it."""
    return _integral(score_at, noise, score_at.leading_axis(noise), rng)


def harmless_scale(score_at: ScoreAt, noise: Noise, rng: np.random.Generator) -> float:
    """The largest multiple of the noise, up to 4, at which the bias is negligible; 0 if that is under 0.01."""
    axis = score_at.leading_axis(noise)

    def is_harmless(scale: float) -> bool:
        return _rough_bounds(score_at, noise.scaled(scale), axis, rng)[0].negligible

    low, high = LEAST_SCALE, MOST_SCALE
    if not is_harmless(low):
        return 0.0
    for _ in range(BISECTIONS):
        middle = (low * high) ** 0.5
        low, high = (middle, high) if is_harmless(middle) else (low, middle)
    return low


def describe(bias: Bias) -> str:
    """The bias in a sentence."""
    if bias.negligible:
        return f"The bias is negligible: at most {abs(bias.share) + bias.error:.0e} of the score's size."
    return (
        f"The bias at this noise is {bias.absolute:.2g} in {bias.score_at.score.component(bias.component)} at "
        f"{bias.score_at.place()}, which is {abs(bias.share):.2g} ± {bias.error:.1g} of the score's size."
    )


def describe_harmless_noise(score_at: ScoreAt, noise: Noise, rng: np.random.Generator) -> str:
    if not (scale := harmless_scale(score_at, noise, rng)):
        return f"It does not fall under {tolerance(score_at):.0e} even at a hundredth of this noise."
    largest_sd = scale * np.sqrt(np.diag(noise.cov).max())
    up_to = f"up to {scale:.2g} times this noise (largest sd {largest_sd:.2g})"
    return f"At that θ it stays under {tolerance(score_at):.0e} {up_to}."


def _rough_bounds(score_at: ScoreAt, noise: Noise, axis: Array, rng: np.random.Generator) -> list[Bias]:
    """Upper bounds for the first rows and for those with a defect in reach, the largest first."""
    wide = residuals(score_at, _offsets(noise, axis, np.full(len(score_at), RANKING_RADIUS), rng), rng, COARSE)
    suspects = np.argsort(-np.where(wide.cleared, 0, wide.relative), kind="stable")[:SUSPECT_ROWS]
    chosen = score_at.rows(np.union1d(np.arange(min(TYPICAL_ROWS, len(score_at))), suspects))

    # A defect's residual grows with the radius, so a shell's outer edge bounds the shell.
    outer_edges, probabilities = SHELLS[1:], -np.diff(np.exp(-(SHELLS**2) / 2))
    on_each_shell = chosen.rows(np.repeat(np.arange(len(chosen)), len(outer_edges)))
    found = _on_circles(on_each_shell, noise, axis, np.tile(outer_edges, len(chosen)), rng)
    by_row = (len(chosen), len(outer_edges), -1)
    bounds, sizes = (probabilities @ values.reshape(by_row) for values in (np.abs(found.value), found.scale))
    # The bias lies between 0 and the bound.
    biases = [_largest(chosen.rows([row]), bounds[row] / 2, bounds[row] / 2, sizes[row]) for row in range(len(chosen))]
    return sorted(biases, key=lambda bias: -(bias.share + bias.error))


def _refined(row: ScoreAt, noise: Noise, axis: Array, rng: np.random.Generator) -> Bias:
    bias, error, confirmed = _integral(row, noise, axis, rng)
    at_one_sd = residuals(row, _offsets(noise, axis, np.ones(1), rng), rng, COARSE[:1])
    return _largest(row, bias, MARGIN * error, at_one_sd.scale[0], confirmed)


def _integral(score_at: ScoreAt, noise: Noise, axis: Array, rng: np.random.Generator) -> tuple[Array, Array, bool]:
    spacing = REACH / (NODES * GRIDS)
    radii = (np.arange(NODES * GRIDS) + rng.random()) * spacing
    found = _on_circles(score_at.rows(rng.integers(len(score_at), size=len(radii))), noise, axis, radii, rng)
    # A circle that grazes a pole never steadies, and its error is unbounded. The residual jumps at that radius,
    # and the median of its neighbours keeps the jump where it is.
    grazing = found.finite & ~found.cleared & ~found.confirmed.any(axis=1)
    values = np.where(grazing[:, None], median_filter(found.value, (NEIGHBOURS, 1)), found.value)
    rayleigh_density = radii * np.exp(-(radii**2) / 2)
    terms = (rayleigh_density * spacing * GRIDS)[:, None] * values
    by_grid = terms.reshape(NODES, GRIDS, -1).sum(axis=0)
    return by_grid.mean(axis=0), by_grid.std(axis=0, ddof=1) / GRIDS**0.5, bool(found.confirmed.any())


def _on_circles(rows: ScoreAt, noise: Noise, axis: Array, radii: Array, rng: np.random.Generator) -> Residuals:
    return residuals(rows, _offsets(noise, axis, radii, rng), rng, POINTS, until_steady=True)


def _offsets(noise: Noise, axis: Array, radii: Array, rng: np.random.Generator) -> Array:
    """Draws of U + iV (n, d) whose coordinate along ``axis`` is replaced by each of the ``radii``."""
    draws = complex_normal(rng, (len(radii), noise.rank))
    return noise.mix(draws + (radii - draws @ axis)[:, None] * axis)


def _largest(row: ScoreAt, bias: Array, error: Array, size_in_noise: Array, confirmed: bool = False) -> Bias:
    """The component that is most surely biased or, if none is, the one that may be biased most."""
    # Where the model fits exactly the clean score vanishes, and only its size under noise is a yardstick.
    size = row.size + np.abs(row.clean[0])
    size = np.where(size > NEGLIGIBLE * size_in_noise, size, np.fmin(size_in_noise, 1 / NEGLIGIBLE))
    shares, errors = ratio(bias, size), np.nan_to_num(ratio(error, size), nan=np.inf)
    at_least = np.nan_to_num(np.abs(shares) - errors, nan=-np.inf)
    at_most = np.nan_to_num(np.abs(shares)) + errors
    worst = int(np.argmax(at_least if at_least.max() > tolerance(row) else at_most))
    return Bias(row, worst, float(np.nan_to_num(shares[worst])), float(errors[worst]), float(bias[worst]), confirmed)
