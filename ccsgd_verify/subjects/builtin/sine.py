import numpy as np

from ..._util.arrays import Array
from ...method.noise.base import Noise
from ..problem import Problem

OPTIMUM = np.array([0.8, -0.5])


def sine(noise: Noise | None = None) -> Problem:
    """Y = sin θ'Z under squared loss, which is not convex."""
    return Problem(_score, dim=2, sample=_sample, noise=noise, optimum=OPTIMUM, loss=_loss, name="sine")


def _score(theta: Array, z: Array, y: Array) -> Array:
    index = (z * theta).sum(axis=-1)
    return np.asarray(((np.sin(index) - y) * np.cos(index))[..., None] * z)


def _sample(rng: np.random.Generator, n: int) -> tuple[Array, Array]:
    z = rng.uniform(-2, 2, (n, 2))
    return z, np.sin(z @ OPTIMUM) + 0.2 * rng.standard_normal(n)


def _loss(theta: Array, z: Array, y: Array) -> Array:
    return np.asarray((np.sin(z @ theta) - y) ** 2 / 2)
