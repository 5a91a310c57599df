import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import ccsgd_verify as cv

NONE = cv.GaussianNoise(sd={0: 0})


def least_squares(w, y, noise=NONE, **options):
    return cv.fit(cv.scores.least_squares, w, y, noise=noise, **options)


@pytest.mark.parametrize("size", [1, 4])
def test_a_mean_has_students_interval(size):
    y = np.random.default_rng(0).normal(1, 1, (6, size))
    groups = np.repeat(list("abcdef"), size) if size > 1 else None
    fit, exact = least_squares(np.ones((y.size, 1)), y.ravel(), groups=groups), stats.ttest_1samp(y.mean(axis=1), 0)
    np.testing.assert_allclose(fit.conf_int(0.1)[0], exact.confidence_interval(0.9), rtol=1e-5)
    np.testing.assert_allclose([fit.pvalues[0], fit.dof[0]], [exact.pvalue, 5], rtol=1e-4)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_difference_of_means_has_welchs_standard_error(sign):
    y, level = np.random.default_rng(0).standard_normal(50), np.arange(50) < 3
    w = np.column_stack([np.ones(50), level])
    fit = cv.fit(lambda theta, z, y: sign * cv.scores.least_squares(theta, z, y), w, y, noise=NONE)
    assert fit.bse[1] == pytest.approx(np.hypot(stats.sem(y[:3]), stats.sem(y[3:])), rel=1e-5)
    assert fit.dof[1] == pytest.approx((1 / 3 + 1 / 47) ** 2 / (1 / 3**2 / 2 + 1 / 47**2 / 46), rel=1e-4)
    assert "Few degrees of freedom, and so wider intervals: theta[1] (2.3)" in fit.summary()


def test_weights_give_weighted_least_squares_with_hc2():
    rng = np.random.default_rng(0)
    w, y, weights = sm.add_constant(rng.normal(1e3, 1, 30)), rng.standard_normal(30), rng.uniform(0, 900, 30)
    fit, exact = least_squares(w, y, weights=weights), sm.WLS(y, w, weights).fit(cov_type="HC2")
    np.testing.assert_allclose([fit.params, fit.bse], [exact.params, exact.bse], rtol=1e-4)


@pytest.mark.parametrize("model", ["least_squares", "poisson", "logistic"])
def test_copies_in_one_group_are_a_weight(model, simulate, plain, agrees):
    data = simulate(model, sd=0.3)
    copies = data.rng.integers(4, size=400)
    rows = data.rng.permutation(np.repeat(np.arange(400), copies))
    w, y = data.w.iloc[rows], data.y[rows]
    weighted = cv.fit(getattr(cv.scores, model), data.w, data.y, noise=data.noise, weights=copies)
    assert agrees(cv.fit(getattr(cv.scores, model), w, y, noise=data.noise, groups=rows), weighted)
    assert agrees(cv.fit(plain(model), data.w, data.y, noise=data.noise, weights=copies), weighted)
    assert not agrees(cv.fit(getattr(cv.scores, model), w, y, noise=data.noise), weighted)


