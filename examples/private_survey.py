"""Logistic regression on answers that each person privatised before sending them.

python examples/private_survey.py              # the slope, with and without the correction
ccsgd-verify run examples/private_survey.py    # whether the correction holds at this privacy level

The outcome is known, and the covariate is sensitive. It lies in [-1, 1], so adding Laplace noise of scale 2 / ε gives
ε-local differential privacy. The analyst knows that law exactly.
"""

import numpy as np
from scipy.special import expit

import ccsgd_verify as cv

EPSILON, TRUTH = 5.0, np.array([1.5, -0.5])
NOISE = cv.LaplaceNoise(scale=[2 / EPSILON, 0])


def people(rng, n):
    z = np.column_stack([rng.uniform(-1, 1, n), np.ones(n)])
    return z, rng.binomial(1, expit(z @ TRUTH))


problem = cv.Problem(cv.scores.logistic, dim=2, sample=people, noise=NOISE, name="private_survey")

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    z, y = people(rng, 50_000)
    fit = cv.fit(cv.scores.logistic, z + NOISE.sample(rng, len(z)), y, noise=NOISE)
    low, high = fit.conf_int()[0]
    print(f"true slope {TRUTH[0]}, uncorrected {fit.naive_params[0]:.2f}")
    print(f"corrected {fit.params[0]:.2f}, between {low:.2f} and {high:.2f}")
