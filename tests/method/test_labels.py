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


DOORS = [sgd_step, descend_in_chunks, correct, fit, pose]


@pytest.mark.parametrize("door", DOORS)
def test_a_series_of_parameters_follows_the_columns(door):
    np.testing.assert_array_equal(door(pd.Series({"x": 2, "const": 1}), W, Y, NOISE), door([1, 2], W, Y, NOISE))


def test_estimates_keep_their_own_names():
    named = fit(pd.Series({"x": 2, "const": 1}), W, Y, NOISE)
    pd.testing.assert_series_equal(named, fit([1, 2], W, Y, NOISE), check_exact=True)


@pytest.mark.parametrize("labels", [["b", "a"], ["x", "level"], ["x", "x"], [0, 1]])
def test_other_labels_go_by_position(labels):
    np.testing.assert_array_equal(correct(pd.Series([1, 2], labels), W, Y, NOISE), correct([1, 2], W, Y, NOISE))


@pytest.mark.parametrize("door", DOORS)
def test_a_response_in_another_order_is_refused(door):
    with pytest.raises(ValueError, match=r"y and [wz] have different row labels"):
        door([0, 0], W, TABLE.y, NOISE)
    np.testing.assert_array_equal(door([0, 0], W, Y, NOISE), door([0, 0], W.to_numpy(), Y.to_numpy(), NOISE))


@pytest.mark.parametrize("door", [sgd_step, descend_in_chunks, correct, fit])
@pytest.mark.parametrize("spreads", [lambda sd: {"x": sd}, lambda sd: sd.to_frame("x")])
def test_noise_in_another_order_is_refused(door, spreads):
    run = partial(door, [0, 1], W, Y)
    with pytest.raises(ValueError, match="noise and w have different row labels"):
        run(cv.GaussianNoise(sd=spreads(TABLE.sd)).scaled(0.5))
    unlabelled = cv.GaussianNoise(sd={"x": SHUFFLED.sd.to_numpy()})
    np.testing.assert_array_equal(run(cv.GaussianNoise(sd=spreads(SHUFFLED.sd))), run(unlabelled))


def test_the_columns_of_a_noise_must_agree_with_each_other():
    with pytest.raises(ValueError, match=r"half_width\['b'\] and half_width\['a'\] have different row labels"):
        cv.UniformNoise(half_width={"a": TABLE.sd, "b": SHUFFLED.sd})


@pytest.mark.parametrize("door", DOORS)
def test_a_covariance_table_is_not_taken_for_labelled_noise(door):
    with pytest.raises(TypeError, match="noise must be a noise law"):
        door([0, 0], W, Y, W.cov())
