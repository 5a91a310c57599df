import numpy as np

from ...method import scores
from ...method.noise.base import Noise
from ..problem import Problem
from .regression import single_index


def poisson(noise: Noise | None = None) -> Problem:
    """Poisson regression, whose score is entire, but grows the faster the larger θ is."""
    return single_index(
        scores.poisson,
        [0.4, -0.3, 0.2],
        loss=lambda index, y: np.exp(index) - y * index,
        response=lambda rng, index: rng.poisson(np.exp(index)),
        noise=noise,
    )
