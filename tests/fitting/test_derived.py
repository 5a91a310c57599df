import numpy as np
import pandas as pd
import pytest

import ccsgd_verify as cv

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
