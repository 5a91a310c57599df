import numpy as np

from ...method import scores
from ...method.noise.base import Noise
from ..problem import Problem
from .regression import single_index


def least_squares(dim: int = 3, noise: Noise | None = None) -> Problem:
    """Linear regression on standard normal inputs."""
    return single_index(
        scores.least_squares,
        np.resize([1.0, -0.5, 0.75], dim) / np.sqrt(dim / 3),
        loss=lambda index, y: (index - y) ** 2 / 2,
        response=lambda rng, index: rng.normal(index, 0.5),
        noise=noise,
    )
