import numpy as np

from ..._util.arrays import Array
from ...method.noise.base import Noise
from ..problem import Problem
from .regression import normal, regression


def sine(noise: Noise | None = None) -> Problem:
    """Y = sin θ'Z under squared loss, which is not convex."""
    return regression(
        _score, normal(sd=0.2), [0.8, -0.5], lambda z, theta: np.sin(z @ theta), dim=2, noise=noise, name="sine"
    )


def _score(theta: Array, z: Array, y: Array) -> Array:
    index = (z * theta).sum(axis=-1)
    return ((np.sin(index) - y) * np.cos(index))[..., None] * z
