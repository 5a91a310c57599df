"""The bias that the correction leaves in a function that is not entire, and whether it matters.

The bias at a row is E Re g(z + U + iV) − g(z). Each draw here takes the mean over one coordinate of the noise by a
rule that is exact for an analytic function. So only the defect is left to vary, and a pole that one draw in 10⁹ would
reach is weighed as well as a near one.

A bias matters if it moves an estimate by more than a tenth of its standard error.
"""

from dataclasses import dataclass

import numpy as np

from .._util.arrays import Array, ratio, root_mean_square
from .._util.precision import ROUNDING_ALLOWANCE
from .._util.streams import generator
from .._util.text import two_digits
from ..method.noise.base import Noise
from ..stats.estimates import critical_value
from .budget import FIRST_DRAWS, MOST_DRAWS, MOST_VALUES, SLOWER
from .circles import COARSE, circle_means
from .reach import wide_circles
from .score_at import ScoreAt

TOLERABLE = 0.1  # standard errors: a 95% interval then loses a tenth of a point of coverage
NOMINAL_ROWS = 10_000  # the study whose standard errors a bias is held to, where no data set gives a size
DOUBT = 1e-4  # the chance that a margin is too narrow for some component

# Points on a circle. From a random angle the mean of any number is unbiased. That of fewer than reach² varies with the
# analytic part of the score too, which hides a distant pole, but leaves more draws for a bias that is plain.
MANY_TURNS, FEW_TURNS = 64, 16
SHELLS = np.linspace(1, 0, 9)  # shares of the reach, between which an approximate bias is taken to be constant
SPREAD_DRAWS = 5  # of U at each row, whose median is then carried by no single one


@dataclass(frozen=True)
class Cost:
    """How many standard errors a bias moves each estimate by, give or take a ``margin``."""

    size: Array
    margin: Array

    @classmethod
    def of(cls, bias: Array, error: Array, spread: Array, study_rows: int) -> "Cost":
        """From a bias, its standard error and one row's ``spread``, all in the same units."""
        standard_error = spread / study_rows**0.5
        margin = critical_value(DOUBT / len(bias)) * error
        return cls(ratio(np.abs(bias), standard_error), ratio(margin, standard_error))

    @property
    def matters(self) -> Array:
        return self.size - self.margin > TOLERABLE

    @property
    def is_tolerable(self) -> Array:
        return self.size + self.margin <= TOLERABLE

    @property
    def is_settled(self) -> bool:
        return bool(self.matters.any() or self.is_tolerable.all())

    @property
    def in_words(self) -> str:
        """Of a bias that is not shown to be tolerable."""
        if self.matters.any():
            return f"it moves an estimate by {two_digits(self.size[self.matters].max())} standard errors"
        return f"it may move an estimate by {two_digits(np.max(self.size + self.margin))} standard errors"


def cost_of_bias(
    score_at: ScoreAt, noise: Noise, study_rows: int, biases: Array, rng: np.random.Generator, *, sharp: bool
) -> Cost:
    """That of the mean bias over some rows, given their ``approximate_biases``, with more draws until it is settled.

    Each component must be one row's effect on an estimate, up to a constant factor. For a ``sharp`` figure, the
    rows must be a whole data set, and all the draws are taken at once.
    """
    # Rows that are noisy already spread less without a second error.
    spread = np.minimum(spread_of(score_at, noise, rng), score_at.clean.std(axis=0) if sharp else np.inf)
    # Half of the rows are drawn by their approximate biases and half evenly, so that no weight exceeds 2.
    importance = 1 + ratio(biases, biases.mean())
    chances = importance / importance.sum()
    most = affordable_draws(score_at, noise, MOST_DRAWS)
    draws = most if sharp else FIRST_DRAWS
    while True:
        cost = Cost.of(*mean_bias(score_at, noise, rng, draws, chances), spread, study_rows)
        is_hopeless = cost.margin.max() * (draws / most) ** 0.5 > TOLERABLE
        if cost.is_settled or is_hopeless or draws >= most:
            return cost
        draws = min(4 * draws, most)


