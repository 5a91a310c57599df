import numpy as np

from ..._util.arrays import Array
from ..problem import Problem
from .regression import on_features


def polynomial() -> Problem:
    """Regression on the polynomial features z₀, z₁, z₀z₁ and z₀²."""
    return on_features(_features, [0.8, -0.5, 0.3, 0.2], dim=2, name="polynomial")


def _features(z: Array) -> Array:
    first, second = z[..., 0], z[..., 1]
    return np.stack((first, second, first * second, first * first), axis=-1)
