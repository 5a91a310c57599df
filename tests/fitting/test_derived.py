import numpy as np
import pandas as pd
import pytest

import ccsgd_verify as cv
from ccsgd_verify.fitting.data.derived import require_underived

FUNCTIONS = {
    "product": lambda x, w: x * w.g,
    "centred and scaled product": lambda x, w: (x - x.mean()) * (w.g - w.g.mean()) / 7 + 2,
    "rounded product": lambda x, w: np.round(x * w.g, 2),
    "product with a dummy": lambda x, w: x * w.dummy,
    "product with the reference level": lambda x, w: x * (1 - w.dummy),
    "product with a dummy that is not a column": lambda x, w: (x - x.mean()) * (w.g > 1),
    "product with a level of three rows": lambda x, w: x * (w.index < 3),
    "square": lambda x, w: x**2,
    "centred fourth power": lambda x, w: (x - x.mean()) ** 4,
    "square times a column": lambda x, w: x**2 * w.g,
    "centred fourth power times a column": lambda x, w: (x - x.mean()) ** 4 * w.g,
    "logarithm": lambda x, w: np.log(x + 6),
    "cut-off": lambda x, w: x > np.median(x),
}


@pytest.mark.parametrize("origin", [0, 100])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_function_of_the_measurement_is_named_and_one_of_the_truth_is_not(function, origin):
    rng = np.random.default_rng(0)
    z, g = rng.normal(origin, 1, 600), rng.standard_normal(600)
    w = pd.DataFrame({"const": 1, "x": rng.normal(z, 0.5), "g": g, "dummy": rng.integers(2, size=600)})

    def fit_with(x):  # the mean of each column, which has a root however collinear they are
        table = w.assign(extra=FUNCTIONS[function](x, w)).drop(columns="const")
        return cv.fit(lambda theta, z: theta - z, table, noise=cv.GaussianNoise(sd={"x": 0.5}))

    with pytest.raises(cv.FitError, match=r"^'extra' is taken as error-free.* noisy column 'x'.*formula="):
        fit_with(w.x)
    assert fit_with(z).params.x == pytest.approx(w.x.mean())


@pytest.mark.parametrize("origin", [0, 100])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_same_among_many_columns(function, origin):
    rng = np.random.default_rng(0)
    w = pd.DataFrame(rng.standard_normal((1000, 40))).rename(columns={0: "g"})
    z = rng.normal(origin, 1, 1000)
    w = w.assign(x=rng.normal(z, 0.5), dummy=rng.integers(2, size=1000))
    noise = cv.GaussianNoise(sd=np.append(0.5 * (w.columns == "x"), 0))
    with pytest.raises(cv.FitError, match=r"^'extra' is taken as error-free.* noisy column 'x'"):
        require_underived(w.assign(extra=FUNCTIONS[function](w.x, w)).to_numpy(float), noise, [*w, "extra"])
    require_underived(w.assign(extra=FUNCTIONS[function](z, w)).to_numpy(float), noise, [*w, "extra"])


def test_a_product_among_many_columns_whose_noisy_factor_has_a_gap_at_its_median():
    rng = np.random.default_rng(0)
    w = rng.standard_normal((1000, 42))
    w[:, 0] += np.tile([-10, 10], 500)
    w[:, -1] = w[:, 0] * w[:, 1]
    with pytest.raises(cv.FitError, match=r"^41 is taken as error-free.* noisy column 0 and 1"):
        require_underived(w, cv.GaussianNoise(sd=np.eye(42)[0] / 2), range(42))


def test_small_tables_of_sparse_and_rounded_columns_are_not_accused():
    rng = np.random.default_rng(0)
    for n in np.repeat([20, 50], 15):
        x, g, level = rng.normal(0, 2, n).round(), rng.standard_normal(n), np.arange(n) < 3
        sparse = level * rng.integers(1, 3, n) + (np.arange(n) == 3)
        w = np.column_stack([x, g, g**2, level, level * g, sparse, np.arange(n)])
        fit = cv.fit(lambda theta, z: theta - z[:, :1], w, noise=cv.GaussianNoise(sd={0: 0.5}), n_params=1)
        assert fit.params[0] == pytest.approx(x.mean())


def test_a_product_with_its_own_noise_is_the_formula():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(100, 1, 300), "g": rng.integers(2, size=300), "y": rng.standard_normal(300)})
    loadings = 0.3 * np.column_stack([np.zeros(300), np.ones(300), np.zeros(300), data.g])
    noise = cv.GaussianNoise(cov=loadings[:, :, None] * loadings[:, None])
    w = np.column_stack([np.ones(300), data.x, data.g, data.x * data.g])
    by_hand = cv.fit(cv.scores.least_squares, w, data.y, noise=noise)
    by_formula = cv.fit(cv.scores.least_squares, data, formula="y ~ x * g", noise=cv.GaussianNoise(sd={"x": 0.3}))
    np.testing.assert_allclose(by_hand.conf_int(), by_formula.conf_int(), rtol=1e-5)