def mean_bias(
    score_at: ScoreAt,
    noise: Noise,
    rng: np.random.Generator,
    draws: int,
    chances: Array | None = None,
    axis: Array | None = None,
    turns: int = MANY_TURNS,
) -> tuple[Array, Array]:
    """The bias (p,) averaged over the rows of ``score_at``, and its standard error.

    Rows are drawn by their ``chances`` and weighted back, or else taken in turn. ``axis`` is by default the leading
    one. A draw on which the score is not finite counts as an error of the score's own size.
    """
    n, axis = len(score_at), score_at.leading_axis(noise) if axis is None else axis
    rows = rng.permutation(draws) % n if chances is None else rng.choice(n, draws, p=chances)
    drawn, strata = score_at[rows], (np.arange(draws) + rng.random(draws)) / draws
    terms, unseen = np.empty_like(drawn.clean), 0.0
    for block in drawn.blocks(_points(noise, turns)):
        some, (units, weights) = drawn[block], noise.bias_rule(axis, strata[block], turns, rng)
        values = some.near(some.own(noise).mix(units))
        weights = weights if chances is None else weights / (n * chances[rows[block], None])
        terms[block] = np.einsum("nk,nkp->np", weights, values[:, 1:] - values[:, :1])
        unseen += weights.sum(axis=1) @ ~np.isfinite(terms[block]) / draws
    terms = np.nan_to_num(terms, posinf=0, neginf=0)
    # Neighbours have nearly the same radius, so their differences leave out what the stratification has removed.
    error = root_mean_square(np.diff(terms, axis=0)) / (2 * draws) ** 0.5
    return terms.mean(axis=0), error + unseen * score_at.size


def spread_of(score_at: ScoreAt, noise: Noise, rng: np.random.Generator) -> Array:
    """How much one row's uncorrected score varies (p,), in a way that the fault cannot inflate.

    A pole on the real axis makes the standard deviation over noisy rows as large as it likes. So each row counts by
    its median over a few draws of U, which leaves a rare event or a rare level its full weight.
    """
    blocks = (score_at[block] for block in score_at.blocks(SPREAD_DRAWS))
    values = np.concatenate([some.near(some.own(noise).draw_u(rng, (len(some), SPREAD_DRAWS))) for some in blocks])
    values = np.where(np.isfinite(values), values, score_at.clean[:, None])
    typical = np.median(np.abs(values - np.median(values, axis=1).mean(axis=0)), axis=1)
    return root_mean_square(typical)


def approximate_biases(score_at: ScoreAt, noise: Noise, sizes: Array, rng: np.random.Generator) -> Array:
    """The order of magnitude (n,) of each row's bias, as a share of ``sizes``. It is 0 where a wide circle clears.

    The residual on the outer edge of each shell is weighted by the chance of that shell.
    """
    centres, offsets = wide_circles(score_at, noise, rng, score_at.leading_axis(noise))
    chances = np.diff(noise.chance_beyond(SHELLS))
    biases, rows = np.zeros(len(score_at)), np.arange(len(score_at))
    sizes = np.broadcast_to(sizes, score_at.clean.shape)
    for share, chance in zip(SHELLS, chances, strict=False):
        values, scale = circle_means(centres[rows], share * offsets[rows], COARSE[0], rng)
        biases[rows] += chance * np.nan_to_num(ratio(np.abs(values), sizes[rows]), posinf=0).max(axis=1)
        cleared = (np.abs(values) <= ROUNDING_ALLOWANCE * score_at.precision * scale).all(axis=1)
        if cleared.all():
            break
        rows = rows[~cleared]
    return biases


def affordable_draws(score_at: ScoreAt, noise: Noise, wanted: int, turns: int = MANY_TURNS) -> int:
    """As many of the draws as a wide or a slow score, or a noise whose rule has many points, allows."""
    width = max(noise.dim, score_at.score.n_params)
    points = min(wanted * turns, MOST_VALUES // width) // (SLOWER if score_at.score.is_slow else 1)
    return max(points // _points(noise, turns), FIRST_DRAWS)


def _points(noise: Noise, turns: int) -> int:
    """In one draw of the noise's rule."""
    return noise.bias_rule(np.ones(noise.rank), np.zeros(1), turns, generator(0))[1].size
