"""The corrected built-in scores for m → ∞, and their Jacobians, where the design matrix has an additive error.

Let η = θ'w + offset. Let s be the logarithm of E exp(κθ'U), and κb its gradient in θ: under Gaussian noise and with
κ = 1, s = θ'Ωθ / 2 and b = Ωθ. Then exp(κθ'z) has the unbiased estimate exp(κθ'w − s), and z times it has w − b times
that. So each corrected score is a w + c b, for two numbers a and c that depend on η, s and the response. The chain
rule gives its Jacobian, at the cost of one product of the design matrix with itself.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from .._util.arrays import Array
from ..method.noise.base import Noise
from ..solving.linearisation import Linearisation
from ..solving.preconditioner import Preconditioner
from .data import in_coordinates, row_blocks, weighted_sources
from .laws import GAUSSIAN, law_of


class Terms(NamedTuple):
    """a and c for each row, and their derivatives in η and in s."""

    a: Array
    a_by_index: Array
    a_by_s: Array
    c: Array
    c_by_index: Array
    c_by_s: Array


class Model(NamedTuple):
    """A single-index score. Where s = 0, its ``terms`` are those of the uncorrected one.

    Attributes
    ----------
    terms
        Takes η, s and the response.
    first_index
        Takes the response to a rough η, as the first step of iteratively reweighted least squares does. It is
        None for a user's score, of whose index not even the scale is known.
    kappa
        κ.
    linear
        Whether the score is linear in θ. It is then quadratic in V, so that of any law only Ω matters.
    """

    terms: Callable[[Array, Array | float, Array], Terms]
    first_index: Callable[[Array], Array] | None
    kappa: float = 1.0
    linear: bool = False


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


def _rough_log(counts: Array) -> Array:
    return np.asarray(np.log((counts + counts.mean()) / 2))


def _rough_logit(shares: Array) -> Array:
    return np.asarray(logit((shares + shares.mean()) / 2))


LEAST_SQUARES = Model(_least_squares, np.positive, linear=True)
POISSON = Model(_poisson, _rough_log)
EXPONENTIAL_LOSS = Model(_exponential_loss, _rough_logit, kappa=0.5)
CONDITIONAL_SCORE = Model(_conditional_score, _rough_logit)


class _Block(NamedTuple):
    """Some rows at one θ. ``slopes`` and ``curvatures`` are those of s in each coordinate of the noise."""

    rows: slice
    terms: Terms
    noise: Noise
    slopes: Array
    curvatures: Array


@dataclass(frozen=True)
class ClosedForm:
    """A corrected single-index score on a data set. ``y`` holds the response and the offset."""

    model: Model
    w: Array
    y: Array
    noise: Noise
    weights: Array | None

    def mean(self, theta: Array) -> Array:
        total = np.zeros(len(theta))
        for rows, terms, noise, slopes, _ in self._blocks(theta):
            total += terms.a @ self.w[rows]
            total += terms.c @ noise.mix(slopes) if noise.per_row else terms.c.sum() * noise.mix(slopes)
        return total / len(self.w)

    def linearise(self, preconditioner: Preconditioner, theta: Array) -> Linearisation:
        """Both sides are taken to the preconditioner's ``basis``, since a built-in score's ``left`` is the same.

        Columns are taken to its coordinates before they are multiplied, so one far from its origin keeps its digits.
        """
        basis, kappa = preconditioner.basis, self.model.kappa
        scores, jacobian = np.empty(self.w.shape, order="F"), np.zeros_like(basis)
        for rows, terms, noise, slopes, curvatures in self._blocks(theta):
            w, b = in_coordinates(self.w[rows], basis).T, in_coordinates(np.atleast_2d(noise.mix(slopes)), basis).T
            scores[rows] = (terms.a * w + terms.c * b).T
            jacobian += (terms.a_by_index * w) @ w.T
            if noise.per_row:
                jacobian += (terms.c_by_index * b) @ w.T + kappa * (terms.a_by_s * w + terms.c_by_s * b) @ b.T
            else:  # one b serves every row
                jacobian += np.outer(b, w @ terms.c_by_index)
                jacobian += kappa * np.outer(w @ terms.a_by_s + terms.c_by_s.sum() * b[:, 0], b)
            sources, multiples = weighted_sources(noise, terms.c, curvatures)
            sources = basis.T @ sources
            jacobian += kappa * (multiples * sources) @ sources.T
        return Linearisation(theta, basis, scores, jacobian / len(self.w))

    def _blocks(self, theta: Array) -> Iterator[_Block]:
        law = GAUSSIAN if self.model.linear else law_of(self.noise) or GAUSSIAN
        for rows in row_blocks(self.w):
            noise, (response, offset) = self.noise.rows(rows), self.y[rows].T
            values, slopes, curvatures = law.cumulants(noise.loadings(self.model.kappa * theta))
            terms = self.model.terms(self.w[rows] @ theta + offset, values.sum(axis=-1), response)
            if self.weights is not None:
                terms = Terms(*(term * self.weights[rows] for term in terms))
            yield _Block(rows, terms, noise, slopes, curvatures)
