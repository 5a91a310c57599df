"""The instruments against what mathematics says they should read."""

import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify.calling.form import adapt
from ccsgd_verify.pilot.row_bias import harmless_scale
from ccsgd_verify.subjects.rows import Rows
from ccsgd_verify.validity.bias import mean_bias
from ccsgd_verify.validity.score_at import ScoreAt
from ccsgd_verify.validity.steepest_growth import steepest_envelope

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the instruments overflow on purpose


def probe_of(function, theta, z):
    theta, z = np.array(theta, float), np.array([z], float)
    return ScoreAt.of(adapt(function, theta, z, None), theta, Rows(z))


def logistic_bias(index, s):
    squared_distances = index**2 + (np.pi * (2 * np.arange(20) + 1)) ** 2
    return -np.sum(2 * index / squared_distances * np.exp(-squared_distances / (2 * s * s)))


def expit(theta, z):
    return np.ones(len(theta)) / (1 + np.exp(-z @ theta))[:, None]


@pytest.mark.parametrize("s", [0.5, 1, 2])
@pytest.mark.parametrize("dim", [1, 4])
def test_quadrature_gives_the_logistic_bias(s, dim):
    score_at = probe_of(expit, [dim**-0.5] * dim, [0.7 * dim**-0.5] * dim)
    noise, rng = cv.GaussianNoise(sd=[s] * dim), np.random.default_rng(0)
    biases, errors = np.array([mean_bias(score_at, noise, rng, 2**13, turns=256) for _ in range(15)])[..., 0].T
    # The rare draws that land next to a pole make the median the better summary.
    assert np.median(biases) == pytest.approx(logistic_bias(0.7, s), rel=0.15, abs=0)
    assert np.median(np.abs(biases - logistic_bias(0.7, s)) / errors) < 2


@pytest.mark.parametrize("dim", [1, 3])
@pytest.mark.parametrize("law", [lambda b: cv.UniformNoise(half_width=b), lambda b: cv.TwoPointNoise(size=b)])
def test_the_bias_under_bounded_noise_is_that_of_the_closed_form(law, dim):
    noise, rng = law([0.6] * dim), np.random.default_rng(0)
    row = [0.7] * dim
    entire = probe_of(lambda theta, z: np.exp(z @ theta)[:, None] * z, [0.5] * dim, row)
    np.testing.assert_allclose(mean_bias(entire, noise, rng, 512)[0], 0, atol=1e-6)
    # U and V have the same variance, so E|z + U + iV|² = z² + 2σ².
    bias, _ = mean_bias(probe_of(lambda theta, z: np.abs(z) ** 2, [0] * dim, row), noise, rng, 600)
    np.testing.assert_allclose(bias, 2 * noise.sd**2, rtol=1e-6)


def test_the_harmless_noise_is_safe_and_nearly_sharp():
    score_at = probe_of(expit, [1], [0.7])
    s = harmless_scale(score_at, cv.GaussianNoise(sd=[1]), np.random.default_rng(0))
    tolerance = 1e-6 * 2 * score_at.size[0]
    assert abs(logistic_bias(0.7, s)) < tolerance < abs(logistic_bias(0.7, 1.25 * s))


@pytest.mark.parametrize(("sd", "finite_moments"), [(0.45, 2), (0.55, 1), (0.65, 1), (0.76, 0)])
def test_a_gaussian_bump_loses_its_variance_at_a_half_and_its_mean_at_its_root(sd, finite_moments):
    score_at = probe_of(lambda theta, z: np.exp(-(z**2)), [0], [0.3])
    found = steepest_envelope(score_at, cv.GaussianNoise(sd=[sd]), np.random.default_rng(0))
    assert found.order == 2
    assert [found.converges(k) for k in (1, 2)] == [k <= finite_moments for k in (1, 2)]
    assert [found.diverges(k) for k in (1, 2)] == [k > finite_moments for k in (1, 2)]


@pytest.mark.parametrize(
    ("score", "order", "with_theta"),
    [
        (lambda theta, z: theta - z**3, "polynomial", None),
        (lambda theta, z: theta - np.sin(2 * z), "exponential", "no"),
        (lambda theta, z: np.exp(theta * z), "exponential", "yes"),
    ],
)
def test_growth_describes_the_envelope(score, order, with_theta):
    problem = cv.Problem(score, dim=1, theta0=[2], noise=cv.GaussianNoise(sd=[0.5]))
    (result,) = cv.verify(problem, checks="growth").results
    assert (result.verdict, result.evidence["order"], result.evidence.get("depends on θ")) == (
        "pass",
        order,
        with_theta,
    )
    if with_theta == "no":
        assert result.evidence["exponent a"] == pytest.approx(2, rel=0.05)


def test_the_variances_of_an_exponential_are_those_of_the_closed_form():
    s, z = 0.6, 0.3
    problem = cv.Problem(
        lambda theta, z: np.exp(z) - theta,
        dim=1,
        sample=lambda rng, n: np.full((n, 1), z),
        noise=cv.GaussianNoise(sd=[s]),
    )
    (result,) = cv.verify(problem, checks="variance_scaling").results
    floor, total = np.exp(2 * z) * np.expm1(s**2), np.exp(2 * z) * np.expm1(2 * s**2) / 2
    assert result.verdict == "pass"
    assert result.evidence["v_obs, the floor"] == pytest.approx(floor, rel=0.1)
    assert result.evidence["v_sim, from V"] == pytest.approx(total - floor, rel=0.1)


def test_uncorrected_least_squares_stalls_where_attenuation_puts_it():
    def sample(rng, n):
        z = rng.standard_normal((n, 1))
        return z, 2 * z[:, 0] + rng.standard_normal(n)

    problem = cv.Problem(cv.scores.least_squares, dim=1, sample=sample, noise=cv.GaussianNoise(sd=[0.5]))
    (result,) = cv.verify(problem, checks="convergence", effort="quick").results
    corrected, naive = result.charts[1].series
    assert result.verdict == "pass"
    assert corrected.y[-1] == pytest.approx(2, abs=0.03)
    assert naive.y[-1] == pytest.approx(2 / 1.25, abs=0.04)
