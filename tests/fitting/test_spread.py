"""Replicates whose spread differs between rows."""

import numpy as np
import pytest

import ccsgd_verify as cv


def counts(n=4000, occasions=2, errors="gaussian", relative_sd=0.3):
    rng = np.random.default_rng(0)
    z, shape = rng.uniform(0.3, 3, n), (n, occasions)
    factors = {
        "gaussian": rng.normal(1, relative_sd, shape),
        "lognormal": rng.lognormal(-(relative_sd**2) / 2, relative_sd, shape),
        "additive": 1 + rng.normal(0, 0.5, shape) / z[:, None],
    }
    return z[:, None] * factors[errors], rng.poisson(np.exp(0.7 * z - 0.3))


def fit(table, y, score=cv.scores.poisson, x=None, formula="y ~ x", **options):
    data = {"x": np.nanmean(table, axis=1) if x is None else x, "y": y}
    return cv.fit(score, data, formula=formula, noise=cv.Replicates({"x": table}), **options)


def half_difference_as_v(table, residual):
    first, second = (table - table.mean(axis=0) + table.mean()).T
    q = np.column_stack([np.ones(len(table)), (first + second) / 2 + 1j * (first - second) / 2])
    return lambda theta: (residual(q @ theta)[:, None] * q).real


@pytest.mark.parametrize("score", [cv.scores.poisson, lambda theta, z, y: (np.exp(z @ theta) - y)[:, None] * z])
def test_two_replicates_give_half_their_difference_as_v(score, sandwich, agrees):
    table, y = counts()
    exact = sandwich(half_difference_as_v(table, lambda index: np.exp(index) - y), [-0.3, 0.7])
    result = fit(table + np.arange(2), y, score, x=table.mean(axis=1) + 0.5)
    assert result.params.x == pytest.approx(exact.params[1], rel=1e-4)  # the shift of an occasion is no error
    assert agrees(fit(table, y, score), exact)
    assert "each row's own give its V" in result.summary()
    pooled = cv.GaussianNoise(sd={"x": np.diff(table).std() / 2})
    assert not agrees(cv.fit(score, {"x": table.mean(axis=1), "y": y}, formula="y ~ x", noise=pooled), exact)


def test_a_row_that_takes_the_poisson_root_away_does_not_stop_the_fit(sandwich):
    table, y = counts(n=1000)
    table[0], y[0] = [5, 11], 60
    result = fit(table, y)
    halved = half_difference_as_v(table, lambda index: np.exp(index / 2) - y * np.exp(-index / 2))
    np.testing.assert_allclose(result.params, sandwich(halved, [-0.3, 0.7]).params, rtol=1e-4)
    assert "over exp(θ'z / 2)" in result.summary()
    with pytest.raises(cv.FitError, match=r"no root.*log scale"):
        fit(table, y, lambda theta, z, y: cv.scores.poisson(theta, z, y))


@pytest.mark.parametrize("model", ["poisson", "logistic"])
def test_unequal_numbers_of_replicates_recover_the_slope(model):
    rng = np.random.default_rng(0)
    z = rng.uniform(0.3, 3, 60_000)
    table = z[:, None] * rng.normal(1, 0.4, (len(z), 4))
    table[::2, 0] = table[::3, 2] = np.nan
    y, slope = (rng.poisson(np.exp(0.7 * z)), 0.7) if model == "poisson" else (rng.logistic(size=len(z)) < 2 * z - 2, 2)
    result = fit(table, y, getattr(cv.scores, model))
    variances = cv.Replicates({"x": table}).cov[0, 0] / np.isfinite(table).sum(axis=1)
    data, pooled = {"x": np.nanmean(table, axis=1), "y": y}, cv.GaussianNoise(sd={"x": variances**0.5})
    control = cv.fit(getattr(cv.scores, model), data, formula="y ~ x", noise=pooled)
    assert abs(result.params.x - slope) < 4.5 * result.bse.x < abs(control.params.x - slope)


def test_a_spread_that_differs_by_group_is_each_groups_own():
    rng = np.random.default_rng(0)
    z, g = rng.standard_normal(2000), np.arange(2000) % 2
    table = z[:, None] + rng.standard_normal((2000, 2)) * np.where(g, 1, 0.3)[:, None]
    table -= table.mean(axis=0)
    x, y = table.mean(axis=1), rng.normal(z)
    noise = cv.Replicates({"x": table})
    result = cv.fit(cv.scores.least_squares, {"x": x, "g": g, "y": y}, formula="y ~ x * g", noise=noise)
    slope = np.cov(x[::2], y[::2], ddof=0)[0, 1] / (x[::2].var() - np.mean(np.diff(table[::2]) ** 2) / 4)
    assert result.params.x == pytest.approx(slope, rel=1e-4)


