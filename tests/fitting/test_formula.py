import re

import cloudpickle
import numpy as np
import pandas as pd
import pytest

import ccsgd_verify as cv

SD = 0.5
NOISE = cv.GaussianNoise(sd={"x": SD})
POWER = 2


def square(values):
    return values * values


def centred(values):
    return values - values.mean()


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    z, g = rng.normal(1, 1, (2, 400))
    columns = {"x": rng.normal(z, SD), "g": g, "site": rng.choice(["a", "b", "c"], 400), "y": rng.normal(z + z**2 / 2)}
    return pd.DataFrame(columns | {"count": rng.poisson(np.exp(z / 3)), "unused": np.nan})


def fit(formula, data, noise=NOISE, score=cv.scores.least_squares, **options):
    return cv.fit(score, data, formula=formula, noise=noise, **options)


# The columns after the intercept, from a complex x and the observed data.
DESIGNS = {
    "x * g": lambda x, d: [x, d.g, x * d.g],
    "x + I(x**2)": lambda x, d: [x, x**2],
    "x + square(x)": lambda x, d: [x, x**2],
    "x + I(Q('x') ** POWER * (site == 'a'))": lambda x, d: [x, x**2 * (d.site == "a")],
    "poly(x, 2, raw=True) * g": lambda x, d: [x, x**2, d.g, x * d.g, x**2 * d.g],
    "x * site": lambda x, d: [x, d.site == "b", d.site == "c", x * (d.site == "b"), x * (d.site == "c")],
    "scale(x) + I(center(x)**2)": lambda x, d: [(x - d.x.mean()) / d.x.std(), (x - d.x.mean()) ** 2],
    "np.exp(x / 2) + centred(g)": lambda x, d: [np.exp(x / 2), centred(d.g)],
    "np.log(x + 20)": lambda x, d: [np.log(x + 20)],
}


@pytest.mark.parametrize("terms", DESIGNS)
def test_terms_are_computed_after_the_imaginary_noise_is_added(terms, data, integrated, sandwich):
    def score(theta, z, y):
        return cv.scores.least_squares(theta, np.column_stack([np.ones(len(z)), *DESIGNS[terms](z[:, 0], data)]), y)

    result = fit(f"y ~ {terms}", data)
    exact = sandwich(integrated(score, data[["x"]], data.y, 0, SD), result.naive_params)
    assert np.abs((result.params - exact.params) / exact.bse).max() < 1e-3
    assert np.abs((result.naive_params - exact.params) / exact.bse).max() > 1
    np.testing.assert_allclose(result.bse, exact.bse, rtol=0.1)  # the reference ignores leverage


@pytest.mark.parametrize("terms", ["x * g", "x + I(x**2)"])
@pytest.mark.parametrize("model", ["least_squares", "poisson"])
def test_a_plain_score_gets_the_same_columns(terms, model, data, plain, agrees):
    formula, noise = f"count ~ {terms}", cv.GaussianNoise(sd={"x": np.linspace(0, 0.3, 400)})
    assert agrees(fit(formula, data, noise, plain(model)), fit(formula, data, noise, getattr(cv.scores, model)))


@pytest.mark.parametrize(
    ("noise", "fourth_moment"),
    [(NOISE, 3), (cv.UniformNoise(half_width={"x": SD * 3**0.5}), 1.8), (cv.TwoPointNoise(size={"x": SD}), 1)],
)
def test_a_square_is_corrected_for_each_law(noise, fourth_moment, data):
    x, variance = data.x, SD**2
    fourth = x**4 - 6 * variance * x**2 + (6 - fourth_moment) * variance**2  # unbiased for z⁴
    exact = ((x**2 - variance) * data.y).sum() / fourth.sum()
    assert fit("y ~ 0 + I(x**2)", data, noise).params.iloc[0] == pytest.approx(exact)


REFUSED = [
    *("poly(x, 2)", "bs(x, df=4)", "cr(x, df=3)", "I(x > 0)", "abs(x)", "np.log(x + 3)", "I(1 / x)", "np.tanh(x)"),
    *("C(x > 0)", "np.round(x)", "np.conj(x)", "np.real(x)", "np.maximum(x, 0)", "I((x * g).abs())"),
    *("centred(x)", "I(x / x.max())", "I(x.rank())"),
]


@pytest.mark.parametrize("term", REFUSED)
def test_a_term_that_cannot_be_corrected_is_named(term, data):
    named = re.escape(f"The term {term} cannot be corrected for the noise in 'x'")
    with pytest.raises(cv.FitError, match=named):
        fit(f"y ~ g + {term}:g", data)
    with pytest.raises(ValueError, match=named):
        cv.Problem.from_data(cv.scores.least_squares, data, formula=f"y ~ {term}", noise=NOISE)


@pytest.mark.parametrize("kind", ["float32", "int8"])
def test_narrow_numbers_are_computed_with_as_doubles(kind, data):
    narrow = data.assign(x=(10 * data.x).astype(kind), g=data.g.astype("float32"))
    formula, wide = "y ~ I(x**2 * np.exp(g))", narrow.astype({"x": float, "g": float})
    np.testing.assert_allclose(fit(formula, narrow).params, fit(formula, wide).params)


def test_terms_are_judged_once_a_bias_is_subtracted(data):
    biased, noise = data.assign(x=data.x + 100), cv.Validation({"x": 100 + np.tile([-SD, SD], 50)})
    with pytest.raises(cv.FitError, match=r"abs\(x\) cannot be corrected"):
        fit("y ~ abs(x)", biased, noise)
    known = fit("y ~ x + I(x**2)", data, cv.GaussianNoise(sd={"x": noise.cov[0, 0] ** 0.5}))
    np.testing.assert_allclose(fit("y ~ x + I(x**2)", biased, noise).params, known.params, rtol=1e-5)


