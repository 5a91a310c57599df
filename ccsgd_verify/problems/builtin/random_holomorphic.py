import numpy as np

from ..._util.arrays import Array
from ..._util.streams import Seed, generator
from ...method.noise.base import Noise
from ..problem import Problem
from .regression import regression

EXPONENT = 0.15  # keeps the tails light enough for Monte Carlo to say something


def random_holomorphic(rng: Seed = 0, dim: int = 3, n_params: int = 2, noise: Noise | None = None) -> Problem:
    """Regression on random features, each a polynomial times an exponential plus another polynomial."""
    rng = generator(rng)
    slopes, exponents, bends = rng.standard_normal((3, dim, n_params)) / np.sqrt(dim)
    levels = rng.standard_normal(n_params)

    def features(z: Array) -> Array:
        bend = z @ bends
        return np.asarray((levels + z @ slopes) * np.exp(EXPONENT * (z @ exponents)) + bend * bend / 4)

    optimum = rng.uniform(0.3, 1, n_params) * rng.choice([-1, 1], n_params)
    return regression(
        "random_holomorphic",
        features,
        lambda rng, n: rng.uniform(-2, 2, (n, dim)),
        optimum,
        dim=dim,
        noise=noise,
    )