@pytest.mark.parametrize(
    ("levels", "groups", "without"),
    [
        (["z"] + ["a", "b"] * 20, None, ["site[T.z]"]),
        (["a"] + ["b", "c"] * 20, None, ["Intercept", "site[T.b]", "site[T.c]"]),
        (["z"] * 4 + ["a"] * 37, np.arange(41) // 4, ["site[T.z]"]),
        (["z"] * 5 + ["a"] * 36, np.arange(41) // 4, []),
    ],
)
def test_what_one_row_or_group_decides_has_no_standard_error(levels, groups, without):
    data = pd.DataFrame(np.random.default_rng(0).standard_normal((41, 2)), columns=["x", "y"]).assign(site=levels)
    fit = least_squares(data, None, cv.GaussianNoise(sd={"x": 0.3}), formula="y ~ x + site", groups=groups)
    for values in (fit.bse, fit.naive_bse, fit.pvalues, fit.conf_int()[0]):
        assert list(values.index[values.isna()]) == without
    assert ("No standard error" in fit.summary()) == bool(without)


@pytest.mark.parametrize("groups", [None, np.arange(60)])
@pytest.mark.parametrize("own_score", [False, True])
def test_an_outlier_in_one_column_does_not_widen_the_other_intervals(own_score, groups, plain):
    rng = np.random.default_rng(0)
    z, other = rng.standard_normal(60), np.resize([-1.0, 1.0], 60)
    other[0] = 190  # a leverage of 0.998
    w, y = np.column_stack([np.ones(60), rng.normal(z + 3, 0.4), other]), rng.normal(2 * z, 0.5)
    score = plain("least_squares") if own_score else cv.scores.least_squares

    def fit(sd):
        return cv.fit(score, w, y, noise=cv.GaussianNoise(sd=[0, sd, 0]), groups=groups)

    # The outlier fixes its column's coefficient, so the other rows might as well be fitted without that column.
    corrected = fit(0.4)
    rest = least_squares(w[1:, :2], (y - corrected.params[2] * other)[1:], cv.GaussianNoise(sd=[0, 0.4]))
    np.testing.assert_allclose(corrected.bse[:2], rest.bse, rtol=0.05)
    np.testing.assert_allclose(fit(0).bse, sm.OLS(y, w).fit(cov_type="HC2").bse, rtol=1e-3)


@pytest.mark.parametrize("own_score", [False, True])
def test_an_exact_fit_is_not_blamed_on_the_noise(own_score, plain):
    w = sm.add_constant(np.random.default_rng(0).standard_normal((300, 2)))
    score = plain("least_squares") if own_score else cv.scores.least_squares
    with pytest.raises(cv.FitError, match="the model fits them exactly"):
        cv.fit(score, w, 1 + 2 * w[:, 2], noise=cv.GaussianNoise(sd=[0, 0.4, 0]))


def test_a_validation_study_adds_the_variance_of_its_estimates():
    rng = np.random.default_rng(0)
    z, errors = rng.standard_normal(20_000), rng.normal(3, 0.5, 2000)
    w, y = sm.add_constant(rng.normal(z + 3, 0.5)), rng.normal(2 * z)
    fit = least_squares(w, y, cv.Validation({1: errors}))
    known = least_squares(w - [0, errors.mean()], y, cv.GaussianNoise(sd=[0, errors.std(ddof=1)]))
    slope, signal = known.params[1], w[:, 1].var() - errors.var()
    added = [slope * stats.sem(errors), slope / signal * stats.sem((errors - errors.mean()) ** 2)]
    np.testing.assert_allclose(fit.params, known.params, atol=1e-6)
    np.testing.assert_allclose(fit.bse, np.hypot(known.bse, added), rtol=0.01)


def test_limits_lean_upwards_after_a_small_study_and_agree_with_the_p_value():
    rng = np.random.default_rng(0)
    z = rng.standard_normal(1000)
    w, y = sm.add_constant(rng.normal(z, 0.5)), rng.normal(0.1 * z)
    fit = least_squares(w, y, cv.Validation({1: np.tile([-0.5, 0.5], 5)}))
    below, above = np.abs(fit.conf_int()[1] - fit.params[1])
    assert above > below
    assert np.abs(fit.conf_int(fit.pvalues[1])[1]).min() < 1e-9


CHANGES = {
    "groups has missing values: 1 of 20": {"groups": [None, *range(19)]},
    "groups must have shape": {"groups": [1, 2]},
    "every row in one group": {"groups": ["a"] * 20},
    "groups may name a column only with a formula": {"groups": "person"},
    "weights must not be negative": {"weights": np.arange(20) - 1},
    "weights has missing": {"weights": np.full(20, np.nan)},
    "weights and y have different row labels": {"weights": pd.Series(1, np.arange(20) + 1)},
}


@pytest.mark.parametrize("cause", CHANGES)
def test_bad_groups_and_weights_are_named(cause):
    with pytest.raises(ValueError, match=cause):
        least_squares(np.ones((20, 1)), pd.Series(np.arange(20)), **CHANGES[cause])


@pytest.mark.parametrize("container", ["masked", "text", "arrow", "arrow table", "polars", "arrow in pandas"])
def test_missing_groups_are_seen_in_any_container(container):
    arrow, polars = pytest.importorskip("pyarrow"), pytest.importorskip("polars")
    labels = [None, None, *map(str, np.arange(18) // 2)]
    encoded = arrow.chunked_array([labels]).dictionary_encode()
    groups = {
        "masked": np.ma.masked_less(np.arange(20) // 2, 1),
        "text": [np.nan, np.nan, *labels[2:]],
        "arrow": encoded,
        "arrow table": arrow.table({"g": encoded}),
        "polars": polars.Series(labels, dtype=polars.Categorical),
        "arrow in pandas": pd.Series(encoded, dtype=pd.ArrowDtype(encoded.type)),
    }[container]
    with pytest.raises(cv.FitError, match="groups has missing values: 2 of 20"):
        least_squares(np.ones((20, 1)), np.arange(20), groups=groups)
    if container in ("arrow", "arrow in pandas"):
        data = {"x": np.arange(20) % 7, "y": np.arange(20), "g": groups}
        with pytest.raises(cv.FitError, match="groups has missing values: 2 of 20"):
            least_squares(data, None, cv.GaussianNoise(sd={"x": 0.1}), formula="y ~ x", groups="g")


ERRORS = {
    "shows 9 errors": {0: [*range(9), np.nan]},
    "one for each person": {0: np.ones((20, 2))},
    "for the same people": {0: range(20), 1: range(21)},
    "never differ": {0: np.full(20, 0.1)},
}


@pytest.mark.parametrize("cause", ERRORS)
def test_a_bad_validation_study_is_named(cause):
    with pytest.raises(ValueError, match=cause):
        cv.Validation(ERRORS[cause])


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("score", [cv.scores.least_squares, lambda theta, z, y: (z @ theta - y)[:, None] * z])
def test_levels_with_one_row_leave_the_other_standard_errors_alone(score, grouped):
    rng, n, levels = np.random.default_rng(0), 400, 10
    z, error, residual = rng.standard_normal((3, n))
    w, y = np.column_stack([np.ones(n), z + error / 2, np.eye(n, levels)]), 1 + z + residual / 2
    groups = np.arange(n) % (n - 100) if grouped else None
    if grouped:  # the levels' rows are groups of their own
        w, y = np.roll(w, 150, axis=0), np.roll(y, 150)
    fit = cv.fit(score, w, y, noise=cv.GaussianNoise(sd={1: 0.5}), groups=groups)

    omega = np.diag(0.25 * (np.arange(w.shape[1]) == 1))
    effects = ((w @ fit.params - y)[:, None] * w - omega @ fit.params) @ np.linalg.inv(w.T @ w - n * omega)
    by_group = pd.DataFrame(effects).groupby(np.arange(n) if groups is None else groups).sum()
    np.testing.assert_allclose(fit.bse[:2], np.linalg.norm(by_group, axis=0)[:2], rtol=0.03)
