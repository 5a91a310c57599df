import numpy as np

from ..._util.arrays import Array
from ..problem import Problem
from .regression import on_features


def fourier() -> Problem:
    """Regression on the Fourier features sin z₀, cos z₁ and sin(z₀ + z₁)."""
    return on_features(
        _features, [0.7, -0.4, 0.5], draw_z=lambda rng, shape: rng.uniform(-np.pi, np.pi, shape), dim=2, name="fourier"
    )


def _features(z: Array) -> Array:
    first, second = z[..., 0], z[..., 1]
    return np.stack((np.sin(first), np.cos(second), np.sin(first + second)), axis=-1)
