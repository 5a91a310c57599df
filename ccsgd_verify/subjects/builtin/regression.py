"""The two kinds of regression that most built-in problems are."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._util.arrays import Array
from ...method.adapter import ScoreFunction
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
        return ((psi * theta).sum(axis=-1) - y)[..., None] * psi

    def loss(theta: Array, z: Array, y: Array) -> Array:
        return (features(z) @ theta - y) ** 2 / 2

    def sample(rng: np.random.Generator, n: int) -> tuple[Array, Array]:
        z = draw_z(rng, n)
        return z, features(z) @ truth + response_sd * rng.standard_normal(n)

    return Problem(score, dim=dim, n_params=len(truth), sample=sample, noise=noise, optimum=truth, loss=loss, name=name)


def single_index(
    score: ScoreFunction,
    optimum: Any,
    loss: Callable[[Array, Array], Array],
    response: Callable[[np.random.Generator, Array], Array],
    draw_z: Callable[..., Array] = np.random.Generator.standard_normal,
    **options: Any,
) -> Problem:
    """With the index θ'z, a row has ``loss(index, y)``, y is ``response(rng, index)``, and z ``draw_z(rng, shape)``."""

    def sample(rng: np.random.Generator, n: int) -> tuple[Array, Array]:
        z = draw_z(rng, (n, len(optimum)))
        return z, response(rng, z @ optimum)

    return Problem(
        score, dim=len(optimum), sample=sample, optimum=optimum, loss=lambda theta, z, y: loss(z @ theta, y), **options
    )
