"""What only the built-in scores have: an offset, a range for the response, and closed forms."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .._util.arrays import Array
from ..method import scores
from ..method.noise.base import Noise
from .equation import ExactMean
from .laws import law_of

PLAINLY = "the corrected score"
RESPONSE_RANGES = {"poisson": (0, np.inf), "logistic": (0, 1), "exponential_loss": (0, 1)}


@dataclass(frozen=True)
class WithOffset:
    """A built-in score whose y has two columns, the response and the offset."""

    score: scores.IndexScore

    def __call__(self, theta: Array, z: Array, y: Array) -> Array:
        response, offset = y[..., 0], y[..., 1]
        return np.asarray(self.score.residual(z @ theta + offset, response)[..., None] * z)


class Method(NamedTuple):
    """How a built-in score is fitted: the score whose root is followed, and its closed form if it has one."""

    score: scores.IndexScore
    exact_mean: ExactMean | None
    in_words: str = PLAINLY


def response_and_offset(score: scores.IndexScore, y: Array | None, offset: Array | None) -> Array:
    """The two columns (n, 2) that ``WithOffset`` takes as y, once the response is checked."""
    if y is None or y.ndim != 1:
        raise ValueError(
            f"y must be one column of numbers for {score!r}, got {None if y is None else y.shape}. "
            f"In a formula, write a response that is text as I(y == 'yes')."
        )
    low, high = RESPONSE_RANGES.get(score.name, (-np.inf, np.inf))
    if outside := np.count_nonzero((y < low) | (y > high)):
        raise ValueError(f"y must lie in [{low}, {high}] for {score!r}, but {outside} of its values do not.")
    return np.column_stack([y, np.zeros_like(y) if offset is None else offset])


def method_for(score: scores.IndexScore, response: Array, noise: Noise, *, additive: bool) -> Method:
    """``additive`` says that the design matrix is the true one plus ``noise``, which the closed forms need.

    The logistic score has poles, so it gives way to an equation that is exactly unbiased under the same model. The
    conditional score is the more efficient of the two, but holds only for a binary response and Gaussian errors.
    """
    if score == scores.logistic and noise.rank:
        if additive and noise.is_gaussian and np.isin(response, (0, 1)).all():
            return Method(score, _conditional_score, "the conditional score, exactly unbiased under the logistic model")
        in_words = "the corrected score of the exponential loss, exactly unbiased under the logistic model"
        return method_for(scores.exponential_loss, response, noise, additive=additive)._replace(in_words=in_words)
    closed_forms = {
        scores.least_squares: _least_squares,  # quadratic in V, so of any law only Ω matters
        scores.poisson: _poisson if noise.is_gaussian else None,
        scores.exponential_loss: _exponential_loss if law_of(noise) else None,
    }
    return Method(score, closed_forms.get(score) if additive else None)


def _least_squares(theta: Array, w: Array, y: Array, noise: Noise) -> Array:
    """(θ'w + offset − y) w − Ωθ."""
    response, offset = y.T
    residual = w @ theta + offset - response
    return np.asarray(residual[:, None] * w - _mixed(theta @ noise.factor, noise))


def _poisson(theta: Array, w: Array, y: Array, noise: Noise) -> Array:
    """(μ − y) w − μ Ωθ, where μ = exp(θ'w + offset − θ'Ωθ / 2)."""
    response, offset = y.T
    mean, shift = _corrected_exp(theta, w, offset, noise)
    return np.asarray((mean - response)[:, None] * w - mean[:, None] * shift)


def _exponential_loss(theta: Array, w: Array, y: Array, noise: Noise) -> Array:
    response, offset = y.T
    rising, shift = _corrected_exp(theta / 2, w, offset / 2, noise)
    falling, _ = _corrected_exp(-theta / 2, w, -offset / 2, noise)  # whose shift is the opposite, as U is symmetric
    return np.asarray(((1 - response) * rising)[:, None] * (w - shift) - (response * falling)[:, None] * (w + shift))


def _conditional_score(theta: Array, w: Array, y: Array, noise: Noise) -> Array:
    """(expit(θ'Δ + offset) − y) Δ, with Δ = w + (y − ½) Ωθ (Stefanski and Carroll, 1987).

    Δ is sufficient for the true row, and given Δ the response follows the logistic model exactly.
    """
    response, offset = y.T
    sufficient = w + (response - 0.5)[:, None] * _mixed(theta @ noise.factor, noise)
    return np.asarray((expit(sufficient @ theta + offset) - response)[:, None] * sufficient)


def _corrected_exp(theta: Array, w: Array, offset: Array, noise: Noise) -> tuple[Array, Array]:
    """μ and b such that exp(θ'z + offset) has the unbiased estimate μ, and z times it has μ (w − b).

    μ is exp(θ'w + offset) over the moment generating function of U, and b is the gradient of that one's logarithm.
    """
    law = law_of(noise)
    assert law is not None
    values, slopes = law.cumulants(theta @ noise.factor)
    return np.exp(w @ theta + offset - values.sum(axis=-1)), _mixed(slopes, noise)


def _mixed(units: Array, noise: Noise) -> Array:
    return np.asarray(np.einsum("...dr,...r->...d", noise.factor, units))
