"""Built-in scores, g = (h(θ'z) − y) z. Each takes one row, a batch, or a batch with a θ per row.

``least_squares`` has h(a) = a and ``poisson`` has h(a) = exp(a); both are entire. ``logistic`` has
h(a) = 1 / (1 + exp(−a)), whose poles make its correction approximate.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._util.arrays import Array

__all__ = ["least_squares", "logistic", "poisson"]


@dataclass(frozen=True)
class SingleIndexScore:
    """The score (h(θ'z) − y) z of a generalised linear model, called as ``score(theta, z, y)``.

    θ has shape (p,), or (n, p) with one for each row; z has shape (p,) or (n, p), and may be complex; y has
    one value for each row. The result has the shape of z.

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

    name: str
    mean: Callable[[Array], Array]

    def __call__(self, theta: ArrayLike, z: ArrayLike, y: ArrayLike) -> Array:
        theta, z = np.asarray(theta), np.asarray(z)
        index = z @ theta if theta.ndim == 1 else np.einsum("...j,...j->...", z, theta)
        return np.asarray((self.mean(index) - np.asarray(y))[..., None] * z)

    def __repr__(self) -> str:
        return f"scores.{self.name}"


def _expit(index: Array) -> Array:
    # SciPy's expit has no complex loop, and 1 / (1 + exp(−x)) overflows.
    return np.asarray((1 + np.tanh(index / 2)) / 2)


least_squares = SingleIndexScore("least_squares", np.positive)
poisson = SingleIndexScore("poisson", np.exp)
logistic = SingleIndexScore("logistic", _expit)  # has poles at θ'z = ±iπ, so its correction is approximate
