"""How far a score that is not entire may move the estimates, in standard errors.

The bias of the corrected score is found by the radial quadrature of ``analysis.bias``, about the observed rows
because the clean ones are unknown. Multiplying it by the inverse Jacobian of the estimating equation gives the
bias of the estimates, to first order.

The quadrature samples the rows. After a screen of them all, it draws those that look biased more often and weights
them down to match (importance sampling), so each counts by its share of the data however few they are.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._util.arrays import Array, take
from ..analysis.bias import mean_bias
from ..analysis.linearisation import Linearisation
from ..analysis.preconditioner import Preconditioner
from ..analysis.score_at import ScoreAt
from ..analysis.shifts import TOLERABLE
from ..method.adapter import Form, Score
from ..method.noise.gaussian import GaussianNoise
from .equation import Equation
from .screen import rough_biases

MARGIN = 4  # standard errors of the quadrature, which samples the rows
MAX_QUADRATURES = 8  # averaged before a bound that is mostly margin is allowed to refuse a fit
# The quadrature is for Gaussian noise. The other laws' V has exponential tails, which a Gaussian of this
# many times the sd outweighs as far out as one draw in 10⁸.
WIDER = 2
UNIFORM_SHARE = 0.5  # of the rows that are drawn, whatever the screen found; so no weight exceeds 2
DRAWN_ROWS = 8192  # so many more than a quadrature uses that drawing them adds little to its error


@dataclass(frozen=True)
class BiasBound:
    """An upper bound on the bias that the correction leaves in the estimates."""

    size: float  # in standard errors, for the parameter that is moved most
    not_entire: bool  # whether a circle within the noise's reach showed that the score is not entire
    worst_row: int | None = None  # the position of the row that looked most biased, if the screen found any

    @property
    def matters(self) -> bool:
        return self.not_entire and not self.size <= TOLERABLE


def screen_rows(
    equation: Equation, preconditioner: Preconditioner, linearisation: Linearisation, rng: np.random.Generator
) -> Array | None:
    """A rough size (n,) for each row's bias at the θ of ``linearisation``, or None if no row is suspect."""
    if equation.exact or equation.model is not None:
        return None
    equation = equation.reduced_at(linearisation.theta)
    rough = rough_biases(equation, _standardised(equation, preconditioner, linearisation), _unit_noise(equation), rng)
    return rough if rough.any() else None


def bias_bound(
    equation: Equation,
    preconditioner: Preconditioner,
    linearisation: Linearisation,
    rough: Array | None,
    rng: np.random.Generator,
) -> BiasBound:
    """The bound at the θ of ``linearisation``, given what ``screen_rows`` found near it.

    Quadratures are repeated until it is clear whether the bias matters.
    """
    if equation.exact or equation.model is not None:
        return BiasBound(0.0, not_entire=False)
    equation = equation.reduced_at(linearisation.theta)
    # Without suspects, the quadrature would draw its few rows from these with the same chances.
    rows = np.arange(len(equation.w))
    if rough is None and len(rows) > DRAWN_ROWS:
        rows = rng.integers(len(rows), size=DRAWN_ROWS)
    score_at, noise = _standardised(equation, preconditioner, linearisation)(rows), _unit_noise(equation)
    worst_row = None if rough is None else int(rough.argmax())
    found = []
    for count in range(1, MAX_QUADRATURES + 1):
        drawn = score_at if rough is None else _importance_sample(score_at, rough, rng)
        found.append(mean_bias(drawn, noise, rng))
        biases, errors, confirmed = zip(*found, strict=True)
        bias = np.abs(np.mean(biases, axis=0))
        margin = MARGIN * np.linalg.norm(errors, axis=0) / count
        bound = BiasBound(float(np.max(bias + margin)), any(confirmed), worst_row)
        if not bound.matters or np.max(bias - margin) > TOLERABLE:
            break
    return bound


def _unit_noise(equation: Equation) -> GaussianNoise:
    """The noise of the standardised score."""
    return GaussianNoise(sd=np.full(equation.noise.rank, 1 if equation.noise.is_gaussian else WIDER))


def _importance_sample(score_at: ScoreAt, rough: Array, rng: np.random.Generator) -> ScoreAt:
    """Rows drawn by their ``rough`` biases, with the score weighted so that its mean is that over all rows."""
    n = len(score_at)
    chances = UNIFORM_SHARE / n + (1 - UNIFORM_SHARE) * rough / rough.sum()
    weights = 1 / (n * chances[:, None])

    def weighted(theta: Array, units: Array, rows: Array) -> Array:
        return np.asarray(score_at.score(theta, units, rows) * weights[rows])

    drawn = rng.choice(n, DRAWN_ROWS, p=chances)
    return ScoreAt.of(replace(score_at.score, function=weighted), score_at.theta, score_at.z[drawn], drawn)


def _standardised(
    equation: Equation, preconditioner: Preconditioner, linearisation: Linearisation
) -> Callable[[Array], ScoreAt]:
    """The score on given rows: z is the noise's own coordinates, y the row's number, and values are standard errors.

    So the quadrature sees one unit noise even where each row has its own.
    """
    bse = np.where(linearisation.bse > 0, linearisation.bse, np.inf)
    to_standard_errors = preconditioner.left @ linearisation.inverse.T @ (linearisation.basis.T / bse)

    def effect_on_estimates(theta: Array, units: Array, rows: Array) -> Array:
        z = equation.w[rows] + equation.noise.rows(rows).mix(units)
        values = equation.score(theta, z, take(equation.y, rows))
        if (weights := equation.sampling.weights) is not None:
            values = values * weights[rows, None]
        return np.asarray(values @ to_standard_errors)

    score = Score(effect_on_estimates, Form.BATCH, len(bse))
    return lambda rows: ScoreAt.of(score, linearisation.theta, np.zeros((len(rows), equation.noise.rank)), rows)
