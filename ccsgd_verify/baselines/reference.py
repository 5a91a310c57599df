"""The baselines. Each takes the noisy rows w (n, d), and gives the update that SGD would use on them."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from .._util.arrays import Array
from .._util.precision import DOUBLE
from .._util.validation import column_names, observations, real_array
from ..method.noise.base import Noise, noise_for
from .update import Update

SIMEX_WEIGHTS = (3.0, -3.0, 1.0)  # the parabola through λ = 0, 1 and 2, read at λ = −1


def naive(w: ArrayLike) -> Update:
    """g(W), as if there were no error."""
    return Update(observations(w, None)[0])


def taylor(
    w: ArrayLike, noise: Noise, order: int, *, along: ArrayLike | None = None, precision: float = DOUBLE
) -> Update:
    """g − Δg/2 at order 2, and that + Δ²g/8 at order 4, where Δ = Σ Ω_jk ∂_j ∂_k.

    The derivatives are real differences, sized for a score of relative rounding error ``precision``. Order 4
    needs rank(Ω)² directions. Given draws ``along`` (n, d) of N(0, Ω), each row takes one, for the same mean.

    >>> from ccsgd_verify import GaussianNoise
    >>> taylor([[2]], GaussianNoise(sd=[1]), 4)(lambda theta, z: z**4, [0]).round(4)  # z⁴ − 6z² + 3
    array([[-5.]])
    """
    if order not in (2, 4):
        raise ValueError(f"order must be 2 or 4, got {order!r}.")
    rows, factor = _rows_and_factor(w, noise)
    directions = _cubature(factor, order) if along is None else [(1.0, _like(rows, "along", along))]
    terms: list[tuple[float, Array | float]] = [
        (share * weight, sign * length * direction)
        for share, direction in directions
        for weight, length in _differences(order, precision)
        for sign in (1, -1)
    ]
    return Update(rows, [(1 - sum(weight for weight, _ in terms), 0.0), *terms])


def imaginary_shift(w: ArrayLike, noise: Noise) -> Update:
    """Re g(W + iσ). In r noisy dimensions, its mean over the shifts √r·l, for the columns l of a root of Ω."""
    rows, factor = _rows_and_factor(w, noise)
    rank = factor.shape[1]
    return Update(rows, [(1 / rank, 1j * rank**0.5 * column) for column in factor.T]) if rank else Update(rows)


def simex(w: ArrayLike, added: ArrayLike) -> list[tuple[float, Update]]:
    """Three naive runs, on W + √λ · ``added`` for λ = 0, 1, 2, where ``added`` are fresh draws of the error.

    Quadratic SIMEX estimates θ by Σ weight · (the θ at which that run ends).
    """
    rows = observations(w, None)[0]
    added = _like(rows, "added", added)
    return [(weight, Update(rows + level**0.5 * added)) for level, weight in enumerate(SIMEX_WEIGHTS)]


def regression_calibration(w: ArrayLike, expected_z: Callable[[Array], ArrayLike]) -> Update:
    """g(E[Z | W]). ``expected_z(w)`` is known in closed form, or is a ``ExpectedZ``."""
    rows = observations(w, None)[0]
    return Update(_like(rows, "what expected_z returns", expected_z(rows)))


def _rows_and_factor(w: ArrayLike, noise: Noise) -> tuple[Array, Array]:
    rows = observations(w, None)[0]
    return rows, noise_for(noise, rows.shape[1], column_names(w)).factor


def _like(rows: Array, name: str, value: ArrayLike) -> Array:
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
