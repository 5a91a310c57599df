"""Built-in scores. Each takes one row, a batch, or a batch with a θ per row.

Three are g = (h(θ'z) − y) z. ``least_squares`` has h(a) = a and ``poisson`` has h(a) = exp(a); both are entire.
``logistic`` has h(a) = 1 / (1 + exp(−a)), whose poles make its correction approximate. ``exponential_loss`` is
entire, and estimates the same θ where the logistic model holds.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._util.arrays import Array

__all__ = ["exponential_loss", "least_squares", "logistic", "poisson"]

# Ends the advice wherever a score turns out biased, since the logistic one is the commonest that is.
FOR_LOGISTIC = "For logistic regression, cv.scores.exponential_loss has no poles and estimates the same θ."


@dataclass(frozen=True, repr=False)
class IndexScore(ABC):
    """A score r(θ'z, y) z, called as ``score(theta, z, y)``. ``name`` is its name in ``ccsgd_verify.scores``.

    θ has shape (p,), or (n, p) with one for each row; z has shape (p,) or (n, p), and may be complex; y has
    one value for each row. The result has the shape of z.
    """

    name: str

    @abstractmethod
    def residual(self, index: Any, y: Any) -> Any:
        """r, the derivative of the loss in the index θ'z."""

    def __call__(self, theta: ArrayLike, z: ArrayLike, y: ArrayLike) -> Array:
        theta, z = np.asarray(theta), np.asarray(z)
        index = z @ theta if theta.ndim == 1 else np.einsum("...j,...j->...", z, theta)
        return self.residual(index, np.asarray(y))[..., None] * z

    def __repr__(self) -> str:
        return f"scores.{self.name}"


@dataclass(frozen=True, repr=False)
class SingleIndexScore(IndexScore):
    """The score (h(θ'z) − y) z of a generalised linear model.

    Parameters
    ----------
    name
        Its name in ``ccsgd_verify.scores``.
    mean
        The inverse link h, which must take complex numbers.

    Examples
    --------
    >>> least_squares([1.0, 2.0], [1.0, 1.0], 1.0)
    array([2., 2.])
    """

    mean: Callable[[Array], Array]

    def residual(self, index: Any, y: Any) -> Any:
        return self.mean(index) - y


class ExponentialLoss(IndexScore):
    """The score ((1 − y) exp(θ'z / 2) − y exp(−θ'z / 2)) z, for a response between 0 and 1.

    It is the logistic score times 2 cosh(θ'z / 2), which cancels the poles. That factor does not depend on y, so
    under the logistic model the mean is still zero at the true θ.

    Examples
    --------
    >>> exponential_loss([0.0, 0.0], [1.0, 2.0], 1.0)
    array([-1., -2.])
    """

    @staticmethod
    def residual(index: Any, y: Any) -> Any:
        return (1 - y) * np.exp(index / 2) - y * np.exp(-index / 2)


def _expit(index: Array) -> Array:
    # SciPy's expit has no complex loop, and 1 / (1 + exp(−x)) overflows.
    return (1 + np.tanh(index / 2)) / 2


least_squares = SingleIndexScore("least_squares", np.positive)
poisson = SingleIndexScore("poisson", np.exp)
logistic = SingleIndexScore("logistic", _expit)  # has poles at θ'z = ±iπ, so its correction is approximate
exponential_loss = ExponentialLoss("exponential_loss")
