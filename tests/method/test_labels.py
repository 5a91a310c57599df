from functools import partial

import numpy as np
import pandas as pd
import pytest

import ccsgd_verify as cv

SCORE = cv.scores.least_squares
NOISE = cv.GaussianNoise(sd=[0, 0.3])
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"const": 1.0, "x": RNG.normal(size=60), "y": RNG.normal(size=60), "sd": RNG.uniform(0, 0.4, 60)})
SHUFFLED = TABLE.sample(frac=1, random_state=0)
W, Y = SHUFFLED[["const", "x"]], SHUFFLED.y


def sgd_step(theta, w, y, noise):
    return cv.ccsgd(SCORE, theta, w, y, noise=noise, step_size=0.01, rng=0).theta


def descend_in_chunks(theta, w, y, noise):
    return sgd_step(theta, ((w[i : i + 25], y[i : i + 25]) for i in range(0, 100, 25)), None, noise)


def correct(theta, w, y, noise):
    return cv.corrected_score(SCORE, theta, w, y, noise=noise, rng=0)


def fit(theta, w, y, noise):
    return cv.fit(SCORE, w, y, noise=noise, theta0=theta).params


def pose(theta, w, y, noise):
    problem = cv.Problem.from_data(SCORE, w, y, noise=noise, theta0=theta, optimum=theta)
    return problem.theta0, problem.optimum


ENTRY_POINTS = [sgd_step, descend_in_chunks, correct, fit, pose]


@pytest.mark.parametrize("call", ENTRY_POINTS)
def test_a_series_of_parameters_follows_the_columns(call):
    np.testing.assert_array_equal(call(pd.Series({"x": 2, "const": 1}), W, Y, NOISE), call([1, 2], W, Y, NOISE))


def test_estimates_keep_their_own_names():
    named = fit(pd.Series({"x": 2, "const": 1}), W, Y, NOISE)
    pd.testing.assert_series_equal(named, fit([1, 2], W, Y, NOISE), check_exact=True)


@pytest.mark.parametrize("labels", [["b", "a"], ["x", "level"], ["x", "x"], [0, 1]])
def test_other_labels_go_by_position(labels):
    np.testing.assert_array_equal(correct(pd.Series([1, 2], labels), W, Y, NOISE), correct([1, 2], W, Y, NOISE))


@pytest.mark.parametrize("call", ENTRY_POINTS)
def test_a_response_in_another_order_is_refused(call):
    with pytest.raises(ValueError, match=r"y and [wz] have different row labels"):
        call([0, 0], W, TABLE.y, NOISE)
    np.testing.assert_array_equal(call([0, 0], W, Y, NOISE), call([0, 0], W.to_numpy(), Y.to_numpy(), NOISE))


@pytest.mark.parametrize("call", [sgd_step, descend_in_chunks, correct, fit])
@pytest.mark.parametrize("spreads", [lambda sd: {"x": sd}, lambda sd: sd.to_frame("x")])
def test_noise_in_another_order_is_refused(call, spreads):
    run = partial(call, [0, 1], W, Y)
    with pytest.raises(ValueError, match="noise and w have different row labels"):
        run(cv.GaussianNoise(sd=spreads(TABLE.sd)).scaled(0.5))
    unlabelled = cv.GaussianNoise(sd={"x": SHUFFLED.sd.to_numpy()})
    np.testing.assert_array_equal(run(cv.GaussianNoise(sd=spreads(SHUFFLED.sd))), run(unlabelled))


def test_the_columns_of_a_noise_must_agree_with_each_other():
    with pytest.raises(ValueError, match=r"half_width\['b'\] and half_width\['a'\] have different row labels"):
        cv.UniformNoise(half_width={"a": TABLE.sd, "b": SHUFFLED.sd})


@pytest.mark.parametrize("call", ENTRY_POINTS)
def test_a_covariance_table_is_not_taken_for_labelled_noise(call):
    with pytest.raises(TypeError, match="noise must be a noise law"):
        call([0, 0], W, Y, W.cov())


@pytest.fixture(params=["pandas.DataFrame", "polars.DataFrame", "pyarrow.table", "pyarrow.record_batch"])
def table(request):
    library, constructor = request.param.split(".")
    return getattr(pytest.importorskip(library), constructor)


@pytest.mark.parametrize("call", [sgd_step, descend_in_chunks, correct, fit])
@pytest.mark.parametrize("given", ["sd by row", "sd", "cov"])
def test_every_library_names_data_noise_and_parameters_alike(call, table, given):
    x, y, sd = (TABLE[name].to_numpy() for name in ("x", "y", "sd"))
    by_name, by_position = {
        "sd by row": ({"sd": table({"x": sd, "const": 0 * sd})}, {"sd": np.c_[0 * sd, sd]}),
        "sd": ({"sd": table({"x": [0.3], "const": [0.0]})}, {"sd": [0, 0.3]}),
        "cov": ({"cov": table({"x": [0.09, 0], "const": [0, 0]})}, {"sd": [0, 0.3]}),
    }[given]
    w, theta = table({"const": [True] * 60, "x": x}), table({"x": [2], "const": [1]})
    named = call(theta, w, table({"y": y})["y"], cv.GaussianNoise(**by_name))
    np.testing.assert_allclose(named, call([1, 2], np.c_[np.ones(60), x], y, cv.GaussianNoise(**by_position)))


def test_a_problem_takes_its_points_by_name_from_any_table(table):
    w = table({"const": [1, 1, 1], "x": [1, 2, 4]})
    np.testing.assert_array_equal(pose(table({"x": [2], "const": [1]}), w, [1, 2, 3], NOISE), [[1, 2], [1, 2]])


COV = pd.DataFrame([[3, 1, 0.2], [1, 2, 0.5], [0.2, 0.5, 1]], list("cab"), list("cab"))


@pytest.mark.parametrize("cov", [COV.sort_index(), COV.sort_index(axis=1), COV.reset_index(drop=True)])
def test_a_covariance_is_aligned_on_both_axes(cov):
    noise = cv.GaussianNoise(cov=cov)
    order = list(noise.columns)
    np.testing.assert_allclose(noise.cov, COV.loc[order, order])


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"cov": COV.rename(index={"a": "d"})}, "same labels on both axes"),
        ({"cov": COV.rename(columns={"a": "b"})}, "repeats 'b'"),
        ({"sd": pd.Series([1, 2], ["a", "a"])}, "repeats 'a'"),
    ],
)
def test_labels_that_cannot_be_matched_are_refused(given, complaint):
    with pytest.raises(ValueError, match=complaint):
        cv.GaussianNoise(**given)
