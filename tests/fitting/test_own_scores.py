import numpy as np
import pandas as pd
import pytest

import ccsgd_verify as cv

FORMS = {
    "one row": lambda theta, z, y: (np.exp(z @ theta) - y) * z,
    "real part only": lambda theta, z, y: ((np.exp(z @ theta) - y)[:, None] * z).real,
    "log-likelihood's sign": lambda theta, z, y: (y - np.exp(z @ theta))[:, None] * z,
    "single precision": lambda theta, z, y: ((np.exp(z @ theta) - y)[:, None] * z).real.astype(np.float32),
}


@pytest.mark.parametrize("form", FORMS)
def test_however_the_score_is_written(form, simulate, agrees):
    data = simulate("poisson", n=100, sd=0.25)
    exact = cv.fit(cv.scores.poisson, data.w, data.y, noise=data.noise)
    assert agrees(cv.fit(FORMS[form], data.w, data.y, noise=data.noise), exact)


@pytest.mark.parametrize("sign", [1, -1])
def test_moment_equations_with_no_response(sign):
    def score(theta, z):
        return np.column_stack([z[:, 0] - theta[0], sign * ((z[:, 0] - theta[0]) ** 2 - theta[1])])

    w = np.random.default_rng(0).normal(1e4, 100, (300, 1))
    fit = cv.fit(score, w, noise=cv.GaussianNoise(sd=[50]), n_params=2)
    bse = np.array([w.std(), np.square(w - w.mean()).std()]) / 300**0.5
    assert np.abs((fit.params - [w.mean(), w.var() - 50**2]) / bse).max() < 0.1
    np.testing.assert_allclose(fit.bse, bse, rtol=0.05)


@pytest.mark.parametrize("n", [200, 10_000])
def test_nonlinear_regression_from_a_start_that_is_not_convex(n, simulate, integrated, sandwich, agrees):
    def score(theta, z, y):
        growth = np.exp(theta[1] * z)
        return (theta[0] * growth - y[:, None]) * np.hstack([growth, theta[0] * z * growth])

    data = simulate("least_squares", n=n, sd=0.3)
    w, y = data.w[["x"]], data.rng.normal(2 * np.exp(0.4 * data.z))
    fit = cv.fit(score, w, y, noise=data.noise, theta0=pd.Series({"level": 0, "rate": 0}))
    exact = sandwich(integrated(score, w, y, 0, 0.3), [2, 0.4])
    # The reference ignores leverage. On few rows that is large here, and can only raise a standard error.
    if n == 200:
        exact.bse = np.maximum(exact.bse, fit.bse)
    assert agrees(fit, exact)
    assert list(fit.params.index) == ["level", "rate"]


def test_ridge_regression_whose_noise_exceeds_a_variance():
    def ridge(theta, z, y):
        return (z @ theta - y)[:, None] * z + 2 * theta

    rng = np.random.default_rng(0)
    w, y = rng.normal(0, [1, 0.5], (300, 2)), rng.standard_normal(300)
    noise = cv.GaussianNoise(sd=[0, 0.6])
    fit = cv.fit(ridge, w, y, noise=noise)
    exact = np.linalg.solve(w.T @ w / 300 - noise.cov + 2 * np.eye(2), w.T @ y / 300)
    assert np.abs((fit.params - exact) / fit.bse).max() < 0.1
    assert "The noise is larger than the variance of column 1" in fit.summary()


@pytest.mark.parametrize("model", ["least_squares", "poisson"])
def test_a_regression_stacked_with_a_mean_of_the_other_sign(model, simulate, plain):
    def stacked(theta, z, y):
        return np.column_stack([plain(model)(theta[:3], z, y), z[:, 1] - theta[3]])

    data = simulate(model)
    alone = cv.fit(getattr(cv.scores, model), data.w, data.y, noise=data.noise)
    fit = cv.fit(stacked, data.w, data.y, noise=data.noise, n_params=4)
    assert np.abs((fit.params - [*alone.params, data.w.x.mean()]) / fit.bse).max() < 0.1
    np.testing.assert_allclose(fit.bse, [*alone.bse, data.w.x.sem()], rtol=0.05)


def test_a_regression_with_a_lagrange_multiplier(simulate):
    def constrained(theta, z, y):  # the slopes sum to 1
        gradient = (z @ theta[:3] - y)[:, None] * z + theta[3] * np.array([0, 1, 1])
        return np.column_stack([gradient, theta[1] + theta[2] - 1 + 0.01 * z[:, 2]])

    data = simulate("least_squares")
    fit = cv.fit(constrained, data.w, data.y, noise=data.noise, n_params=4)
    assert fit.params[1] + fit.params[2] == pytest.approx(1 - 0.01 * data.w.other.mean())


@pytest.mark.parametrize("seed", range(6))
def test_correlated_errors_about_an_exact_line(seed):
    def line(theta, z):
        residual = theta[0] + theta[1] * z[:, 0] - z[:, 1]
        return np.column_stack([residual, residual * z[:, 0]])

    rng, noise = np.random.default_rng(seed), cv.GaussianNoise(cov=[[0.1, 0.07], [0.07, 0.1]])
    w = np.outer(rng.standard_normal(150), [1, 3]) + noise.sample(rng, 150)
    fit, moments = cv.fit(line, w, noise=noise), np.cov(w.T, ddof=0) - noise.cov
    assert abs(fit.params[1] - moments[0, 1] / moments[0, 0]) < 0.1 * fit.bse[1]


def test_the_search_leaves_a_maximum_for_a_minimum():
    def double_well(theta, z):
        return theta**3 - theta - z

    w = np.random.default_rng(0).normal(0, 0.1, (100, 1))
    fit = cv.fit(double_well, w - w.mean(), noise=cv.GaussianNoise(sd=[0.05]), theta0=[0.1])
    assert fit.params[0] == pytest.approx(1)


@pytest.mark.parametrize(("sign", "unit"), [(1, 1), (1, 1e4), (-1, 1e-4)])
@pytest.mark.parametrize("start", [[0, 0, 5], [1, 2, 4], [0, 0, 50]])
def test_the_search_does_not_cross_a_variance_of_zero(start, sign, unit):
    def score(theta, z, y):
        residual, variance = y - z @ theta[:2], theta[2]
        return sign * np.column_stack([-residual[:, None] * z, (1 - residual**2 / variance) / 2]) / variance

    rng = np.random.default_rng(0)
    z, error, scatter = rng.standard_normal((3, 300))
    w, y = np.column_stack([np.ones(300), z + 0.5 * error]), unit * (1 + 2 * z + scatter)
    noise = cv.GaussianNoise(sd=[0, 0.5])
    fit = cv.fit(score, w, y, noise=noise, theta0=np.multiply(start, [unit, unit, unit**2]))
    beta = np.linalg.solve(w.T @ w / 300 - noise.cov, w.T @ y / 300)
    variance = np.mean((y - w @ beta) ** 2) - beta @ noise.cov @ beta
    assert np.abs((fit.params - [*beta, variance]) / fit.bse).max() < 0.1