@pytest.mark.parametrize(("occasions", "origin"), [(2, 0), (3, 0), (3, 5)])
def test_skewed_errors_are_sent_to_the_log_scale(occasions, origin):
    table, y = counts(n=20_000, occasions=occasions, errors="lognormal", relative_sd=0.4)
    with pytest.raises(cv.FitError, match=r"skewed.*log scale"):
        fit(table - origin, y)


@pytest.mark.parametrize("origin", [0, 8])
def test_gaussian_errors_are_not_taken_for_skewed_wherever_the_scale_starts(origin):
    rng = np.random.default_rng(0)
    z = rng.uniform(-2, 2, 5000)
    table = origin + rng.normal(z[:, None], 0.4 * np.exp(z / 2)[:, None], (len(z), 2))
    result = fit(table, rng.poisson(np.exp(0.6 * z)))
    assert "each row's own give its V" in result.summary()
    assert abs(result.params.x - 0.6) < 4.5 * result.bse.x


def test_the_log_scale_serves_lognormal_errors():
    rng = np.random.default_rng(0)
    z = rng.uniform(0.3, 3, 5000)
    logs = rng.normal(np.log(z)[:, None], 0.3, (len(z), 2))
    result = fit(logs, rng.normal(z**2 / 2), cv.scores.least_squares, formula="y ~ np.exp(2 * x)")
    assert abs(result.params.iloc[1] - 0.5) < 4.5 * result.bse.iloc[1] < abs(result.naive_params.iloc[1] - 0.5)


def test_rows_without_their_own_replicates_are_refused_where_that_matters():
    table, y = counts()
    some = np.where((np.arange(len(y)) % 2)[:, None] * [0, 1], np.nan, table)
    for arguments in ({"table": some}, {"table": table, "x": table[:, 0]}):
        with pytest.raises(cv.FitError, match=r"every row needs two or more.*log scale"):
            fit(y=y, **arguments)
        fit(y=y, score=cv.scores.least_squares, **arguments)  # only the mean of the variances matters to it


def test_a_trend_in_the_spread_that_is_short_of_proof_is_allowed_for():
    """The first 400 of 2,000 rows have a second reading. The sizes of their errors are set, and not drawn."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal(2000)
    x[200:400] = -x[:200]
    variances = 0.25 * (1 + 0.18 * x / x[:400].std())
    halves = np.sqrt(variances[:400] / 2 * np.tile([0.02, 0.02, 0.6, 3.36], 100)) * np.repeat([1, -1] * 50, 4)
    table = np.column_stack([x, np.full(2000, np.nan)])
    table[:400] = x[:400, None] + np.outer(halves, [1, -1])
    y = rng.poisson(np.exp(0.5 + 0.5 * x))

    def known(variances):
        noise = cv.GaussianNoise(sd={"x": np.sqrt(variances / np.isfinite(table).sum(axis=1))})
        return cv.fit(cv.scores.poisson, {"x": x, "y": y}, formula="y ~ x", noise=noise)

    level, slope = np.polynomial.polynomial.polyfit(x[:400], 2 * halves**2, 1)
    result, linear, pooled = fit(table, y), known(level + slope * x), known(level)
    assert "linear in the level" in result.summary()
    assert 10 * abs(result.params.x - linear.params.x) < abs(pooled.params.x - linear.params.x)
    assert result.bse.x > linear.bse.x


def test_one_spread_for_all_rows_is_pooled_even_if_the_column_is_one_occasion():
    """That column holds its own error, and so is not independent of the spread."""
    table, y = counts(n=100_000, errors="additive")
    for x, share in ((table[:, 0], 1), (table.mean(axis=1), 0.5)):
        known = cv.GaussianNoise(sd={"x": (share * np.diff(table).var(ddof=1) / 2) ** 0.5})
        exact = cv.fit(cv.scores.poisson, {"x": x, "y": y}, formula="y ~ x", noise=known)
        assert abs(fit(table, y, x=x).params.x - exact.params.x) < exact.bse.x


def test_the_summary_has_the_sd_of_people_and_not_of_their_rows():
    table, y = counts(n=200, errors="additive")
    person = np.repeat(np.arange(200), np.where(np.abs(np.diff(table)[:, 0]) < 0.5, 8, 1))
    result = fit(table[person], y[person], cv.scores.least_squares, groups=person)
    assert f"sd ({np.diff(table).std(ddof=1) / 2**0.5:.3g})" in result.summary()
