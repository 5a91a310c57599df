import numpy as np

from ..._util.arrays import Array
from ...method import scores
from ...method.noise.base import Noise
from ..problem import Problem


def least_squares(dim: int = 3, noise: Noise | None = None) -> Problem:
    """Linear regression on standard normal inputs."""
    truth = np.resize([1.0, -0.5, 0.75], dim) / np.sqrt(dim / 3)

    def sample(rng: np.random.Generator, n: int) -> tuple[Array, Array]:
        z = rng.standard_normal((n, dim))
        return z, z @ truth + 0.5 * rng.standard_normal(n)

    def loss(theta: Array, z: Array, y: Array) -> Array:
        return np.asarray((z @ theta - y) ** 2 / 2)

    return Problem(scores.least_squares, dim=dim, sample=sample, noise=noise, optimum=truth, loss=loss)
