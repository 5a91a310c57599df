import numpy as np

from ..._util.arrays import Array
from ...method import scores
from ...method.noise.gaussian import GaussianNoise
from ..problem import Problem

OPTIMUM = np.array([1.0, -0.5])
POLES = "The logistic function has poles at θ'z = ±iπ, so its correction is approximate."


def logistic() -> Problem:
    """Logistic regression, an expected failure: it has poles, though its bias at this noise is negligible."""
    return Problem(
        scores.logistic,
        dim=2,
        sample=_sample,
        noise=GaussianNoise(sd=[0.4, 0]),
        optimum=OPTIMUM,
        loss=_loss,
        expected_failures={"holomorphy": POLES, "growth": POLES},
    )


def _sample(rng: np.random.Generator, n: int) -> tuple[Array, Array]:
    z = rng.standard_normal((n, 2))
    return z, rng.logistic(size=n) < z @ OPTIMUM


def _loss(theta: Array, z: Array, y: Array) -> Array:
    return np.asarray(np.logaddexp(0, z @ theta) - y * (z @ theta))