@pytest.mark.parametrize("score", [cv.scores.least_squares, cv.scores.poisson], ids=repr)
def test_a_level_with_one_row_beside_a_square_changes_no_other_estimate(score, data):
    data = data.assign(alone=data.index == data["count"].idxmax())
    with_row = fit("count ~ x + I(x**2) + alone", data, score=score)
    without = fit("count ~ x + I(x**2)", data[~data.alone], score=score)
    assert np.isnan(with_row.bse.alone)
    assert np.abs((with_row.params - without.params) / without.bse).max() < 0.5  # the row still shows its noise


def test_any_term_will_do_in_an_error_free_variable(data):
    result = fit("y ~ x + bs(g, df=4) + I(g > 0):x", data)
    assert np.isfinite(result.bse).all()
    assert len(result.params) == 7


def test_names_are_those_of_the_calling_function(data):
    def cube(values):
        return values**3

    local = cv.fit(cv.scores.least_squares, data, formula="y ~ cube(x)", noise=NOISE)
    np.testing.assert_allclose(local.params, fit("y ~ I(x**3)", data).params)


def to_polars(data):
    return pytest.importorskip("polars").from_pandas(data)


@pytest.mark.parametrize(
    "convert",
    [
        to_polars,
        lambda data: pytest.importorskip("pyarrow").Table.from_pandas(data),
        pd.DataFrame.convert_dtypes,
        lambda data: data.to_dict("list"),
        lambda data: data.set_index(data.index[::-1] // 2),
        lambda data: data.astype({"site": pd.CategoricalDtype(["a", "absent", "b", "c"])}),
        lambda data: to_polars(data).cast({"site": pytest.importorskip("polars").Enum(["a", "b", "c"])}),
    ],
)
def test_every_kind_of_table_gives_the_same_fit(convert, data):
    formula, options = "y ~ x * site + I(x**2 * (site == 'a'))", {"groups": "count", "offset": "g"}
    expected = fit(formula, data, **options).conf_int()
    pd.testing.assert_frame_equal(fit(formula, convert(data), **options).conf_int(), expected)


CHANGES = {
    "The term x cannot .* it is the response": lambda d: {"formula": "x ~ g"},
    "missing values: 1 in column 'site' of 400": lambda d: {"data": d.assign(site=d.site.shift())},
    "missing.* 1 in column 'y' of 400": lambda d: {"data": d.assign(y=d.y.shift())},
    "missing.* 1 in column 'x' of 400": lambda d: {"data": d.assign(x=d.x.shift())},
    r"np.sqrt\(g\) is missing or undefined": lambda d: {"formula": "y ~ x + np.sqrt(g)"},
    "cannot be evaluated.*nowhere": lambda d: {"formula": "y ~ x + nowhere"},
    "at least one term": lambda d: {"formula": "y ~ x | g"},
    "uses none of the columns": lambda d: {"formula": "y ~ g"},
    "'twice' is taken as error-free": lambda d: {"formula": "y ~ x + twice", "data": d.assign(twice=d.x**2)},
    "'offset' is taken as error-free": lambda d: {"offset": "x"},
    "noise must go by column name": lambda d: {"noise": cv.GaussianNoise(sd=[SD])},
    "noise names 'w'": lambda d: {"noise": cv.GaussianNoise(sd={"w": SD})},
    "groups names 'person'": lambda d: {"groups": "person"},
    "leave y out": lambda d: {"y": d.y},
    "one column of numbers": lambda d: {"formula": "site ~ x"},
}


@pytest.mark.parametrize("cause", CHANGES)
def test_bad_input_is_named(cause, data):
    with pytest.raises(ValueError, match=cause):
        fit(**{"formula": "y ~ x * site", "data": data} | CHANGES[cause](data))


@pytest.mark.parametrize("by_row", [False, True])
def test_a_problem_has_the_equation_that_is_fitted(by_row, data, integrated):
    formula = "y ~ x * site + square(center(x))"
    score = (lambda theta, z, y: (z @ theta - y) * z) if by_row else cv.scores.least_squares
    data = data[:60] if by_row else data
    result = fit(formula, data)
    problem = cv.Problem.from_data(score, data, formula=formula, noise=NOISE, theta0=result.params[::-1])
    problem = cloudpickle.loads(cloudpickle.dumps(problem))

    def batched(theta, z, y):
        if by_row:
            return np.array([problem.score(theta, *row) for row in zip(z, y, strict=True)])
        return problem.score(theta, z, y)

    rows = integrated(batched, problem.sample.z, problem.sample.y, 0, SD)(problem.theta0)
    assert np.abs(rows.mean(axis=0) / rows.std(axis=0)).max() < 1e-6


def test_a_problem_with_a_formula_is_verified(data):
    def verdict(score):
        problem = cv.Problem.from_data(
            score, data, formula="y ~ x * site", noise=NOISE, loss=lambda theta, z, y: (z @ theta - y) ** 2 / 2
        )
        return cv.verify(problem, effort="quick", checks=["contract", "holomorphy"]).verdict

    assert verdict(cv.scores.least_squares) == "pass"
    assert verdict(lambda theta, z, y: cv.scores.least_squares(theta, z.real, y)) == "fail"


@pytest.mark.parametrize("origin", [pd.Timestamp("2020-01-01"), pd.Timestamp("2020-01-01", tz="UTC"), pd.Timedelta(0)])
def test_dates_are_refused_by_name_unless_they_are_categories(origin, data):
    data = data.assign(when=origin + pd.to_timedelta(np.arange(len(data)) % 3, "D"))
    with pytest.raises(cv.FitError, match="The term when holds dates or times"):
        fit("y ~ x + when", data)
    assert len(fit("y ~ x + C(when)", data).params) == 4
