"""A table as it is really held gives the design that its owner means, or a message that names the cause."""

import datetime
import re
import tracemalloc
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import ccsgd_verify as cv

N = 120
NOISE = cv.GaussianNoise(sd={"x": 0.3})
SCORE = cv.scores.least_squares
RATES = np.array([0.5, 2.0, 3.5, 7.0])


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    columns = {
        "x": rng.normal(size=N),
        "y": rng.normal(size=N),
        "g": rng.normal(size=N),
        "age": rng.integers(18, 90, N),
        "kids": rng.integers(4, size=N),
        "smokes": rng.random(N) < 0.5,
        "drinks": rng.random(N) < 0.5,
        "dose": rng.choice(["low", "mid", "high"], N),
        "gappy": np.where(np.arange(N) % 10, rng.normal(size=N), np.nan),
        "pair": np.arange(N) // 2,
    }
    return pd.DataFrame(columns, index=rng.permutation(N))


def polars(data):
    return pytest.importorskip("polars").from_pandas(data)


def arrow(data):
    return pytest.importorskip("pyarrow").Table.from_pandas(data, preserve_index=False)


def arrow_backed(data):
    return arrow(data).to_pandas(types_mapper=pd.ArrowDtype)


libraries = pytest.mark.parametrize("library", [pd.DataFrame, pd.DataFrame.convert_dtypes, polars, arrow, arrow_backed])


def call(function, terms, table, names):
    """Calls ``function`` from a scope that holds the ``names``."""
    return eval(
        "function(SCORE, table, formula=formula, noise=NOISE)",
        globals() | names,
        {"function": function, "table": table, "formula": f"y ~ x + {terms}"},
    )


def assert_reads(terms, table, expected, **names):
    """Both entry points make the ``expected`` columns of the terms."""
    problem = call(cv.Problem.from_data, terms, table, names)
    design, y = problem.score.arguments(problem.sample.z, problem.sample.y)
    np.testing.assert_allclose(design[:, 2:], np.column_stack(expected).astype(float), rtol=1e-12)
    naive = call(cv.fit, terms, table, names).naive_params
    basis = np.linalg.qr(design).Q
    np.testing.assert_allclose(design @ naive, basis @ (basis.T @ y), atol=1e-6)


def assert_refuses(terms, table, cause, **names):
    for function in (cv.fit, cv.Problem.from_data):
        with pytest.raises(ValueError, match=cause):
            call(function, terms, table, names)


ARITHMETIC = {
    "I(age**2)": lambda d: d.age**2,
    "age:kids": lambda d: d.age * d.kids,
    "I(kids - age)": lambda d: d.kids - d.age,
    "np.log(age)": lambda d: np.log(d.age),
    "np.log(age**12)": lambda d: 12 * np.log(d.age),
    "exp10(kids)": lambda d: 10**d.kids,
    "I(age**-1)": lambda d: 1 / d.age,
    "I(smokes + drinks)": lambda d: d.smokes + d.drinks,
    "I(~smokes & drinks)": lambda d: (1 - d.smokes) * d.drinks,
    "I(RATES[kids] * age**2)": lambda d: RATES[d.kids.astype(int)] * d.age**2,
    "I(age.astype(str).str[-1] == '0')": lambda d: d.age % 10 == 0,
}


@pytest.mark.parametrize("kind", ["int8", "uint8", "int64"])
@pytest.mark.parametrize("term", ARITHMETIC)
def test_integers_do_not_wrap_round(term, kind, data):
    expected = ARITHMETIC[term](data.drop(columns="dose").astype(float))
    assert_reads(term, data.astype({"age": kind, "kids": kind}), [expected])


@libraries
def test_numbers_are_numbers_however_they_are_stored(library, data):
    held = data.assign(
        age=(1000 * data.age).astype("int32"),
        kids=[Decimal(int(kids)) / 4 for kids in data.kids],
        g=data.g.astype(object),
    )
    assert_reads("I(age**2) + kids + np.exp(g)", library(held), [1e6 * data.age**2, data.kids / 4, np.exp(data.g)])


def test_an_integer_does_not_wrap_round_in_a_noisy_term(data):
    assert_reads("I(x**2 * age**11)", data, [data.x**2 * data.age.astype(float) ** 11])


