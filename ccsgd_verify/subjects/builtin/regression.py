"""Regression, which most built-in problems are: y depends on z through a predictor η(z, θ), by the law of a family."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._util.arrays import Array
from ...method.adapter import ScoreFunction
from ..problem import Problem

HALF_WIDTH = 2.0  # of a uniform column of z


@dataclass(frozen=True)
class Family:
    """A row has ``loss(η, y)``, and its y is ``response(rng, η)``."""

    loss: Callable[..., Array]
    response: Callable[..., Array]


def normal(sd: float) -> Family:
    return Family(lambda eta, y: (eta - y) ** 2 / 2, lambda rng, eta: eta + sd * rng.standard_normal(len(eta)))


NORMAL = normal(sd=0.5)
POISSON = Family(lambda eta, y: np.exp(eta) - y * eta, lambda rng, eta: rng.poisson(np.exp(eta)))


def uniform(rng: np.random.Generator, shape: tuple[int, int]) -> Array:
    return rng.uniform(-HALF_WIDTH, HALF_WIDTH, shape)


def glm(score: ScoreFunction, family: Family, optimum: Any, **options: Any) -> Problem:
    """A generalised linear model on standard normal inputs."""
    return regression(
        score, family, optimum, np.matmul, np.random.Generator.standard_normal, dim=len(optimum), **options
    )


def regression(
    score: ScoreFunction,
    family: Family,
    optimum: Any,
    predictor: Callable[[Array, Array], Array],
    draw_z: Callable[..., Array] = uniform,
    *,
    dim: int,
    **options: Any,
) -> Problem:
    """The problem in which z is ``draw_z(rng, shape)``, and η is ``predictor(z, θ)``."""

    def sample(rng: np.random.Generator, n: int) -> tuple[Array, Array]:
        z = draw_z(rng, (n, dim))
        return z, family.response(rng, predictor(z, optimum))

    def loss(theta: Array, z: Array, y: Array) -> Array:
        return family.loss(predictor(z, theta), y)

    return Problem(score, dim=dim, n_params=len(optimum), sample=sample, optimum=optimum, loss=loss, **options)


def on_features(features: Callable[[Array], Array], optimum: Any, family: Family = NORMAL, **options: Any) -> Problem:
    """Least squares on the features ψ(z), so that g = (θ'ψ − y) ψ."""
    # A product with ones sums a short last axis several times faster than sum does.
    ones = np.ones((len(optimum), 1))

    def score(theta: Array, z: Array, y: Array) -> Array:
        psi = features(z)
        return ((psi * theta) @ ones - np.asarray(y)[..., None]) * psi

    return regression(score, family, optimum, lambda z, theta: features(z) @ theta, **options)
