import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import special

import ccsgd_verify as cv

OMEGA = np.array([[0.3, -0.1], [-0.1, 0.2]])
NOISE = cv.GaussianNoise(cov=OMEGA)
THETA, Z, Y, N = np.array([0.6, -0.3]), np.array([0.7, 0.4]), 1.0, 100_000
A, B, S2 = THETA @ Z, OMEGA @ THETA, THETA @ OMEGA @ THETA
C, SYM = S2 * OMEGA + np.outer(B, B), np.outer(Z, B) + np.outer(B, Z)


def waves(theta, z, y):
    return np.stack([np.cos(z @ theta), np.sin(z @ theta)], axis=-1)


def waves_moment(k):
    along, across = np.array([np.cos(A), np.sin(A)]), np.array([-np.sin(A), np.cos(A)])
    return np.outer(along, along) * (np.cosh(k * S2) - 1) + np.outer(across, across) * np.sinh(k * S2)


def poisson_moment(k):
    tilted = np.exp(k * S2) * (np.outer(Z + k * B, Z + k * B) + k * OMEGA) - np.outer(Z, Z)
    return np.exp(2 * A) * tilted - k * Y * np.exp(A) * (SYM + 2 * OMEGA) + k * Y**2 * OMEGA


SQUARES_FLOOR = S2 * np.outer(Z, Z) + (A - Y) * SYM + (A - Y) ** 2 * OMEGA + C
# Each score with its mean given W = Z, and its covariance at m = ∞ and at m = 1.
ORACLES = {
    "least_squares": (cv.scores.least_squares, (A - Y) * Z - B, SQUARES_FLOOR, SQUARES_FLOOR + C),
    "waves": (waves, np.exp(S2 / 2) * waves(THETA, Z, Y), waves_moment(1), waves_moment(2) / 2),
    "poisson": (cv.scores.poisson, np.exp(A - S2 / 2) * (Z - B) - Y * Z, poisson_moment(1), poisson_moment(2) / 2),
}


def correct(score, w, noise=NOISE, m=1):
    return cv.corrected_score(score, THETA, w, np.full(len(w), Y), noise=noise, m=m, rng=0)


@pytest.mark.parametrize(("score", "given_w", "floor", "total"), ORACLES.values(), ids=ORACLES)
class TestClosedForms:
    def test_identity(self, score, given_w, floor, total, has_mean):
        w = Z + NOISE.sample(0, N)
        assert has_mean(correct(score, w), score(THETA, Z, Y))
        assert not has_mean(correct(score, w, NOISE.scaled(0.7)), score(THETA, Z, Y))

    def test_mean_given_w(self, score, given_w, floor, total, has_mean):
        draws = correct(score, np.tile(Z, (N, 1)))
        assert has_mean(draws, given_w)
        assert not has_mean(draws, score(THETA, Z, Y))

    @pytest.mark.parametrize("m", [1, 4])
    def test_covariance(self, score, given_w, floor, total, m, has_cov):
        draws, clean = correct(score, Z + NOISE.sample(0, 4 * N), m=m), score(THETA, Z, Y)
        assert has_cov(draws, clean, floor + (total - floor) / m)
        assert not has_cov(draws, clean, floor + (total - floor) / (5 - m))


def test_logistic_has_the_bias_of_its_poles(has_mean):
    def residual(theta, z):
        return cv.scores.logistic.mean(z)

    noise, poles = cv.GaussianNoise(sd=[2]), 0.7**2 + (np.pi * np.arange(1, 20, 2)) ** 2
    draws = cv.corrected_score(residual, [0], 0.7 + noise.sample(0, 4 * N), noise=noise, check_bias=False, rng=0)
    # The variance is infinite. A pole is odd about its centre, so clipping about the mean moves it little.
    errors = np.clip(draws - special.expit(0.7), -20, 20)
    assert has_mean(errors, -np.sum(1.4 / poles * np.exp(-poles / 8)))
    assert not has_mean(errors, 0)


