"""Verify a CCSGD loop of your own.

    ccsgd-verify run examples/own_loop.py --effort quick
    pytest examples/own_loop.py --ccsgd-effort quick

Write ``factor`` for ``factor.T`` below, and the sampler check says: "V has covariance L'L, not LL'".
"""

from functools import partial

import numpy as np

import ccsgd_verify as cv


def own_loop(score, theta0, w, y, cov, step_sizes, m, rng):
    values, vectors = np.linalg.eigh(cov)  # Cholesky would raise on a singular Ω
    factor = vectors * np.sqrt(values.clip(min=0))
    theta = theta0
    for w_t, y_t, eta in zip(w, y, step_sizes, strict=True):
        v = rng.standard_normal((m, len(cov))) @ factor.T
        theta = theta - eta * score(theta, w_t + 1j * v, y_t).real.mean(axis=0)
    return theta


def sample(rng, n):
    z = rng.standard_normal((n, 2))
    return z, z @ [1.0, -0.5] + rng.standard_normal(n)


# The noise is optional. With it, the loop is also tried at the Ω that it will be used with.
implementation = cv.Implementation(own_loop, noise=cv.GaussianNoise(sd=[0.3, 0.002]))

# A loop whose score is built in, as a compiled one's is, needs a Problem that says which score that is.
black_box = cv.BlackBox(
    partial(own_loop, cv.scores.least_squares),
    cv.Problem(cv.scores.least_squares, dim=2, sample=sample),
    name="own_regression",
)


@cv.parametrize_with_checks([implementation, black_box])
def test_own_loop(check):
    check()
