"""Least squares on fixed features, which several built-in problems are."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ..._util.arrays import Array
from ...method.noise.base import Noise
from ..problem import Problem


def regression(
    name: str,
    features: Callable[[Array], Array],
    draw_z: Callable[[np.random.Generator, int], Array],
    optimum: ArrayLike,
    *,
    dim: int,
    response_sd: float = 0.5,
    noise: Noise | None = None,
) -> Problem:
    """Y = θ*'ψ(Z) + N(0, response_sd²) under squared loss, so that g = (θ'ψ − y) ψ."""
    truth = np.asarray(optimum, float)

    def score(theta: Array, z: Array, y: Array) -> Array:
        psi = features(z)
        return np.asarray(((psi * theta).sum(axis=-1) - y)[..., None] * psi)

    def loss(theta: Array, z: Array, y: Array) -> Array:
        return np.asarray((features(z) @ theta - y) ** 2 / 2)

    def sample(rng: np.random.Generator, n: int) -> tuple[Array, Array]:
        z = draw_z(rng, n)
        return z, features(z) @ truth + response_sd * rng.standard_normal(n)

    return Problem(score, dim=dim, n_params=len(truth), sample=sample, noise=noise, optimum=truth, loss=loss, name=name)
