from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import root

import ccsgd_verify as cv

MEANS = {"least_squares": lambda a: a, "poisson": np.exp, "logistic": lambda a: 1 / (1 + np.exp(-a))}


@pytest.fixture
def plain():
    """A built-in score that supplies its own constant in place of the first column, and so is not single-index."""

    def general(model):
        def score(theta, z, y):
            x = np.column_stack([np.ones(len(z)), z[:, 1:]])
            return (MEANS[model](x @ theta) - y)[:, None] * x

        return score

    return general


@pytest.fixture
def simulate():
    def regression(model, n=400, sd=0.5, slope=0.5, seed=0):
        rng = np.random.default_rng(seed)
        z, other = rng.standard_normal((2, n))
        mean = MEANS[model](0.3 + slope * z - 0.3 * other)
        draws = {"least_squares": rng.normal, "poisson": rng.poisson, "logistic": lambda p: rng.binomial(1, p)}
        y = draws[model](mean)
        w = pd.DataFrame({"const": 1.0, "x": z + sd * rng.standard_normal(n), "other": other})
        return SimpleNamespace(w=w, y=y, z=z, rng=rng, noise=cv.GaussianNoise(sd={"x": sd}))

    return regression


@pytest.fixture
def sandwich():
    """The root near ``start`` of the sum of ``rows``, and its standard errors, by SciPy."""

    def solve(rows, start):
        theta = root(lambda theta: rows(theta).sum(axis=0), start, tol=1e-12).x
        steps = 1e-5 * np.eye(len(theta))
        jacobian = np.transpose([(rows(theta + h) - rows(theta - h)).sum(axis=0) / 2e-5 for h in steps])
        influence = np.linalg.solve(jacobian, rows(theta).T)
        assert np.abs(influence.sum(axis=1)).max() < 1e-8
        return SimpleNamespace(params=theta, bse=np.linalg.norm(influence, axis=1))

    return solve


@pytest.fixture
def integrated():
    """The rows of a batched score with Gaussian V in one column integrated out by quadrature."""

    def rows(score, w, y, column, sd):
        nodes, weights = np.polynomial.hermite_e.hermegauss(24)
        shift = 1j * np.outer(sd, np.eye(np.shape(w)[1])[column])
        data = [(np.asarray(w) + node * shift, y) for node in nodes]
        return lambda theta: np.average([score(theta, *at).real for at in data], axis=0, weights=weights)

    return rows


@pytest.fixture
def agrees():
    """What a fit promises: 0.1 standard errors, and 5% of them."""

    def within(fit, exact):
        near = np.abs(fit.params - exact.params) <= 0.1 * exact.bse
        return bool(np.all(near) and np.all(np.abs(fit.bse / exact.bse - 1) <= 0.05))

    return within
