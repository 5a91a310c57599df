"""Where does each method end? CCSGD beside six baselines, on a Poisson regression with correlated errors.

python examples/compare_baselines.py
"""

import numpy as np

import ccsgd_verify as cv


def sample(rng, n):
    """A constant, a skewed exposure and a normal one."""
    z = np.column_stack([np.ones(n), rng.gamma(4, 0.5, n) - 2, rng.standard_normal(n)])
    return z, rng.poisson(np.exp(z @ [0.5, -0.8, 0.4]))


noise = cv.GaussianNoise(cov=[[0, 0, 0], [0, 0.64, -0.2], [0, -0.2, 0.25]])
problem = cv.Problem(cv.scores.poisson, dim=3, sample=sample, noise=noise, name="two_exposures")

if __name__ == "__main__":
    print(cv.compare(problem))
