"""A validation study fits W = a + bZ + U. The oracle solves that and the regression as one stack of equations."""

import numpy as np
import pandas as pd
import pytest

import ccsgd_verify as cv

N, PEOPLE = 3000, 1000


def table(kind, seed=0):
    rng = np.random.default_rng(seed)
    g, first, error = rng.standard_normal((3, N))
    x = 3 + g + first
    z, x = (x + error, x) if kind == "berkson" else (x, 1 + 0.6 * x + 0.4 * error)
    gold = np.where(np.arange(N) % (N // PEOPLE), np.nan, z)
    return pd.DataFrame({"x": x, "g": g, "gold": gold, "y": rng.normal(z / 2 + g, 0.5)})


def fit(data, noise, formula="y ~ x + g", **options):
    return cv.fit(cv.scores.least_squares, data, formula=formula, noise=noise, **options)


def with_true(study):
    return cv.Validation({"x": study.x}, true={"x": study.gold})


def errors_of(study):
    return cv.Validation({"x": study.x - study.gold})


def stacked_equations(data, study, covariate):
    """The rows of ``data`` and ``study`` add up by label."""

    def rows(unknown):
        theta, (a, b, variance), c = unknown[:3], unknown[3:6], unknown[6] if covariate else 0
        w = np.column_stack([np.ones(N), (data.x - a - c * data.g) / b, data.g])
        score = pd.DataFrame((w @ theta - data.y.to_numpy())[:, None] * w - [0, variance / b**2 * theta[1], 0])
        u = study.x - a - b * study.gold - c * study.g
        of_study = [u, u * study.gold, u**2 - variance, u * study.g][: 3 + covariate]
        return pd.concat([score, *of_study], axis=1).fillna(0).to_numpy()

    return rows


@pytest.mark.parametrize("study_of", [with_true, errors_of])
@pytest.mark.parametrize("kind", ["berkson", "slope"])
def test_an_internal_study_is_the_stacked_equations(kind, study_of, sandwich, agrees):
    data = table(kind)
    exact = sandwich(stacked_equations(data, data, covariate=True), [0, 0.5, 1, 1, 0.6, 0.3, 0])
    exact.params, exact.bse = exact.params[:3], exact.bse[:3]
    result = fit(data, study_of(data))
    assert agrees(result, exact)
    assert np.all(np.abs(result.params - [0, 0.5, 1]) < 4.5 * result.bse)
    assert "1,000 rows of the data: W = a + bZ + U" in result.summary()
    as_classical = fit(data, cv.GaussianNoise(sd={"x": (data.x - data.gold).std() / 2}))
    assert abs(as_classical.params.x - 0.5) > 4.5 * as_classical.bse.x

    w = data[["x", "g"]].assign(const=1).to_numpy()
    noise = cv.Validation({0: data.x.to_numpy()}, true={0: data.gold.to_numpy()})
    np.testing.assert_allclose(cv.fit(cv.scores.least_squares, w, data.y, noise=noise).bse[:2], result.bse[1:], 1e-3)


def test_a_study_of_other_people_is_the_stacked_equations(sandwich, agrees):
    data, study = table("slope"), table("slope", seed=1).dropna().reset_index(drop=True)
    exact = sandwich(stacked_equations(data, study.set_axis(study.index + N), False), [0, 0.5, 1, 1, 0.6, 0.3])
    (a, b, variance), exact.params, exact.bse = exact.params[3:], exact.params[:3], exact.bse[:3]
    result = fit(data, with_true(study))
    assert agrees(result, exact)
    assert f"other people: W = a + bZ + U, with a = ({a:.3g}), b = ({b:.3g})" in result.summary()
    assert f"U of sd ({(variance * PEOPLE / (PEOPLE - 2)) ** 0.5:.3g})" in result.summary()


def test_columns_that_read_each_other_are_unmixed():
    rng = np.random.default_rng(0)
    z, mixing = rng.standard_normal((N, 2)), np.array([[1, 0.5], [-0.2, 0.7]])
    w, y = z + rng.normal(0, 0.4, (N, 2)), rng.poisson(np.exp(z @ [0.5, -0.3]))
    gold = dict(enumerate(np.where(np.arange(N) < PEOPLE, z.T, np.nan)))
    straight, mixed = (
        cv.fit(cv.scores.poisson, read, y, noise=cv.Validation(dict(enumerate(read.T)), true=gold))
        for read in (w, 5 + w @ mixing)
    )
    np.testing.assert_allclose([mixed.params, mixed.bse], [straight.params, straight.bse], rtol=2e-3)
    assert np.all(np.abs(mixed.params - [0.5, -0.3]) < 4.5 * mixed.bse)


@pytest.mark.parametrize("study_of", [with_true, errors_of])
@pytest.mark.parametrize("kind", ["berkson", "slope"])
def test_people_are_matched_by_label(kind, study_of):
    data = table(kind)
    right, shuffled = fit(data, study_of(data)).conf_int(), data.sample(frac=1, random_state=0)
    for study in (data, data.dropna()):
        np.testing.assert_allclose(fit(shuffled, study_of(study)).conf_int(), right, rtol=1e-5)
    some = data.query("g > -1")
    np.testing.assert_allclose(fit(some, study_of(data)).conf_int(), fit(some, study_of(some)).conf_int())
    with pytest.raises(ValueError, match="different row labels"):
        fit(data.set_axis(data.index + 1), study_of(data))


@pytest.mark.parametrize("people", [50, N])
def test_labels_that_agree_by_accident_do_not_make_other_people_rows(people):
    data, errors = table("slope"), pd.Series(np.random.default_rng(1).normal(0, 0.3, people))
    known = fit(data, cv.GaussianNoise(sd={"x": errors.std()}))
    assert fit(data, cv.Validation({"x": errors})).params.x == pytest.approx(known.params.x)


def test_a_small_study_leaves_out_the_columns_that_it_cannot_estimate():
    data = table("slope").assign(site=np.arange(N) % 7, gold=lambda data: data.gold[:45])
    assert "error-free columns" in fit(data, with_true(data)).summary()
    assert "error-free columns" not in fit(data, with_true(data), "y ~ x + g + C(site)").summary()


def test_errors_alone_are_not_taken_for_other_peoples_because_labels_repeat():
    data = table("slope").set_axis(np.arange(N) % 100)
    with pytest.raises(ValueError, match="row labels repeat"):
        fit(data, errors_of(data.dropna()))
    assert "rows of the data" in fit(data, errors_of(data)).summary()
    assert "other people" in fit(data, cv.Validation({"x": pd.Series(np.linspace(-0.3, 0.3, 50))})).summary()


def validated_fit(x, z, y, score, internal=True, formula="y ~ x", **columns):
    """A quarter of the people are validated. They are left out of the data, unless the study is ``internal``."""
    known = np.arange(len(z)) % 4 == 0
    study, rows = (slice(None), slice(None)) if internal else (known, ~known)
    noise = cv.Validation({"x": x[study]}, true={"x": np.where(known, z, np.nan)[study]})
    return cv.fit(score, pd.DataFrame({"x": x, "y": y, **columns})[rows], formula=formula, noise=noise)


@pytest.mark.parametrize("internal", [True, False])
@pytest.mark.parametrize("score", [cv.scores.poisson, cv.scores.logistic])
def test_berkson_error_about_a_few_doses_is_refused_where_it_matters(score, internal):
    rng = np.random.default_rng(0)

    def fitted(x, score, scatter=0.5):
        z = rng.normal(x, scatter)
        y = rng.logistic(size=len(z)) < 1.5 * z if score is cv.scores.logistic else rng.poisson(np.exp(z / 2))
        return validated_fit(x, z, rng.normal(z / 2) if score is cv.scores.least_squares else y, score, internal)

    doses, slope = rng.choice([-1.5, -0.5, 0.5, 1.5], 20_000), 1.5 if score is cv.scores.logistic else 0.5
    with pytest.raises(cv.FitError, match="Berkson error about a few doses"):
        fitted(doses, score)
    for result in (fitted(rng.standard_normal(2000), score), fitted(doses[:2000], score, scatter=0.03)):
        assert abs(result.params.x - slope) < 4.5 * result.bse.x
    result = fitted(doses, cv.scores.least_squares)
    assert abs(result.params.x - 0.5) < 4.5 * result.bse.x


def test_a_skewed_error_is_refused_where_it_matters():
    rng = np.random.default_rng(0)
    z = rng.standard_normal(40_000)
    with pytest.raises(cv.FitError, match="skewed error"):
        validated_fit(z + rng.exponential(0.6, len(z)), z, rng.poisson(np.exp(z / 2)), cv.scores.poisson)


@pytest.mark.parametrize(("slope", "sd", "cause"), [(0.7, 0.4, "differs between groups"), (1, 0.8, "spread differs")])
def test_an_instrument_that_differs_by_group_is_refused_in_a_product_with_the_group(slope, sd, cause):
    rng = np.random.default_rng(0)
    z, g = rng.standard_normal(N), rng.integers(2, size=N)
    model = {"y": rng.normal(z + g * z / 2, 0.5), "score": cv.scores.least_squares, "formula": "y ~ x * g", "g": g}
    with pytest.raises(cv.FitError, match=cause):
        validated_fit(np.where(g, rng.normal(slope * z, sd), rng.normal(z, 0.4)), z, **model)
    result = validated_fit(rng.normal(slope * z, sd), z, **model)
    assert abs(result.params["x:g"] - 0.5) < 4.5 * result.bse["x:g"]


BAD = {
    "true must map the same columns": lambda data: cv.Validation({"x": data.x}, true={"g": data.gold}),
    "one value for each of the 3000": lambda data: cv.Validation({"x": data.x}, true={"x": np.arange(20)}),
    "different row labels": lambda data: cv.Validation({"x": data.x}, true={"x": data.gold[::-1]}),
    "not those of the data": lambda data: with_true(data.assign(x=2 * data.x)),
    "true values are constant": lambda data: with_true(data.assign(gold=0 * data.gold)),
    "by a constant or a factor": lambda data: with_true(data.assign(gold=data.x / 2)),
    "shows 0 errors": lambda data: with_true(data.assign(gold=np.nan)),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_study_is_named(cause):
    data = table("slope")
    with pytest.raises(ValueError, match=cause):
        fit(data, BAD[cause](data))


@pytest.mark.parametrize("formula", [None, "y ~ 0 + x"])
def test_a_problem_takes_a_study_of_its_noise(formula):
    data = table("slope")
    arguments = {"z": data, "formula": formula} if formula else {"z": data[["x"]], "y": data.y}
    study = data.dropna()
    (b, a), (squares,), *_ = np.polyfit(study.gold, study.x, 1, full=True)
    problem = cv.Problem.from_data(cv.scores.least_squares, noise=with_true(data), **arguments)
    np.testing.assert_allclose(problem.sample.z[:, 0], (data.x - a) / b, atol=1e-9)
    assert problem.noise.sd[0] == pytest.approx((squares / (PEOPLE - 2)) ** 0.5 / b)

    replicates = cv.Replicates({"x": np.column_stack([data.x + data.g, data.x - data.g])})
    problem = cv.Problem.from_data(cv.scores.least_squares, noise=replicates, **arguments)
    assert problem.noise.sd[0] == pytest.approx(data.g.std())
    assert cv.verify(problem, effort="quick", checks=["contract", "holomorphy"]).verdict == "pass"
