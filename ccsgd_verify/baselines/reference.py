"""The baselines. Each takes the noisy rows w (n, d), and gives the update that SGD would use on them."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from .._util.arrays import Array
from .._util.frames import column_names
from .._util.precision import DOUBLE
from .._util.validation import observations, real_array
from ..method.noise.base import Noise, noise_for
from .update import Update

SIMEX_WEIGHTS = (3.0, -3.0, 1.0)  # the parabola through λ = 0, 1 and 2, read at λ = −1


def naive(w: ArrayLike) -> Update:
    """g(W), as if there were no error.

    Parameters
    ----------
    w
        (n, d): the noisy rows.

    Examples
    --------
    >>> naive([[2]])(lambda theta, z: z**2, [0])
    array([[4.]])
    """
    return Update(observations(w, None)[0])


def taylor(
    w: ArrayLike, noise: Noise, order: int, *, along: ArrayLike | None = None, precision: float = DOUBLE
) -> Update:
    """g − Δg/2 at order 2, and that + Δ²g/8 at order 4, where Δ = Σ Ω_jk ∂_j ∂_k.

    Parameters
    ----------
    w
        (n, d): the noisy rows.
    noise
        The law of their error, of which only the covariance Ω is used.
    order
        2 or 4.
    along
        (n, d): draws of N(0, Ω). Each row is then differentiated along its own draw only, which has the same mean
        and is cheaper: without it, order 4 takes rank(Ω)² directions.
    precision
        The score's relative rounding error, by which the real finite differences are sized.

    Examples
    --------
    >>> from ccsgd_verify import GaussianNoise
    >>> taylor([[2]], GaussianNoise(sd=[1]), 4)(lambda theta, z: z**4, [0]).round(4)  # z⁴ − 6z² + 3
    array([[-5.]])
    """
    if order not in (2, 4):
        raise ValueError(f"order must be 2 or 4, got {order!r}.")
    rows, factor = _rows_and_factor(w, noise)
    directions = _cubature(factor, order) if along is None else [(1.0, _shaped_like(rows, "along", along))]
    terms: list[tuple[float, Array | float]] = [
        (share * weight, sign * length * direction)
        for share, direction in directions
        for weight, length in _differences(order, precision)
        for sign in (1, -1)
    ]
    centre_weight = 1 - sum(weight for weight, _ in terms)
    return Update(rows, [(centre_weight, 0.0), *terms])


def imaginary_shift(w: ArrayLike, noise: Noise) -> Update:
    """Re g(W + iσ). In r noisy dimensions, its mean over the shifts √r·l, for the columns l of a root of Ω.

    Parameters
    ----------
    w
        (n, d): the noisy rows.
    noise
        The law of their error, of which only the covariance Ω is used.

    Examples
    --------
    >>> from ccsgd_verify import GaussianNoise
    >>> imaginary_shift([[2]], GaussianNoise(sd=[1]))(lambda theta, z: z**2, [0])
    array([[3.]])
    """
    rows, factor = _rows_and_factor(w, noise)
    rank = factor.shape[1]
    return Update(rows, [(1 / rank, 1j * rank**0.5 * column) for column in factor.T]) if rank else Update(rows)


def simex(w: ArrayLike, added: ArrayLike) -> list[tuple[float, Update]]:
    """Quadratic SIMEX: three naive runs, on W + √λ · ``added`` for λ = 0, 1 and 2.

    Parameters
    ----------
    w
        (n, d): the noisy rows.
    added
        (n, d): fresh draws of the error.

    Returns
    -------
    list of (weight, update)
        The estimate is the sum of each weight times the θ at which SGD on its update ends.

    Examples
    --------
    >>> [(weight, update.w.round(2).item()) for weight, update in simex([[2]], [[1]])]
    [(3.0, 2.0), (-3.0, 3.0), (1.0, 3.41)]
    """
    rows = observations(w, None)[0]
    added = _shaped_like(rows, "added", added)
    return [(weight, Update(rows + level**0.5 * added)) for level, weight in enumerate(SIMEX_WEIGHTS)]


def regression_calibration(w: ArrayLike, expected_z: Callable[[Array], ArrayLike]) -> Update:
    """g(E[Z | W]): the score at the best guess of the clean row.

    Parameters
    ----------
    w
        (n, d): the noisy rows.
    expected_z
        Takes w to E[Z | W = w]: a closed form, or a fitted regression.

    Examples
    --------
    >>> regression_calibration([[2]], lambda w: 0.5 * w)(lambda theta, z: z**2, [0])
    array([[1.]])
    """
    rows = observations(w, None)[0]
    return Update(_shaped_like(rows, "what expected_z returns", expected_z(rows)))


def _rows_and_factor(w: ArrayLike, noise: Noise) -> tuple[Array, Array]:
    rows = observations(w, None)[0]
    return rows, noise_for(noise, rows.shape[1], column_names(w)).factor


def _shaped_like(rows: Array, name: str, value: ArrayLike) -> Array:
    array = real_array(name, value)
    if array.shape != rows.shape:
        raise ValueError(f"{name} must have the shape of w, {rows.shape}, got {array.shape}.")
    return array


def _differences(order: int, precision: float) -> list[tuple[float, float]]:
    """Pairs (weight, t) for which Σ weight · (f(t) + f(−t) − 2f(0)) is −f''(0)/2!, + f''''(0)/4! at order 4."""
    multiples = np.arange(1.0, order // 2 + 2)
    step = precision ** (1 / (order + 4))  # balances an error of step⁴ against rounding / step^order
    # The even part of f is a polynomial in t², whose terms up to the order are wanted at t² = −1.
    wanted = (-1 / step**2) ** multiples * (2 * multiples <= order)
    weights = np.linalg.solve(multiples ** (2 * multiples[:, None]), wanted) / 2
    return list(zip(weights, step * multiples, strict=True))


def _cubature(factor: Array, order: int) -> list[tuple[float, Array]]:
    """Pairs (share, v) that give E p(V), V ~ N(0, Ω), for even polynomials up to the order with p(0) = 0."""
    axes = list(factor.T)
    if order == 2:
        return [(1.0, axis) for axis in axes]
    # At a length of √3, each axis has the fourth moment 3 and each pair the mixed moment 1.
    pairs = [(1 / 18, 3**0.5 * (a + sign * b)) for a, b in combinations(axes, 2) for sign in (1, -1)]
    return [((4 - len(axes)) / 9, 3**0.5 * axis) for axis in axes] + pairs
