"""The rules for V: quadrature for any score, draws with a control variate, and the choice between them."""

import pickle

import numpy as np
import pytest
from scipy.stats import chi2

import ccsgd_verify as cv
from ccsgd_verify.fitting.equation.built_in import BUILT_IN
from ccsgd_verify.fitting.equation.general import GeneralEquation
from ccsgd_verify.fitting.equation.index import IndexEquation
from ccsgd_verify.fitting.equation.rules import Draws, LessQuadratic, quadratic_term
from ccsgd_verify.method.adapter import Form, Score
from ccsgd_verify.subjects.rows import Rows

N = 1000
LAWS = {
    "gaussian": lambda sd: cv.GaussianNoise(sd=sd),
    "uniform": lambda sd: cv.UniformNoise(half_width=3**0.5 * sd),
    "two-point": lambda sd: cv.TwoPointNoise(size=sd),
}


def counts(noisy, noise=LAWS["gaussian"], n=N, per_row=False):
    rng = np.random.default_rng(0)
    z = np.column_stack([np.ones(n), rng.standard_normal((n, noisy))])
    law = noise(np.append(0, np.full(noisy, 0.3)) * (rng.uniform(0, 1.5, (n, 1)) if per_row else 1))
    return {"w": z + law.sample(rng, n), "y": rng.poisson(np.exp(0.5 * z.sum(axis=1) / noisy**0.5)), "noise": law}


@pytest.mark.parametrize(("noisy", "per_row"), [(1, False), (2, True)])
@pytest.mark.parametrize("law", LAWS)
def test_quadrature_finds_the_closed_form(law, noisy, per_row, plain):
    data = counts(noisy, LAWS[law], per_row=per_row)
    fit, exact = cv.fit(plain("poisson"), **data), cv.fit(cv.scores.poisson, **data)
    assert fit.monte_carlo_error == exact.monte_carlo_error == 0
    assert np.abs((fit.params - exact.params) / exact.bse).max() < 0.005
    np.testing.assert_allclose(fit.bse, exact.bse, rtol=0.005)


