import numpy as np

from ..._util.arrays import Array
from ..problem import Problem
from .regression import regression


def fourier() -> Problem:
    """Regression on the Fourier features sin z₀, cos z₁ and sin(z₀ + z₁)."""
    return regression(
        "fourier",
        _features,
        lambda rng, n: rng.uniform(-np.pi, np.pi, (n, 2)),
        [0.7, -0.4, 0.5],
        dim=2,
    )


def _features(z: Array) -> Array:
    first, second = z[..., 0], z[..., 1]
    return np.stack((np.sin(first), np.cos(second), np.sin(first + second)), axis=-1)
