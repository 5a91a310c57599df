import numpy as np

from ..._util.arrays import Array
from ..._util.streams import generator
from ..problem import Problem
from .regression import on_features

DIM, N_PARAMS = 3, 2
EXPONENT = 0.15  # keeps the tails light enough for Monte Carlo to say something


def random_holomorphic() -> Problem:
    """Regression on random features, each a polynomial times an exponential plus another polynomial."""
    rng = generator(0)
    slopes, exponents, bends = rng.standard_normal((3, DIM, N_PARAMS)) / np.sqrt(DIM)
    levels = rng.standard_normal(N_PARAMS)

    def features(z: Array) -> Array:
        bend = z @ bends
        return (levels + z @ slopes) * np.exp(EXPONENT * (z @ exponents)) + bend * bend / 4

    optimum = rng.uniform(0.3, 1, N_PARAMS) * rng.choice([-1, 1], N_PARAMS)
    return on_features(features, optimum, dim=DIM, name="random_holomorphic")
