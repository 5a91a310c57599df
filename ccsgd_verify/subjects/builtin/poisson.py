from ...method import scores
from ...method.noise.base import Noise
from ..problem import Problem
from .regression import POISSON, glm


def poisson(noise: Noise | None = None) -> Problem:
    """Poisson regression, whose score is entire, but grows the faster the larger θ is."""
    return glm(scores.poisson, POISSON, [0.4, -0.3, 0.2], noise=noise)
