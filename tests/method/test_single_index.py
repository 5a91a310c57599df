import numpy as np
import pytest
from scipy import stats

import ccsgd_verify as cv

DIM, M, N = 10, 8, 20_000
LEVEL = 1e-8  # for all the projections of one comparison together
COV = cv.random_psd(0, DIM, rank=9, family="low_rank")
NOISE = cv.GaussianNoise(cov=COV)
THETA, W = np.linspace(-0.6, 0.7, DIM), np.linspace(0.2, -0.1, DIM)


def correct(score, noise=NOISE, m=M, theta=THETA, rng=0):
    return cv.corrected_score(score, theta, np.tile(W, (N, 1)), np.ones(N), noise=noise, m=m, check_bias=False, rng=rng)


def literal(score):
    return lambda theta, z, y: score(theta, z, y)


def same_law(first, second):
    """Compares the coordinates, the direction of θ, and lengths, which show how the coordinates depend."""
    centre = np.median(correct(literal(cv.scores.least_squares), m=1), axis=0)
    views = [np.column_stack([g, g @ THETA, np.linalg.norm(g - centre, axis=1)]) for g in (first, second)]
    return stats.ks_2samp(*views, method="asymp").pvalue.min() > LEVEL / (DIM + 2)


@pytest.mark.parametrize("score", [cv.scores.least_squares, cv.scores.poisson, cv.scores.logistic], ids=repr)
def test_the_shortcut_has_the_law_of_the_literal_algorithm(score):
    short = correct(score)
    assert not np.allclose(short, correct(literal(score)))  # so it was taken
    assert same_law(short, correct(literal(score), rng=1))
    assert not same_law(short, correct(literal(score), m=2 * M, rng=1))


def test_a_normal_law_with_the_right_moments_would_not_pass():
    short = correct(cv.scores.least_squares)
    lookalike = np.random.default_rng(0).multivariate_normal(short.mean(axis=0), np.cov(short.T), N)
    assert not same_law(short, lookalike)


@pytest.mark.parametrize("noise", [NOISE, cv.GaussianNoise(cov=np.tile(COV, (N, 1, 1)))], ids=["shared", "per row"])
def test_least_squares_has_its_closed_form(noise, has_mean, has_cov):
    b, draws = COV @ THETA, correct(cv.scores.least_squares, noise)
    mean, spread = (W @ THETA - 1) * W - b, THETA @ b * COV
    assert has_mean(draws, mean)
    assert has_cov(draws, mean, (spread + np.outer(b, b)) / M)
    assert not has_cov(draws, mean, spread / M)


def test_an_index_without_noise_leaves_nothing_to_correct():
    np.testing.assert_allclose(correct(cv.scores.least_squares, theta=0 * THETA), np.tile(-W, (N, 1)))


@pytest.mark.parametrize(
    ("noise", "m"),
    [(NOISE, 2), (cv.GaussianNoise(sd=np.eye(DIM)[0]), M), (cv.UniformNoise(half_width=np.ones(DIM)), M)],
    ids=["few draws", "low rank", "another law"],
)
def test_elsewhere_the_algorithm_is_literal(noise, m):
    score = cv.scores.least_squares
    np.testing.assert_array_equal(correct(score, noise, m), correct(literal(score), noise, m))
