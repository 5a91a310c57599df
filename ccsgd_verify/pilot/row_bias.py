"""The bias at single rows, as a share of the score's size. The identity claims that it is zero at every one."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from .._util.arrays import ratio
from .._util.precision import ROUNDING_ALLOWANCE
from ..method.noise.base import Noise
from ..stats.estimates import critical_value
from ..validity.bias import DOUBT, affordable_draws, approximate_biases, mean_bias, spread_of
from ..validity.budget import FIRST_DRAWS, MOST_DRAWS
from ..validity.score_at import ScoreAt

NEGLIGIBLE = 1e-6  # of the score's size: it would take 10¹² observations to notice
SCALES = np.geomspace(0.01, 4, 128)  # the multiples of the noise among which a harmless one is sought, 5% apart


@dataclass(frozen=True)
class Bias:
    """The largest bias at the one row of ``score_at``, as a ``share`` of the score's size, give or take ``error``.

    ``absolute`` is the same in the score's own units.
    """

    score_at: ScoreAt
    component: int
    share: float
    error: float
    absolute: float

    @property
    def negligible(self) -> bool:
        """Whether it is surely inside the tolerance."""
        return abs(self.share) + self.error <= tolerance(self.score_at)

    @property
    def matters(self) -> bool:
        """Whether it is surely outside the tolerance."""
        return abs(self.share) - self.error > tolerance(self.score_at)


def tolerance(score_at: ScoreAt) -> float:
    """The largest bias that counts as none, as a share of the score's size."""
    return max(NEGLIGIBLE, ROUNDING_ALLOWANCE * score_at.precision)


def worst_bias(score_at: ScoreAt, noise: Noise, rng: np.random.Generator, draws: int = 4 * FIRST_DRAWS) -> Bias:
    """At the row whose approximate bias is largest, the component that is most surely biased, or else may be most.

    If that settles nothing it takes the most draws, unless it was told to take none beyond the least.
    """
    row = score_at[[np.argmax(approximate_biases(score_at, noise, score_at.size + np.abs(score_at.clean), rng))]]
    bias, error = mean_bias(row, noise, rng, affordable_draws(row, noise, draws))

    # Where the model fits exactly the clean score vanishes, and only its size under noise is a yardstick.
    size, size_in_noise = row.size + np.abs(row.clean[0]), spread_of(row, noise, rng)
    size = np.where(size > NEGLIGIBLE * size_in_noise, size, size_in_noise)
    shares, errors = ratio(bias, size), critical_value(DOUBT / len(bias)) * ratio(error, size)
    at_least, at_most = np.abs(shares) - errors, np.abs(shares) + errors
    worst = int(np.argmax(at_least if at_least.max() > tolerance(row) else at_most))
    found = Bias(row, worst, float(shares[worst]), float(errors[worst]), float(bias[worst]))
    if found.negligible or found.matters or draws in (0, MOST_DRAWS):
        return found
    return worst_bias(row, noise, rng, MOST_DRAWS)


def harmless_scale(score_at: ScoreAt, noise: Noise, rng: np.random.Generator) -> float:
    """The largest multiple of the noise, up to 4, at which the bias is negligible; 0 if that is under 0.01."""

    def is_harmful(scale: float) -> bool:
        return not worst_bias(score_at, noise.scaled(scale), rng, draws=0).negligible

    first = bisect_left(SCALES, True, key=is_harmful)
    return float(SCALES[first - 1]) if first else 0.0


def describe(bias: Bias) -> str:
    """The bias in a sentence."""
    if bias.negligible:
        return f"The bias is negligible: at most {abs(bias.share) + bias.error:.0e} of the score's size."
    return (
        f"The bias at this noise is {bias.absolute:.2g} in {bias.score_at.score.component(bias.component)} at "
        f"{bias.score_at.where}, which is {abs(bias.share):.2g} ± {bias.error:.1g} of the score's size."
    )


def describe_harmless_noise(score_at: ScoreAt, noise: Noise, rng: np.random.Generator) -> str:
    if not (scale := harmless_scale(score_at, noise, rng)):
        return f"It does not fall under {tolerance(score_at):.0e} even at a hundredth of this noise."
    up_to = f"up to {scale:.2g} times this noise (largest sd {scale * noise.sd.max():.2g})"
    return f"At that θ it stays under {tolerance(score_at):.0e} {up_to}."