def test_integers_stay_exact_as_labels(data):
    assert_reads(
        "C(code) + I(big % 2)", data.assign(code=2**60 + data.smokes, big=2**60 + data.age), [data.smokes, data.age % 2]
    )
    assert call(cv.fit, "C(kids)", data, {}).params.index[-1] == "C(kids)[T.3]"


@libraries
def test_the_order_of_levels_is_kept(library, data):
    held = data.astype({"dose": pd.CategoricalDtype(["unused", "low", "mid", "high"], ordered=True)})
    if library is polars:
        library = lambda held: polars(held).cast({"dose": pytest.importorskip("polars").Enum(["low", "mid", "high"])})  # noqa: E731
    assert_reads("dose", library(held), [data.dose == "mid", data.dose == "high"])


@libraries
def test_numbers_as_text_are_refused_until_the_formula_says_what_they_are(library, data):
    table = library(data.assign(kids=data.kids.astype(str)))
    assert_refuses("kids", table, "numbers as text from column 'kids'")
    assert_reads("kids.astype(float)", table, [data.kids])
    assert_reads("C(kids)", table, [data.kids == level for level in (1, 2, 3)])


@pytest.mark.parametrize("values", [["1.5", "2", "n/a"], ["$1,200", "$30", "$4"], [1, 2.5, "."], [" 1e-3", "-2", "3%"]])
@pytest.mark.parametrize("term", ["pay", "I(pay * 2)"])
def test_untidy_numbers_are_not_levels(term, values, data):
    assert_refuses(term, data.assign(pay=values * (N // 3)), "numbers as text from column 'pay'")


def test_bands_of_numbers_are_levels(data):
    bands = np.tile(["18-24", "25-64", "65+"], N // 3)
    assert_reads("band", data.assign(band=bands), [bands == "25-64", bands == "65+"])


@libraries
def test_dates_are_not_levels(library, data):
    table = library(data.assign(day=[datetime.date(2020, 1, 1 + kids) for kids in data.kids]))
    assert_refuses("day", table, "The term day holds dates")


@libraries
def test_no_value_joins_the_reference_level(library, data):
    assert_refuses("C(dose, levels=['low', 'mid'])", library(data), "'high' would join the reference")
    assert_refuses("dose", library(data.replace({"dose": {"mid": "__other__"}})), "'__other__' would join")
    assert_reads("C(dose, levels=['mid', 'low', 'high'])", library(data), [data.dose == "low", data.dose == "high"])


def median_filled(column):
    return column.fillna(column.median())


@libraries
def test_a_term_may_fill_gaps_but_not_hide_them(library, data):
    table, gaps = library(data.assign(dose=data.dose.where(data.dose != "mid"))), data.gappy.isna()
    assert_reads("gappy.fillna(0) + gappy.isna()", table, [data.gappy.fillna(0), gaps])
    assert_reads("np.where(np.isnan(gappy), 1, gappy)", table, [data.gappy.fillna(1)])
    assert_reads("I(np.exp(`gappy` + 1).fillna(0))", table, [np.exp(data.gappy + 1).fillna(0)])
    assert_reads("median_filled(gappy)", table, [median_filled(data.gappy)])
    assert_reads("dose.fillna('none')", table, [data.dose == "low", data.dose == "mid"])
    for term in ("gappy", "I(gappy > 0)", "np.where(gappy > 0, 1, 0)", "I(g.fillna(0) * (gappy > 0))"):
        assert_refuses(term, table, "missing values: .*12 in column 'gappy'")
    assert_refuses("dose.isin(['low'])", table, "missing values: .* in column 'dose'")


def test_the_callers_vectors_become_columns(data):
    years = data.age.astype("int8")
    for outside in (years, years.to_numpy(), list(years), polars(data)["age"], arrow(data)["age"]):
        assert_reads("I(years**2) + I(x * x * years)", data, [data.age**2, data.x**2 * data.age], years=outside)
    assert_reads("basis", data, [data.g, data.age], basis=data[["g", "age"]].to_numpy())
    assert_reads("I(lookup[pair])", data, [data.pair**2], lookup=np.arange(N) ** 2)


@pytest.mark.parametrize("term", ["treated", "I(g * treated)", "C(treated)", "I(x * treated)"])
def test_a_series_of_other_rows_is_refused(term, data):
    treated = 1.0 * data.smokes
    assert_refuses(term, data.sort_values("x"), "treated and the table have different row labels", treated=treated)
    assert_refuses(term, data.reset_index(drop=True)[:100], "treated", treated=treated.reset_index(drop=True))


@pytest.mark.parametrize(
    "term",
    [
        *("np.sin(df.x)", "np.sin(df['x'])", "I(g * df.x)", "g.where(g > 0, df.x)", "np.sin(held.x)", "hidden(g)"),
        *("np.sin(copied)", "np.sin(centred)", "np.sin(matrix[:, 1])", "np.sin(columns['x'])"),
    ],
)
def test_a_noisy_column_cannot_enter_by_another_name(term, data):
    names = {
        "df": data,
        "held": SimpleNamespace(x=data.x),
        "hidden": lambda g: g * np.sin(data.x),
        "copied": data.x,
        "centred": (data.x - 1).to_numpy("float32"),
        "matrix": data[["g", "x"]].to_numpy(),
        "columns": data.to_dict("list"),
    }
    assert_refuses(term, data, re.escape(f"{term} takes rows from outside"), **names)


def test_constants_and_look_ups_may_come_from_anywhere(data):
    names = {"df": data, "price": {"low": 1, "mid": 2, "high": 5}, "knots": [0, 40, 100]}
    terms = "I((x - df.x.mean())**2) + dose.map(price) + pd.cut(age, knots) + I(np.cumsum(g))"
    expected = [(data.x - data.x.mean()) ** 2, data.dose.map(names["price"]), data.age > 40, data.g.cumsum()]
    assert_reads(terms, data, expected, **names)


def test_a_term_must_keep_the_rows_in_order(data):
    assert_refuses("I(g.groupby(kids).rolling(2, min_periods=1).mean())", data, "one value for each row")
    assert_refuses("time", data, "The term time must have one value for each row", time=datetime)
    assert_reads("I(g.groupby(kids).transform('mean'))", data, [data.g.groupby(data.kids).transform("mean")])


@pytest.mark.parametrize("partner", [1, 2, 64, N - 1])
def test_a_mean_over_even_one_pair_of_rows_is_not_row_by_row(partner, data):
    person = np.where(np.arange(N) == partner, 0, np.arange(N))
    assert_refuses("I(x.groupby(person).transform('mean')):g", data.assign(person=person), "more than that row")


def test_a_groups_mean_is_refused_where_it_equals_each_value_or_goes_by_the_index(data):
    repeated = data.assign(x=data.x.groupby(data.pair).transform("first"))
    assert_refuses("I(x.groupby(pair).transform('mean')):g", repeated, "more than that row")
    assert_refuses("I(x.groupby(level=0).transform('mean'))", data.set_index("pair"), "more than that row")


@pytest.mark.parametrize("term", ["name", "C(row)", "C(row // 100):C(row % 100)"])
def test_too_many_columns_are_refused_before_they_are_made(term):
    row = np.arange(10_000)
    table = pd.DataFrame({"x": np.sin(row), "y": np.cos(row), "row": row, "name": [f"id{i}" for i in row]})
    tracemalloc.start()
    try:
        assert_refuses(term, table, re.escape(f"The term {term} takes the formula to"))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < len(row) ** 2 / 4  # the dummies take a byte each at least


def test_no_two_columns_share_a_name(data):
    assert_refuses("Intercept", data.assign(Intercept=data.age), "more than one column named 'Intercept'")
    table = data.assign(**{"a b": data.age, "a-b": data.g})
    assert_reads("I(`a b` * `a-b`)", table, [data.age * data.g])


def test_complex_numbers_are_not_levels(data):
    assert_refuses("I(g * 1j)", data, "it is complex")


def test_a_term_may_have_several_columns(data):
    pets = np.tile(["cat", "dog", "bird"], N // 3)
    assert_reads("pd.get_dummies(pet, drop_first=True)", data.assign(pet=pets), [pets == "cat", pets == "dog"])
    assert_reads("poly(age, 2, raw=True)", data.astype({"age": "int8"}), [data.age, data.age**2])


def test_an_offset_is_sent_to_its_argument(data):
    assert_refuses("offset(np.log(age))", data, "offset=")


def test_the_table_is_left_as_it_was(data):
    held = data.astype({"age": "int8", "x": "float32"})
    before = held.copy()
    call(cv.fit, "I(age**2) + gappy.fillna(0) + dose", held, {})
    pd.testing.assert_frame_equal(held, before)
