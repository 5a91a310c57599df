from types import SimpleNamespace

import numpy as np
import pytest
import statsmodels.api as sm

import ccsgd_verify as cv

MODELS = ["least_squares", "poisson", "logistic"]


@pytest.mark.parametrize("model", MODELS)
def test_built_in_and_plain_scores_reach_the_exact_root(model, simulate, plain, integrated, sandwich, agrees):
    data = simulate(model)
    exact = sandwich(integrated(plain(model), data.w, data.y, 1, 0.5), np.zeros(3))
    for score in (getattr(cv.scores, model), plain(model)):
        fit = cv.fit(score, data.w, data.y, noise=data.noise)
        assert agrees(fit, exact)
    assert not agrees(SimpleNamespace(params=fit.naive_params, bse=fit.naive_bse), exact)


def with_four_noisy_columns(data):
    """Too many for quadrature, so that V is drawn."""
    further = {name: data.rng.standard_normal(len(data.y)) for name in "ab"}
    sd = {"x": data.noise.sd[0], "other": 0.1, "a": 0.1, "b": 0.1}
    return {"w": data.w.assign(**further), "y": data.y, "noise": cv.GaussianNoise(sd=sd)}


def test_standard_errors_hold_no_simulation_noise(simulate, plain, sandwich, agrees):
    data, score = with_four_noisy_columns(simulate("least_squares", n=200, sd=0.8, slope=4)), plain("least_squares")
    exact = cv.fit(cv.scores.least_squares, **data)
    one_draw = sandwich(lambda t: cv.corrected_score(score, t, **data, rng=0), [0] * 5)
    assert not agrees(one_draw, exact)
    for precision in (np.float64, np.float32):  # the second is too coarse for a control variate
        fit = cv.fit(lambda theta, z, y, kind=precision: score(theta, z, y).real.astype(kind), **data)
        assert fit.monte_carlo_error > 0
        assert agrees(fit, exact)


def test_reported_monte_carlo_error_is_the_scatter_over_seeds(simulate, plain):
    data = with_four_noisy_columns(simulate("poisson"))
    exact = cv.fit(cv.scores.poisson, **data)
    fits = [cv.fit(plain("poisson"), **data, rng=seed) for seed in range(24)]
    errors = [(fit.params.x - exact.params.x) / exact.bse.x / fit.monte_carlo_error for fit in fits]
    assert 0.4 < np.sqrt(np.mean(np.square(errors))) < 1.7  # χ² on 24 degrees, beyond 1e-5 each way
    assert cv.fit(plain("poisson"), **data, rng=0).params.equals(fits[0].params)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("built_in", [True, False])
@pytest.mark.parametrize(("scale", "shift"), [(1e8, 0), (-1e-8, 0), (1, 1e6)])
def test_a_change_of_units_changes_only_the_units(model, built_in, scale, shift, simulate, plain):
    data = simulate(model, n=200, sd=0.3)
    score = getattr(cv.scores, model) if built_in else plain(model)
    fit = cv.fit(score, data.w, data.y, noise=data.noise)
    w = data.w.assign(x=scale * data.w.x + shift)
    moved = cv.fit(score, w, data.y, noise=cv.GaussianNoise(sd={"x": 0.3 * abs(scale)}))
    back = np.array([[1, shift, 0], [0, scale, 0], [0, 0, 1]])
    assert np.abs((back @ moved.params - fit.params) / fit.bse).max() < 1e-3
    np.testing.assert_allclose(np.abs([scale, 1]) * moved.bse.iloc[1:], fit.bse.iloc[1:], rtol=1e-3)


