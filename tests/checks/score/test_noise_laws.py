"""Claim 7: uniform and two-point errors, each with its own conjugate."""

import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify.checks.suites import THEOREMS
from ccsgd_verify.subjects.builtin import least_squares

STANDARD = ["contract", "holomorphy", "growth", "identity", "unbiasedness", "variance_scaling", "convergence"]
# Each law at a given b, and its λ at b = 1.
laws = pytest.mark.parametrize(
    ("law", "rate"),
    [(lambda b: cv.UniformNoise(half_width=b), np.pi), (lambda b: cv.TwoPointNoise(size=b), np.pi / 2)],
    ids=["uniform", "two-point"],
)


def mean_of(function, noise):
    def score(theta, z):
        return theta - function(z.sum(axis=-1, keepdims=True))

    def sample(rng, n):
        return rng.uniform(-0.5, 0.5, (n, noise.dim))

    return cv.Problem(score, dim=noise.dim, n_params=1, sample=sample, noise=noise)


@laws
def test_a_correct_score_passes_every_check(law, rate):
    checks = [*STANDARD, *(check.name for check in THEOREMS)]
    report = cv.verify(least_squares(2, law([0.2 * rate, 0.1 * rate])), checks=checks, effort="quick")
    assert {result.check: result.verdict for result in report.results} == dict.fromkeys(checks, "pass"), report


@laws
@pytest.mark.parametrize("dim", [1, 2])
@pytest.mark.parametrize(
    ("share", "growth", "identity"),
    [
        (0.15, "pass", "pass"),
        (0.49, "pass", None),  # finite, but with tails that Monte Carlo may not tame
        (0.5, "fail", "inconclusive"),
        (0.99, "fail", "inconclusive"),
        (1.0, "fail", "fail"),
        (1.3, "fail", "fail"),
    ],
)
def test_the_variance_needs_2a_under_lambda_and_the_mean_a(law, rate, dim, share, growth, identity):
    problem = mean_of(lambda x: np.cos(share * rate * x), law([1.0, 0.4][:dim]))
    report = cv.verify(problem, checks=["growth", "identity"] if identity else "growth", effort="quick")
    assert [result.verdict for result in report.results] == [growth, identity][: len(report.results)]
    assert report.results[0].estimate == pytest.approx(2 * share, rel=1e-3)


@laws
def test_only_growth_along_the_imaginary_axis_counts(law, rate):
    problem = mean_of(lambda x: np.exp(1.1 * rate * x), law([1.0]))
    assert cv.verify(problem, checks=["growth", "identity"], effort="quick").verdict == "pass"


@laws
def test_gaussian_growth_outruns_exponential_tails_even_at_a_small_noise(law, rate):
    assert cv.verify(mean_of(lambda x: np.exp(-x * x), law([0.1])), checks="growth", effort="quick").verdict == "fail"


@laws
def test_a_kink_fails(law, rate):
    report = cv.verify(mean_of(np.abs, law([0.5])), checks=["holomorphy", "identity"], effort="quick")
    assert [result.verdict for result in report.results] == ["fail", "fail"]