@pytest.mark.parametrize("n", [100, 500])
def test_few_rows_cost_no_more_than_the_same_rows_written_many_times(n):
    evaluated = []

    def weibull(theta, z, y):
        evaluated.append(len(z))
        scale, event = np.exp(theta[-1]), y[:, 1]
        residual = (y[:, 0] - z @ theta[:-1]) / scale
        excess = event - np.exp(residual)
        return np.column_stack([excess[:, None] * z / scale, event + residual * excess])

    def fit_and_cost(copies):
        evaluated.clear()
        rows = np.tile(np.arange(n), copies)
        return cv.fit(weibull, w[rows], y[rows], noise=noise, n_params=3, groups=rows), sum(evaluated)

    rng, noise = np.random.default_rng(0), cv.GaussianNoise(sd=[0, 0.6])
    z = np.column_stack([np.ones(n), rng.standard_normal(n)])
    time, end = np.exp(z @ [1, -0.5]) * rng.weibull(1.4, n), rng.uniform(0, 12, n)
    w, y = z + noise.sample(rng, n), np.column_stack([np.log(np.minimum(time, end)), time <= end])
    (once, cost_once), (repeated, cost_repeated) = fit_and_cost(1), fit_and_cost(N // n)
    assert cost_once <= cost_repeated
    assert np.abs((once.params - repeated.params) / once.bse).max() < 0.01


def test_nodes_are_added_until_they_are_enough():
    w = np.random.default_rng(0).normal(0, 0.3, (N, 1))
    fit = cv.fit(lambda theta, z: theta - np.cos(4 * z), w, noise=cv.GaussianNoise(sd=[0.5]))
    assert fit.monte_carlo_error == 0
    assert abs(fit.params[0] - np.exp(2) * np.cos(4 * w).mean()) < 0.005 * fit.bse[0]


def test_a_term_that_matters_only_in_the_tails_is_not_missed():
    w = np.random.default_rng(0).normal(0, [1, 0.01], (N, 2))
    size = 0.03 / np.prod(np.arange(1, 20, 2.0))  # E V²⁰ is that product, and the standard error about 0.03
    fit = cv.fit(lambda t, z: t - z[:, :1] - size * z[:, 1:] ** 20, w, noise=cv.GaussianNoise(sd=[0, 1]), n_params=1)
    exact = np.mean(w[:, 0] + size * np.polynomial.hermite_e.hermeval(w[:, 1], np.eye(21)[20]))
    assert abs(fit.params[0] - exact) < 0.005 * fit.bse[0] < 0.01 * abs(exact - w[:, 0].mean())


def test_quadrature_needs_a_mean_but_no_variance():
    w, shrinkage = np.random.default_rng(0).normal(0, 1.5, (N, 1)), 1 - 2 * 0.6**2
    fit = cv.fit(lambda theta, z: theta - np.exp(-(z**2)), w, noise=cv.GaussianNoise(sd=[0.6]))
    assert abs(fit.params[0] - np.mean(np.exp(-(w**2) / shrinkage)) / shrinkage**0.5) < 0.01 * fit.bse[0]


def test_quadrature_gives_no_mean_to_a_score_that_has_none():
    w = np.random.default_rng(0).normal(0, 1.5, (N, 1))
    with pytest.raises(cv.FitError, match="has no mean"):
        cv.fit(lambda theta, z: theta - np.exp(-(z**2)), w, noise=cv.GaussianNoise(sd=[0.9]))


def test_a_kink_beyond_the_nodes_is_simulated():
    def clipped(theta, z):  # four nodes reach 2.3 sd, and the screen 5
        return theta - np.where(np.abs(z.imag) < 2, z**2, 0)

    w = np.random.default_rng(0).standard_normal((N, 1))
    assert cv.fit(clipped, w, noise=cv.GaussianNoise(sd=[0.5])).monte_carlo_error > 0


def test_a_root_that_vanishes_is_refused_by_quadrature_too(plain):
    data = counts(1) | {"noise": cv.GaussianNoise(sd=[0, 0.95])}
    for score in (cv.scores.poisson, plain("poisson")):
        with pytest.raises(cv.FitError, match="no root to trust"):
            cv.fit(score, **data)


@pytest.mark.parametrize("law", LAWS)
def test_the_control_variate_keeps_the_mean_and_removes_most_variance(law, plain):
    data, theta = counts(5, LAWS[law], n=2000, per_row=True), np.full(6, 0.2)
    score, rows = Score(plain("poisson"), Form.BATCH, 6), Rows(data["w"], data["y"], data["noise"])
    exact = IndexEquation(BUILT_IN[cv.scores.poisson], Rows(rows.z, np.outer(rows.y, [1, 0]), rows.noise)).mean(theta)
    controlled = [GeneralEquation(score, rows, LessQuadratic(1, seed))(theta) for seed in (0, 1)]
    drawn = [GeneralEquation(score, rows, Draws(1, seed))(theta) for seed in (0, 1)]

    error = np.std(controlled[0] - controlled[1], axis=0) / (2 * 2000) ** 0.5
    without_term = controlled[0].mean(axis=0) - exact
    assert np.all(np.abs(without_term + GeneralEquation(score, rows, quadratic_term(5)).mean(theta)) < 5 * error)
    assert np.any(np.abs(without_term) > 5 * error)
    assert np.var(controlled[0] - controlled[1]) < 0.25 * np.var(drawn[0] - drawn[1])


@pytest.mark.slow
def test_many_noisy_columns_have_the_monte_carlo_error_that_is_reported(plain, agrees):
    data = counts(10)
    exact, fits = cv.fit(cv.scores.poisson, **data), [cv.fit(plain("poisson"), **data, rng=seed) for seed in range(6)]
    assert all(agrees(fit, exact) for fit in fits)
    # The reported error is that of the worst combination, and so bounds each parameter's.
    errors = np.array([(fit.params - exact.params) / exact.bse / fit.monte_carlo_error for fit in fits])
    assert np.square(errors).sum(axis=0).max() < chi2.isf(1e-6, len(fits))
    assert np.sqrt(np.mean([(fit.bse / exact.bse - 1) ** 2 for fit in fits])) < 0.0075


def test_a_broken_row_in_a_later_block_is_named(monkeypatch):
    monkeypatch.setattr("ccsgd_verify.fitting.roots.naive.MEMORY_VALUES", 400)
    w = np.random.default_rng(0).uniform(1, 2, (N, 1))
    w[900] = -1
    with pytest.raises(cv.FitError, match=r"not real.*position 900 "):
        cv.fit(lambda theta, z: theta - np.sqrt(z + 0j), w, noise=cv.GaussianNoise(sd=[0.01]))


def test_a_fit_with_an_estimated_noise_can_be_pickled(simulate):
    data = simulate("least_squares")
    noise = cv.Validation({"x": data.rng.normal(0, 0.5, 50)})
    fit = cv.fit(cv.scores.least_squares, data.w.assign(y=data.y), formula="y ~ x * other", noise=noise)
    assert pickle.loads(pickle.dumps(fit)).sensitivity([0.5]).equals(fit.sensitivity([0.5]))
