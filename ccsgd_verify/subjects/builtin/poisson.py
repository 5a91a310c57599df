import numpy as np

from ..._util.arrays import Array
from ...method import scores
from ...method.noise.base import Noise
from ..problem import Problem

OPTIMUM = np.array([0.4, -0.3, 0.2])


def poisson(noise: Noise | None = None) -> Problem:
    """Poisson regression, whose score is entire, but grows the faster the larger θ is."""
    return Problem(scores.poisson, dim=3, sample=_sample, noise=noise, optimum=OPTIMUM, loss=_loss)


def _sample(rng: np.random.Generator, n: int) -> tuple[Array, Array]:
    z = rng.standard_normal((n, 3))
    return z, rng.poisson(np.exp(z @ OPTIMUM))


def _loss(theta: Array, z: Array, y: Array) -> Array:
    return np.asarray(np.exp(z @ theta) - y * (z @ theta))
