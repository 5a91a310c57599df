import numpy as np

from ...method import scores
from ...method.noise.gaussian import GaussianNoise
from ..problem import Problem
from .regression import Family, glm

POLES = "The logistic function has poles at θ'z = ±iπ, so its correction is approximate."


def logistic() -> Problem:
    """Logistic regression, an expected failure: it has poles, though its bias at this noise is negligible."""
    bernoulli = Family(lambda eta, y: np.logaddexp(0, eta) - y * eta, lambda rng, eta: rng.logistic(eta) > 0)
    return glm(
        scores.logistic,
        bernoulli,
        [1.0, -0.5],
        noise=GaussianNoise(sd=[0.4, 0]),
        expected_failures={"holomorphy": POLES, "growth": POLES},
    )
