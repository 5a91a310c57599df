import numpy as np

from ...method import scores
from ...method.noise.gaussian import GaussianNoise
from ..problem import Problem
from .regression import single_index

POLES = "The logistic function has poles at θ'z = ±iπ, so its correction is approximate."


def logistic() -> Problem:
    """Logistic regression, an expected failure: it has poles, though its bias at this noise is negligible."""
    return single_index(
        scores.logistic,
        [1.0, -0.5],
        loss=lambda index, y: np.logaddexp(0, index) - y * index,
        response=lambda rng, index: rng.logistic(index) > 0,
        noise=GaussianNoise(sd=[0.4, 0]),
        expected_failures={"holomorphy": POLES, "growth": POLES},
    )