def test_naive_fit_and_zero_noise_are_statsmodels(simulate):
    data = simulate("poisson")
    offset = data.rng.uniform(5, 6, len(data.y))
    reference = sm.GLM(data.y, data.w, sm.families.Poisson(), offset=offset).fit(tol=1e-12)
    leverages = reference.get_hat_matrix_diag()
    influence = reference.model.score_obs(reference.params) @ reference.cov_params() / np.sqrt(1 - leverages)[:, None]
    hc2 = (influence.T @ influence).to_numpy()
    noisy = cv.fit(cv.scores.poisson, data.w, data.y, noise=data.noise, offset=offset)
    clean = cv.fit(cv.scores.poisson, data.w, data.y, noise=cv.GaussianNoise(sd=[0, 0, 0]), offset=offset)
    np.testing.assert_allclose([noisy.naive_params, clean.params], [reference.params] * 2, rtol=1e-6)
    np.testing.assert_allclose([noisy.naive_bse, clean.bse], [np.sqrt(np.diag(hc2))] * 2, rtol=1e-3)
    np.testing.assert_allclose(clean.cov_params(), hc2, rtol=1e-2)


def test_offset_and_noise_by_row(simulate, integrated, sandwich, agrees):
    def score(theta, z, y):
        return (np.exp(z @ theta + y[:, 1]) - y[:, 0])[:, None] * z

    data = simulate("poisson")
    sd, offset = data.rng.uniform(0, 0.8, (2, len(data.y)))
    y, noise = np.column_stack([data.y, offset]), cv.GaussianNoise(sd={"x": sd})
    exact = sandwich(integrated(score, data.w, y, 1, sd), np.zeros(3))
    assert agrees(cv.fit(cv.scores.poisson, data.w, data.y, noise=noise, offset=offset), exact)
    assert agrees(cv.fit(score, data.w, y, noise=noise), exact)


def test_correlated_noise(simulate, plain, sandwich, agrees):
    data = simulate("least_squares")
    w, omega = data.w.to_numpy(), np.array([[0, 0, 0], [0, 0.25, 0.1], [0, 0.1, 0.1]])
    exact = sandwich(lambda theta: (w @ theta - data.y)[:, None] * w - omega @ theta, np.zeros(3))
    for score in (cv.scores.least_squares, plain("least_squares")):
        assert agrees(cv.fit(score, w, data.y, noise=cv.GaussianNoise(cov=omega)), exact)


def test_uniform_noise_is_not_given_the_gaussian_closed_form(simulate, sandwich, agrees):
    data = simulate("poisson")
    w = data.w.to_numpy()

    def rows(theta):  # divides by the error's moment generating function
        t = theta[1]
        mean = np.exp(w @ theta) * t / np.sinh(t)
        return mean[:, None] * (w - [0, 1 / np.tanh(t) - 1 / t, 0]) - data.y[:, None] * w

    fit = cv.fit(cv.scores.poisson, w, data.y, noise=cv.UniformNoise(half_width=[0, 1, 0]))
    exact = sandwich(rows, [0, 0.5, 0])
    assert agrees(fit, exact)
    np.testing.assert_allclose(fit.params, exact.params, rtol=1e-6)


def test_a_category_with_one_row(simulate, plain, integrated, sandwich):
    data, score = simulate("least_squares"), plain("least_squares")
    w = data.w.assign(rare=data.w.index == 0).astype(float)
    exact, fit = sandwich(integrated(score, w, data.y, 1, 0.5), np.zeros(4)), cv.fit(score, w, data.y, noise=data.noise)
    assert (np.abs(fit.params - exact.params) < 0.1 * exact.bse).all()
    np.testing.assert_allclose(fit.bse, [*exact.bse[:3], np.nan], rtol=0.05)


@pytest.mark.parametrize("rare", [False, True])
def test_many_rows_have_the_exact_root_whether_or_not_a_subsample_has_one(rare, simulate):
    data = simulate("least_squares", n=20_000)
    w = data.w.assign(**{f"rare{k}": data.w.index // 2 == k for k in range(6 * rare)}).to_numpy(float)
    noise = cv.GaussianNoise(sd={1: 0.5})
    fit = cv.fit(cv.scores.least_squares, w, data.y, noise=noise)
    omega = np.diag(0.25 * (np.arange(w.shape[1]) == 1))
    np.testing.assert_allclose(fit.naive_params, np.linalg.lstsq(w, data.y)[0], rtol=1e-6)
    np.testing.assert_allclose(fit.params, np.linalg.solve(w.T @ w - len(w) * omega, w.T @ data.y), rtol=1e-6)
