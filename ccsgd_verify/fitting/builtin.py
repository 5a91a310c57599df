"""What only the built-in scores have: an offset, a range for the response, and closed forms."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._util.arrays import Array
from ..method import scores
from ..method.noise.base import Noise
from .closed_forms import CONDITIONAL_SCORE, EXPONENTIAL_LOSS, LEAST_SQUARES, POISSON, Model
from .laws import law_of

PLAINLY = "the corrected score"
RESPONSE_RANGES = {"poisson": (0, np.inf), "logistic": (0, 1), "exponential_loss": (0, 1)}
MODELS: dict[object, Model] = {
    scores.least_squares: LEAST_SQUARES,
    scores.poisson: POISSON,
    scores.logistic: CONDITIONAL_SCORE,
    scores.exponential_loss: EXPONENTIAL_LOSS,
}


@dataclass(frozen=True)
class WithOffset:
    """A built-in score whose y has two columns, the response and the offset."""

    score: scores.IndexScore

    def __call__(self, theta: Array, z: Array, y: Array) -> Array:
        response, offset = y[..., 0], y[..., 1]
        return np.asarray(self.score.residual(z @ theta + offset, response)[..., None] * z)


class Method(NamedTuple):
    """How a built-in score is fitted: the score whose root is followed, and whether it has a closed form."""

    score: scores.IndexScore
    has_closed_form: bool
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
    return np.stack([y, np.zeros_like(y) if offset is None else offset]).T


def method_for(score: scores.IndexScore, response: Array, noise: Noise, *, additive: bool) -> Method:
    """``additive`` says that the design matrix is the true one plus ``noise``, which the closed forms need.

    The logistic score has poles, so it gives way to an equation that is exactly unbiased under the same model. The
    conditional score is the more efficient of the two, but holds only for a binary response and Gaussian errors.
    """
    if score == scores.logistic and noise.rank:
        if additive and noise.is_gaussian and ((response == 0) | (response == 1)).all():
            return Method(score, True, "the conditional score, exactly unbiased under the logistic model")
        in_words = "the corrected score of the exponential loss, exactly unbiased under the logistic model"
        return method_for(scores.exponential_loss, response, noise, additive=additive)._replace(in_words=in_words)
    has_closed_form = score == scores.least_squares or not noise.rank or law_of(noise) is not None
    return Method(score, additive and has_closed_form)
