"""The circles of a search cover all that the noise reaches, whatever its law and whichever rows have it."""

import numpy as np
import pytest

import ccsgd_verify as cv

DIM = 10
BOUNDED = {"two_point": cv.TwoPointNoise(size=[1] * DIM), "uniform": cv.UniformNoise(half_width=[3**0.5] * DIM)}


def holomorphy(problem, seed):
    return cv.verify(problem, checks="holomorphy", effort="quick", seed=seed).results[0]


@pytest.mark.parametrize("noise", BOUNDED.values(), ids=BOUNDED)
@pytest.mark.parametrize("height", [2, 4, 7])
@pytest.mark.parametrize("seed", range(3))
def test_a_pole_that_sets_in_at_a_larger_theta_is_found_at_any_height_in_the_strip(noise, height, seed):
    def score(theta, z):
        with_pole = np.abs(theta) > 40  # only the last and briefest look goes so far
        return theta - z[:, :1] - with_pole / (z[:, :1] ** 2 / 100 + height**2 / 100)

    result = holomorphy(cv.Problem(score, dim=DIM, n_params=1, noise=noise, theta0=[1]), seed)
    assert (result.verdict, result.cause) == ("inconclusive", "a fault that training may or may not reach")


@pytest.mark.parametrize("seed", range(3))
def test_each_column_is_searched_on_rows_that_have_error_in_it(seed):
    """No row has error in every column, and only a circle along the last column alone reaches its kink."""
    dim = 60
    z = np.random.default_rng(0).uniform(-0.1, 0.1, (200, dim))
    sd = np.ones_like(z)
    sd[::2, -1] = sd[1::2, :2] = 0

    def score(theta, z):
        return theta - z[:, 2:3] - np.where(z[:, -1:].real > 7.5, z[:, -1:], 0)

    problem = cv.Problem.from_data(score, z, n_params=1, noise=cv.GaussianNoise(sd=sd))
    assert holomorphy(problem, seed).verdict == "fail"
