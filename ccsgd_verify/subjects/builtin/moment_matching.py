import numpy as np

from ..._util.arrays import Array
from ..problem import Problem

MEAN = np.array([1.0, -0.5])


def moment_matching() -> Problem:
    """Estimates E Z₀², E Z₀Z₁ and E Z₁², with no response."""
    first, second = MEAN
    return Problem(
        lambda theta, z: theta - _products(z),
        dim=2,
        n_params=3,
        sample=lambda rng, n: MEAN + rng.standard_normal((n, 2)),
        optimum=[first**2 + 1, first * second, second**2 + 1],
        loss=lambda theta, z: ((theta - _products(z)) ** 2).sum(axis=-1) / 2,
        name="moment_matching",
    )


def _products(z: Array) -> Array:
    first, second = z[..., 0], z[..., 1]
    return np.stack((first * first, first * second, second * second), axis=-1)
