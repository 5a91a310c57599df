import numpy as np

from ...method import scores
from ...method.noise.base import Noise
from ..problem import Problem
from .regression import NORMAL, glm


def least_squares(dim: int = 3, noise: Noise | None = None) -> Problem:
    """Linear regression on standard normal inputs."""
    return glm(scores.least_squares, NORMAL, np.resize([1.0, -0.5, 0.75], dim) / np.sqrt(dim / 3), noise=noise)
