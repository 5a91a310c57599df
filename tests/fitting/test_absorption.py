"""A dummy for each small group absorbs part of the noise. The oracle is the corrected within estimator."""

import numpy as np
import pandas as pd
import pytest

import ccsgd_verify as cv

FIRMS, SD = 80, 0.5


def panel(sizes=2, sd=SD):
    rng = np.random.default_rng(0)
    firm = np.repeat(np.arange(FIRMS), np.resize(sizes, FIRMS))
    effect = rng.normal(0, 0.5, FIRMS)[firm]
    z, sd = rng.normal(effect), np.resize(sd, len(firm))
    columns = {"firm": firm, "x": rng.normal(z, sd), "y": rng.normal(z + effect, 0.3), "sd": sd, "weight": 1.0}
    return pd.DataFrame(columns | {"count": rng.poisson(np.exp(3 + z / 2 + effect))})


def within(data):
    """The slope if each row's error counts less its leverage, and if it counts in full."""
    share = data.weight / data.groupby("firm").weight.transform("sum")
    x, y = (data[name] - (share * data[name]).groupby(data.firm).transform("sum") for name in "xy")
    return [(data.weight * x) @ y / (data.weight @ (x**2 - kept * data.sd**2)) for kept in (1 - share, 1)]


def fit(data, score=cv.scores.least_squares, formula="y ~ x + C(firm)", **options):
    noise = cv.GaussianNoise(sd={"x": data.sd if data.sd.nunique() > 1 else data.sd.iloc[0]})
    return cv.fit(score, data, formula=formula, noise=noise, **options)


@pytest.mark.parametrize("groups", [None, "firm"])
@pytest.mark.parametrize("score", [cv.scores.least_squares, lambda theta, z, y: (y - z @ theta)[:, None] * z])
def test_least_squares_is_the_corrected_within_estimator(score, groups):
    data = panel(sizes=[1, 2, 2, 5], sd=[0.2, 0.5, 0.7])
    data["weight"] = np.resize([1.0, 3.0], len(data))
    result, (right, in_full) = fit(data, score, groups=groups, weights="weight"), within(data)
    assert result.params.x == pytest.approx(right, rel=1e-6)
    assert in_full > right + result.bse.x
    assert f"{FIRMS / len(data):.1%} of its variance" in result.summary()


@pytest.mark.parametrize("groups", [None, "firm"])
def test_two_rows_a_firm_have_the_standard_error_of_their_differences(groups):
    data = panel()
    differences = data[["x", "y"]].diff()[1::2].assign(sd=SD * 2**0.5)
    result, exact = fit(data, groups=groups), fit(differences, formula="y ~ 0 + x")
    assert result.params.x == pytest.approx(exact.params.x)
    assert result.bse.x == pytest.approx(exact.bse.x, rel=0.02)


def test_a_noise_is_not_too_large_for_being_more_than_the_dummies_leave():
    data = panel()
    data["x"] *= 0.9 * SD / (data.x - data.groupby("firm").x.transform("mean")).std()
    result, (right, in_full) = fit(data), within(data)
    assert in_full < 0
    assert result.params.x == pytest.approx(right)
    assert "larger than" not in result.summary()


def test_rows_that_carry_one_measurement_count_as_one():
    data = panel()
    copies = data.loc[data.index.repeat(3)].reset_index(names="person")
    assert fit(copies, groups="person").params.x == pytest.approx(within(data)[0])


def test_a_few_columns_leave_the_equation_as_it_is():
    data = panel(sizes=20).assign(firm=lambda data: data.firm % 3)
    result = fit(data)
    assert result.params.x == pytest.approx(within(data)[1], rel=1e-9)
    assert "Absorbed" not in result.summary()


@pytest.mark.parametrize("scale", [None, 2])
def test_poisson_is_refused_where_the_dummies_matter_and_only_there(scale):
    def not_single_index(theta, z, y):
        return cv.scores.poisson(theta, z, y) * np.linspace(1, scale, z.shape[-1])

    options = {"score": not_single_index if scale else cv.scores.poisson, "formula": "count ~ x + C(firm)"}
    with pytest.raises(cv.FitError, match="a dummy for each small group"):
        fit(panel(), **options)
    result = fit(panel(sizes=50).query("firm < 10"), **options)
    assert abs(result.params.x - 0.5) < 4.5 * result.bse.x
