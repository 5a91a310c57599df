"""Sound scores that look suspicious, and what is spent on a score that has already failed."""

import numpy as np
import pytest
from scipy import special

import ccsgd_verify as cv

NOISE = cv.GaussianNoise(sd=[0.3])


def normal(rng, n):
    return rng.standard_normal(n)


def regression(draw_x, mean, errors=normal):
    def sample(rng, n):
        x = draw_x(rng, n)
        return x[:, None], mean(x) + errors(rng, n)

    return sample


def polynomial(degree, draw_x, errors=normal, noise=NOISE):
    def score(theta, z, y):
        powers = z ** np.arange(degree + 1)
        return (powers @ theta - y)[:, None] * powers

    sample = regression(draw_x, lambda x: 1 - 0.2 * x**degree, errors)
    return cv.Problem(score, dim=1, n_params=degree + 1, sample=sample, noise=noise)


def verdicts(problem, checks=None):
    return {result.check: result.verdict for result in cv.verify(problem, checks=checks, effort="quick").results}


@pytest.mark.parametrize(
    ("degree", "draw_x", "verdict"),
    [
        (3, normal, "pass"),
        (5, normal, "pass"),
        (8, normal, "pass"),
        (3, lambda rng, n: rng.exponential(1, n), "pass"),
        (5, lambda rng, n: rng.standard_t(14, n), "inconclusive"),
        (2, lambda rng, n: rng.gamma(2, 1, n), "pass"),
        (2, lambda rng, n: rng.lognormal(0, 0.3, n), "pass"),
        (2, lambda rng, n: rng.standard_t(6, n), "inconclusive"),  # x⁴ then has the tail index 1.5
    ],
)
def test_a_polynomial_has_the_tails_of_its_columns(degree, draw_x, verdict):
    assert verdicts(polynomial(degree, draw_x), "growth")["growth"] == verdict


def test_a_proved_polynomial_is_never_taken_for_an_exponential():
    # Near the optimum x⁴ has a small coefficient and takes over late. An exponential of a lognormal has no variance.
    slight = cv.GaussianNoise(sd=[0.05])
    problem = polynomial(2, lambda rng, n: rng.lognormal(0, 0.4, n), lambda rng, n: rng.normal(0, 0.5, n), slight)
    assert {cv.verify(problem, checks="growth", effort="quick", seed=seed).verdict for seed in range(12)} == {"pass"}


def test_light_columns_do_not_hide_a_heavy_response():
    problem = polynomial(5, normal, errors=lambda rng, n: rng.standard_t(1.8, n))
    assert verdicts(problem, "growth")["growth"] == "inconclusive"


def test_a_kink_in_theta_is_no_fault():
    def lasso(theta, z, y):
        return cv.scores.least_squares(theta, z, y) + 0.2 * np.sign(theta)

    def sample(rng, n):
        z = rng.standard_normal((n, 2))
        return z, rng.normal(z[:, 0])

    found = verdicts(cv.Problem(lasso, dim=2, sample=sample, noise=cv.GaussianNoise(sd=[0.3, 0.3])))
    assert found.pop("convergence") == "skipped"
    assert set(found.values()) == {"pass"}


def test_complex_numbers_on_the_way_are_no_fault():
    def circular_mean(theta, z):
        return (1j * np.exp(1j * (z - theta))).real

    problem = cv.Problem(circular_mean, dim=1, sample=lambda rng, n: rng.normal(0.4, 0.6, (n, 1)), noise=NOISE)
    assert set(verdicts(problem).values()) == {"pass"}


def test_least_squares_on_an_exponential_mean_converges():
    def score(theta, z, y):
        mean = theta[0] * np.exp(theta[1] * z[:, 0])
        return ((mean - y) * mean)[:, None] * np.column_stack([np.full(len(z), 1 / theta[0]), z[:, 0]])

    sample = regression(normal, lambda x: np.exp(0.4 * x))
    problem = cv.Problem(score, dim=1, n_params=2, theta0=[1, 0.3], sample=sample, noise=NOISE)
    assert verdicts(problem, "convergence")["convergence"] == "pass"


@pytest.mark.parametrize("exp", [np.exp, np.vectorize(np.exp)], ids=["traced", "not traced"])
def test_an_overflow_at_an_invented_response_is_no_lack_of_a_mean(exp):
    def score(theta, z, y):
        return (-y * exp(-y * (z @ theta) / 2))[:, None] * z

    report = cv.verify(cv.Problem(score, dim=1, noise=NOISE), checks=["growth", "identity"], effort="quick")
    assert report.verdict != "fail"
    assert not any("no mean" in result.message for result in report.results)


def test_a_slow_score_that_has_failed_is_not_simulated():
    def probit(theta, z, y):
        index = (2 * y - 1) * np.dot(z, theta)
        return (1 - 2 * y) * np.exp(-(index**2) / 2) / special.ndtr(index) * z

    sample = regression(normal, lambda x: x)
    z, y = sample(np.random.default_rng(0), 200)
    problem = cv.Problem.from_data(probit, z, y > 0, noise=cv.GaussianNoise(sd=[0.6]))
    found = verdicts(problem, ["holomorphy", "unbiasedness", "convergence"])
    assert (found["holomorphy"], found["unbiasedness"], found["convergence"]) == ("fail", "skipped", "skipped")
