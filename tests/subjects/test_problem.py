import numpy as np
import pandas as pd
import pytest

import ccsgd_verify as cv
from ccsgd_verify.subjects.builtin import BUILT_IN

SCORE = cv.scores.least_squares


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "poisson"}, "score must be a function"),
        ({"dim": 0}, "dim must be at least 1"),
        ({"dim": 10**9}, "dim must be at most 2,000"),
        ({"noise": np.eye(2)}, "noise must be a noise law"),
        ({"noise": cv.GaussianNoise(sd=[1, 1, 1])}, "noise has dimension 3"),
        ({"noise": cv.GaussianNoise(sd=np.ones((5, 2)))}, "one noise for all rows"),
        ({"theta0": [1, 2, 3]}, "set n_params"),
        ({"optimum": [1, np.nan]}, "optimum must be finite"),
        ({"sample": lambda rng, n: np.ones((n, 3))}, "must return z of shape"),
        ({"sample": lambda rng, n: (np.ones((n, 2)), np.ones(n + 1))}, "y must have"),
        ({"loss": 3}, "loss must be a function"),
        ({"expected_failures": ["growth"]}, "must map each check"),
    ],
)
def test_wrong_arguments_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cv.Problem(**{"score": SCORE, "dim": 2, **options})


def test_from_data_takes_frames_and_named_noise_and_keeps_rows_together():
    frame = pd.DataFrame({"age": [1, 2, 3], "sbp": [10, 20, 30]})
    problem = cv.Problem.from_data(SCORE, frame, frame["age"] * 2, noise=cv.GaussianNoise(sd={"sbp": 2}))
    z, y = problem.draw(np.random.default_rng(0), 50)
    np.testing.assert_array_equal(problem.noise.cov, [[0, 0], [0, 4]])
    np.testing.assert_array_equal(y, 2 * z[:, 0])
    assert set(z[:, 1]) == {10, 20, 30}


def test_from_data_refuses_missing_values_and_unknown_columns():
    with pytest.raises(ValueError, match="missing or infinite values: 1 in column 1"):
        cv.Problem.from_data(SCORE, [[1, np.nan]], [1])
    with pytest.raises(ValueError, match="'spb'"):
        cv.Problem.from_data(SCORE, pd.DataFrame({"sbp": [1, 2]}), [1, 2], noise=cv.GaussianNoise(sd={"spb": 1}))


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_stated_optimum_is_the_root_of_the_clean_score(name):
    problem = BUILT_IN[name]()
    data = [part for part in problem.draw(np.random.default_rng(0), 100_000) if part is not None]

    def standard_errors_from_zero(theta):
        scores = problem.score(theta, *data)
        return np.max(np.abs(scores.mean(axis=0)) / (scores.std(axis=0) / 100_000**0.5 + 1e-12))

    assert problem.name == name
    assert standard_errors_from_zero(problem.optimum) < 6 < standard_errors_from_zero(problem.optimum + 0.2)


@pytest.mark.parametrize(
    ("z", "y", "message"),
    [
        (pd.DataFrame({"age": [1, 2], "sbp": [3, np.nan]}), [1, 2], "z has missing .* 1 in column 'sbp' of 2 rows"),
        (pd.DataFrame({"age": pd.array([1, None], "Int64")}), [1, 2], "z has missing .* 1 in column 'age'"),
        (pd.DataFrame({"age": [1, 2], "sex": "m"}), [1, 2], "Column 'sex' of z must hold real numbers"),
        ([[1, "m"], [2, "f"]], [1, 2], "Column 1 of z must hold real numbers"),
        ([[1], [2]], pd.Series([1, None], name="visits"), "y has missing .* 1 in column 'visits'"),
    ],
)
def test_from_data_names_a_bad_column(z, y, message):
    with pytest.raises(ValueError, match=message):
        cv.Problem.from_data(SCORE, z, y)


def test_a_sample_that_returns_a_frame_names_the_columns():
    def sample(rng, n):
        return pd.DataFrame(rng.normal(size=(n, 2)), columns=["b", "a"]), rng.normal(size=n)

    noise, optimum = cv.GaussianNoise(sd={"a": 3}), pd.Series({"a": 1, "b": 2})
    problem = cv.Problem(SCORE, dim=2, sample=sample, noise=noise, optimum=optimum)
    np.testing.assert_array_equal(problem.noise.cov, [[0, 0], [0, 9]])
    np.testing.assert_array_equal(problem.optimum, [2, 1])


def test_a_sample_whose_rows_and_responses_disagree_is_refused():
    def sample(rng, n):
        return pd.DataFrame(rng.normal(size=(n, 2))), pd.Series(rng.normal(size=n))[::-1]

    with pytest.raises(ValueError, match="different row labels"):
        cv.Problem(SCORE, dim=2, sample=sample)


def test_a_sample_that_raises_is_named_with_the_cause():
    with pytest.raises(ValueError, match=r"^sample\(rng, n\) .* AttributeError: ‹'int' object has no .*'normal'"):
        cv.Problem(SCORE, dim=2, sample=lambda n, rng: rng.normal(size=(n, 2)))
