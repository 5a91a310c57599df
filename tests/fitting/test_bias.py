import numpy as np
import pytest
from scipy.special import expit

import ccsgd_verify as cv


def logistic_bias(index, sd):
    """Of the corrected logistic function, from the residues at its poles."""
    squares = index[:, None] ** 2 + (np.pi * np.arange(1, 20, 2)) ** 2
    return -(2 * index[:, None] / squares * np.exp(-squares / (2 * sd**2))).sum(axis=1)


@pytest.mark.parametrize("per_row", [False, True])
def test_the_bound_is_a_little_above_the_closed_form(per_row):
    w = np.random.default_rng(0).normal(1, 1, (500, 1))
    noise = cv.GaussianNoise(sd=np.full((500, 1), 0.6) if per_row else [0.6])
    fit = cv.fit(lambda theta, z: theta - 1 / (1 + np.exp(-z)), w, noise=noise)
    exact = abs(logistic_bias(w[:, 0], 0.6).mean()) / fit.bse[0]
    assert exact < fit.bias_bound < 4 * exact
    assert fit.naive_params[0] == pytest.approx(expit(w).mean())


def test_logistic_fits_at_small_noise_and_shows_its_bound(simulate):
    data = simulate("logistic", slope=1)
    fit = cv.fit(cv.scores.logistic, data.w, data.y, noise=data.noise)
    assert 0 < fit.bias_bound < 0.01
    assert f"Bias bound:        {fit.bias_bound:.2g} standard errors" in fit.summary()


def test_logistic_is_refused_at_large_noise(simulate):
    data = simulate("logistic", n=2000, sd=1, slope=4)
    with pytest.raises(cv.FitError, match="bias"):
        cv.fit(cv.scores.logistic, data.w, data.y, noise=data.noise)


def test_a_guard_matters_only_within_the_reach_of_the_noise(simulate, agrees):
    def clipped(limit):
        def score(theta, z, y):
            residual = z @ theta - y
            return np.where(np.abs(residual) < limit, residual, limit * np.sign(residual.real))[:, None] * z

        return score

    data = simulate("least_squares", n=2000, slope=2)
    exact = cv.fit(cv.scores.least_squares, data.w, data.y, noise=data.noise)
    assert agrees(cv.fit(clipped(100), data.w, data.y, noise=data.noise), exact)
    with pytest.raises(cv.FitError, match="bias at this noise matters"):
        cv.fit(clipped(1), data.w, data.y, noise=data.noise)
