import numpy as np

from ..._util.arrays import Array
from ...method.noise.base import Noise
from ..problem import Problem
from .regression import single_index


def sine(noise: Noise | None = None) -> Problem:
    """Y = sin θ'Z under squared loss, which is not convex."""
    return single_index(
        _score,
        [0.8, -0.5],
        loss=lambda index, y: (np.sin(index) - y) ** 2 / 2,
        response=lambda rng, index: rng.normal(np.sin(index), 0.2),
        draw_z=lambda rng, shape: rng.uniform(-2, 2, shape),
        noise=noise,
        name="sine",
    )


def _score(theta: Array, z: Array, y: Array) -> Array:
    index = (z * theta).sum(axis=-1)
    return ((np.sin(index) - y) * np.cos(index))[..., None] * z