@pytest.mark.parametrize(("n", "m"), [(20_000, 1), (7_000, 3), (2, 40_000)])
@pytest.mark.parametrize("per_row", [False, True])
def test_blocks_do_not_show(n, m, per_row):
    rng = np.random.default_rng(0)
    w, y, sd = rng.normal(size=(n, 2)), rng.normal(size=n), rng.random((n, 2) if per_row else 2)
    units = cv.GaussianNoise(sd=[1, 1]).conjugate(5, n * m).reshape(n, m, 2)
    expected = cv.scores.poisson(THETA, w[:, None] + 1j * units * sd[..., None, :], y[:, None]).real.mean(axis=1)
    got = cv.corrected_score(cv.scores.poisson, THETA, w, y, noise=cv.GaussianNoise(sd=sd), m=m, rng=5)
    np.testing.assert_allclose(got, expected, atol=1e-12)


def test_memory_does_not_grow_with_m():
    correct(cv.scores.least_squares, np.ones((2, 2)), m=1)  # the first call of a process primes the allocator
    tracemalloc.start()
    correct(cv.scores.least_squares, np.ones((2, 2)), m=1_000_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6  # one row's draws are 32 MB


def test_without_noise_it_is_the_score(data):
    got = cv.corrected_score(cv.scores.poisson, [1, 0, 1], *data, noise=cv.GaussianNoise(sd=[0, 0, 0]), rng=0)
    np.testing.assert_allclose(got, cv.scores.poisson([1, 0, 1], *data), atol=1e-13)


def test_lists_integers_and_tables_work_as_arrays_do():
    def call(w, y, sd):
        return cv.corrected_score(cv.scores.poisson, THETA, w, y, noise=cv.GaussianNoise(sd=sd), rng=0)

    w, y = [[1, 2], [3, 4]], [0, 1]
    expected = call(np.array(w, float), np.array(y, float), [0, 1])
    np.testing.assert_array_equal(call(w, y, [0, 1]), expected)
    table = pd.DataFrame(w, columns=["a", "b"]).astype({"a": "Int64"})
    np.testing.assert_allclose(call(table, pd.DataFrame(y), {"b": 1}), expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        ({"m": 0}, "m must be at least 1"),
        ({"m": 2.0}, "m must be a whole number"),
        ({"m": 10**9}, "m must be at most"),
        ({"theta": [[1, 2]]}, "theta must have shape"),
        ({"theta": [1, 2, 3]}, "Give θ its full length"),
        ({"w": [1, 2]}, r"w must have shape \(n, d\)"),
        ({"w": [[1, 2], [3]]}, "w must be an array of real numbers"),
        ({"w": [[1, np.nan]]}, "w has missing or infinite values: 1 in column 1"),
        ({"w": np.ma.masked_equal([[1, 2]], 2)}, "w has missing"),
        ({"w": np.ones((1, 2), "datetime64[s]")}, "dates"),
        ({"y": [1, 2]}, "y must have 1 rows"),
        ({"rng": "seed"}, "rng must be"),
        ({"score": "poisson"}, "score must be a function"),
        ({"score": lambda theta, z, y: special.expit(z)}, "on complex z it raised"),
    ],
)
def test_bad_input_is_named(bad, complaint):
    good = {"score": cv.scores.poisson, "theta": THETA, "w": [Z], "y": [Y], "noise": NOISE, "rng": 0}
    with pytest.raises((TypeError, ValueError), match=complaint):
        cv.corrected_score(**good | bad)


def test_one_answer_of_another_size_is_not_broadcast():
    def score(theta, z, y):
        return np.ones(1 if y < 0 else 2)

    y = np.where(np.arange(60) == 20, -1, 1)
    with pytest.raises(ValueError, match="1 values in place of 2"):
        cv.corrected_score(score, THETA, np.ones((60, 2)), y, noise=NOISE, check_bias=False, rng=0)


def test_a_row_that_overflows_is_returned_as_it_is():
    with np.errstate(all="ignore"):
        rows = cv.corrected_score(cv.scores.poisson, [1], [[0], [800]], [1, 1], noise=cv.GaussianNoise(sd=[1]), rng=0)
    assert np.isfinite(rows[:, 0]).tolist() == [True, False]


def test_a_score_gets_floats_and_a_flat_response():
    seen = []

    def score(theta, z, y):
        seen.append((z.shape, y.shape, z.dtype, y.dtype))
        return (z @ theta - y)[:, None] * z

    w = np.arange(14).reshape(7, 2)
    cv.corrected_score(score, [1, 1], w, w[:, :1], noise=cv.GaussianNoise(sd=[1, 0]), rng=0)
    assert seen[-1] == ((7, 2), (7,), complex, float)
