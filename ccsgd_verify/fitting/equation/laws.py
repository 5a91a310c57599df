"""What is known of each noise law in closed form, which lets a fit do without draws of V."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy.linalg import eigh_tridiagonal

from ..._util.arrays import Array
from ..._util.precision import DOUBLE
from ...method.noise.base import Noise
from ...method.noise.gaussian import GaussianNoise
from ...method.noise.laplace import LaplaceNoise
from ...method.noise.two_point import TwoPointNoise
from ...method.noise.uniform import UNIT_HALF_WIDTH, UniformNoise

SMALL_ARGUMENT = np.sqrt(np.sqrt(DOUBLE))  # below it coth t − 1/t cancels, and t/3 has the smaller error


class Law(NamedTuple):
    """For a coordinate of unit variance.

    Attributes
    ----------
    cumulants
        Takes t to log E exp(tU), and to its first two derivatives.
    rule
        Takes a number of real nodes for V, which lie symmetrically and in order, to those nodes and their weights.
    is_spherical
        Whether U along any direction has the law of one coordinate, and is independent of U across it. The conditional
        score and the quadrature along an index rest on that.
    """

    cumulants: Callable[[Array], tuple[Array, Array, Array]]
    rule: Callable[[int], tuple[Array, Array]]
    is_spherical: bool = False


def _uniform_cumulants(t: Array) -> tuple[Array, Array, Array]:
    scaled = UNIT_HALF_WIDTH * t
    small = np.abs(scaled) < SMALL_ARGUMENT
    large = np.where(small, 1, scaled)
    values = np.where(small, scaled**2 / 6, np.log(np.sinh(large) / large))
    slopes = np.where(small, scaled / 3, 1 / np.tanh(large) - 1 / large)
    curvatures = np.where(small, 1 / 3, 1 / large**2 - 1 / np.sinh(large) ** 2)
    return values, UNIT_HALF_WIDTH * slopes, UNIT_HALF_WIDTH**2 * curvatures


def _laplace_cumulants(t: Array) -> tuple[Array, Array, Array]:
    rest = np.where(t**2 < 2, 1 - t**2 / 2, np.nan)  # beyond, there is no mean
    return -np.log(rest), t / rest, (2 - rest) / rest**2


def _gauss_rule(recurrence: Callable[[Array], Array], count: int) -> tuple[Array, Array]:
    """By Golub and Welsch, for a V whose orthogonal polynomials have P_{k+1} = v P_k − recurrence(k) P_{k−1}."""
    nodes, vectors = eigh_tridiagonal(np.zeros(count), np.sqrt(recurrence(np.arange(1.0, count))))
    return nodes, vectors[0] ** 2


def _laplace_rule(count: int) -> tuple[Array, Array]:
    """The mean of an analytic f over this complex V is f(0) + f″(0) / 2, which is read off an interpolant near 0."""
    nodes, basis = chebyshev.chebpts1(count), np.eye(count)
    means = chebyshev.chebval(0, basis) + chebyshev.chebval(0, chebyshev.chebder(basis, 2, scl=2)) / 2
    return nodes / 2, np.linalg.solve(chebyshev.chebvander(nodes, count - 1).T, means)


GAUSSIAN = Law(lambda t: (t**2 / 2, t, np.ones_like(t)), partial(_gauss_rule, lambda k: k), is_spherical=True)
LAWS: dict[type[Noise], Law] = {
    GaussianNoise: GAUSSIAN,
    LaplaceNoise: Law(_laplace_cumulants, _laplace_rule),
    TwoPointNoise: Law(
        lambda t: (np.logaddexp(t, -t) - np.log(2), np.tanh(t), np.cosh(t) ** -2), partial(_gauss_rule, lambda k: k**2)
    ),
    UniformNoise: Law(_uniform_cumulants, partial(_gauss_rule, lambda k: 3 * k**4 / (4 * k**2 - 1))),
}


def law_of(noise: Noise) -> Law | None:
    """None for a law that is not in the table, whose V is then drawn."""
    return next((law for kind, law in LAWS.items() if isinstance(noise, kind)), None)
