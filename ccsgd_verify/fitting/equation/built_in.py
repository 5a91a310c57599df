"""What only the built-in scores have: an offset, a range for the response, and closed forms."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from ..._util.arrays import Array
from ...method import scores
from ...subjects.rows import Rows
from .index import IndexForm, Terms
from .laws import law_of

PLAINLY = "the corrected score"


@dataclass(frozen=True)
class BuiltIn(IndexForm):
    """A built-in score, whose y has two columns: the response and the offset.

    Attributes
    ----------
    closed_form
        Takes η plus the offset, s, and the response.
    link
        Takes the mean of the response to η.
    bounds
        Of the response.
    in_words
        What the summary calls its equation.
    """

    score: scores.IndexScore
    closed_form: Callable[[Array, Array | float, Array], Terms]
    link: Callable[[Array], Array]
    bounds: tuple[float, float]
    kappa: float = 1.0
    is_linear: bool = False
    in_words: str = PLAINLY

    def __call__(self, theta: Array, z: Array, y: Array) -> Array:
        return self.score.residual(z @ theta + y[..., 1], y[..., 0])[..., None] * z

    def terms(self, index: Array, s: Array | float, y: Array) -> Terms:
        return self.closed_form(index + y[:, 1], s, y[:, 0])

    def first_index(self, y: Array) -> Array:
        """A guess at η, as in the first step of iteratively reweighted least squares. A linear score needs no other."""
        response, offset = y.T
        return self.link(response if self.is_linear else (response + response.mean()) / 2) - offset

    def with_offset(self, y: Array | None, offset: Array | None) -> Array:
        """The two columns (n, 2), once the response is checked."""
        if y is None or y.ndim != 1:
            raise ValueError(
                f"y must be one column of numbers for {self.score!r}, got {None if y is None else y.shape}. "
                f"In a formula, write a response that is text as I(y == 'yes')."
            )
        if outside := np.count_nonzero(y != y.clip(*self.bounds)):
            raise ValueError(
                f"y must lie in {list(self.bounds)} for {self.score!r}, but {outside} of its values do not."
            )
        return np.stack([y, np.zeros_like(y) if offset is None else offset]).T

    def without_poles(self, rows: Rows, *, additive: bool) -> "BuiltIn":
        """The logistic score gives way to an equation that is exactly unbiased under the same model.

        The conditional score is the more efficient of two. It needs a binary response, and a design matrix that is the
        true one plus a Gaussian error. ``additive`` says that it is the true one plus the noise of the ``rows``.
        """
        noise = rows.noise
        if self.score != scores.logistic or not noise.rank:
            return self
        law = law_of(noise)
        if additive and law and law.is_spherical and np.all((rows.y == 0) | (rows.y == 1)):
            return replace(self, in_words="the conditional score, exactly unbiased under the logistic model")
        in_words = "the corrected score of the exponential loss, exactly unbiased under the logistic model"
        return replace(BUILT_IN[scores.exponential_loss], in_words=in_words)


def _least_squares(index: Array, s: Array | float, response: Array) -> Terms:
    """(η − y) w − Ωθ."""
    ones, zeros = np.ones(len(index)), np.zeros(len(index))
    return Terms(index - response, ones, zeros, -ones, zeros, zeros)


def _poisson(index: Array, s: Array | float, response: Array) -> Terms:
    """(μ − y) w − μ b, where μ = exp(η − s)."""
    mean = np.exp(index - s)
    negated = -mean
    return Terms(mean - response, mean, negated, negated, negated, mean)


def _exponential_loss(index: Array, s: Array | float, response: Array) -> Terms:
    """(1 − y) exp(η/2 − s) (w − b) − y exp(−η/2 − s) (w + b), since U is symmetric."""
    rising, falling = (1 - response) * np.exp(index / 2 - s), response * np.exp(-index / 2 - s)
    gap, total = rising - falling, rising + falling
    return Terms(gap, total / 2, -gap, -total, -gap / 2, total)


def _conditional_score(index: Array, s: Array | float, response: Array) -> Terms:
    """(expit(θ'Δ + offset) − y) Δ, with Δ = w + (y − ½) Ωθ (Stefanski and Carroll, 1987).

    Δ is sufficient for the true row, and given Δ the response follows the logistic model exactly.
    """
    side = response - 0.5
    chance = expit(index + 2 * s * side)
    residual, slope = chance - response, chance * (1 - chance)
    sided = side * slope
    return Terms(residual, slope, 2 * sided, side * residual, sided, 2 * side * sided)


BUILT_IN: dict[object, BuiltIn] = {
    model.score: model
    for model in (
        BuiltIn(scores.least_squares, _least_squares, np.positive, (-np.inf, np.inf), is_linear=True),
        BuiltIn(scores.poisson, _poisson, np.log, (0, np.inf)),
        BuiltIn(scores.logistic, _conditional_score, logit, (0, 1)),
        BuiltIn(scores.exponential_loss, _exponential_loss, logit, (0, 1), kappa=0.5),
    )
}
