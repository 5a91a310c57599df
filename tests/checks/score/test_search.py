"""What the search for a counterexample reports, against what mathematics says it should."""

import re

import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify.calling.form import adapt
from ccsgd_verify.solving.scales import parameter_units

RNG = np.random.default_rng(0)
NOISE = cv.GaussianNoise(sd=[0.3, 0.3])


def result_of(problem, check):
    return cv.verify(problem, checks=check, effort="quick").results[0]


@pytest.mark.parametrize("sd", [0.05, 0.2])
def test_the_safe_size_of_theta_is_where_the_logistic_pole_comes_into_reach(sd):
    result = result_of(cv.Problem(cv.scores.logistic, dim=2, noise=cv.GaussianNoise(sd=[sd, sd])), "holomorphy")
    safe = float(re.search(r"safe up to a length of about ([\d.]+),", result.message)[1])
    assert result.verdict == "inconclusive"
    assert safe == pytest.approx(np.pi / (8 * sd), rel=0.25)


@pytest.mark.parametrize(("optimum", "verdict"), [(None, "inconclusive"), ([0.9, -0.4], "pass"), ([9, -4], "fail")])
def test_a_guard_is_out_of_reach_only_if_something_bounds_theta(optimum, verdict):
    def guarded(theta, z, y):
        return (np.clip(z @ theta, -20, 20) - y)[:, None] * z

    problem = cv.Problem(guarded, dim=2, noise=NOISE, theta0=[0.9, -0.4], optimum=optimum)
    assert [result_of(problem, check).verdict for check in ("holomorphy", "identity")] == [verdict] * 2


@pytest.mark.parametrize("unit", [1e-20, 1e-3, 1e20])
@pytest.mark.parametrize("link", [np.positive, np.exp])
@pytest.mark.parametrize("start", [0, 0.3])
def test_a_parameters_natural_step_follows_its_units(unit, link, start):
    z, y, theta = RNG.standard_normal((128, 1)), RNG.random(128), np.array([start * unit])
    score = adapt(lambda theta, z, y: (link(z @ theta / unit) - y)[:, None] * z, theta, z, y)
    with np.errstate(all="ignore"):
        assert 0.003 < parameter_units(score, theta, z, y)[0] / unit < 30


@pytest.mark.parametrize("law", ["independent", "correlated", "uniform"])
@pytest.mark.parametrize(("noisy_row", "verdict"), [(0, "pass"), (1, "fail")])
def test_each_row_is_searched_as_far_as_its_own_noise_reaches(law, noisy_row, verdict):
    """The kink at zero is 30 from the first row and 1 from the second. One of them has a far larger noise."""
    z, sd = np.tile([[30.0, 50.0], [1.0, 50.0]], (20, 1)), np.full((40, 2), 0.01)
    sd[noisy_row] = 1.5
    noise = {
        "independent": cv.GaussianNoise(sd=sd),
        "correlated": cv.GaussianNoise(cov=sd[:, :, None] * sd[:, None]),
        "uniform": cv.UniformNoise(half_width=sd),
    }[law]
    problem = cv.Problem.from_data(lambda theta, z: theta - np.where(z.real > 0, z, -z), z, noise=noise)
    assert [result_of(problem, check).verdict for check in ("holomorphy", "identity")] == [verdict] * 2


@pytest.mark.parametrize("check", ["holomorphy", "identity", "unbiasedness", "convergence"])
@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_a_far_origin_hides_no_fault_and_causes_none(check, origin):
    x = RNG.standard_normal(500)
    z, y = np.column_stack([np.ones(500), origin + 600 * x]), 3 + x + RNG.standard_normal(500)

    def verdict(score):
        return result_of(cv.Problem.from_data(score, z, y, noise=cv.GaussianNoise(sd=[0, 300])), check).verdict

    assert verdict(cv.scores.least_squares) == "pass"
    assert verdict(lambda theta, z, y: cv.scores.least_squares(theta, z.real, y)) == "fail"


def test_messages_name_a_row_of_the_data_and_never_show_it():
    z = np.full((50, 1), 73.125) + RNG.standard_normal((50, 1)).round()
    z[17] = -73.125
    for score in (lambda theta, z: theta - np.log(z), lambda theta, z: theta - np.where(z.real < 0, z.real, z) ** 2):
        report = cv.verify(cv.Problem.from_data(score, z, noise=cv.GaussianNoise(sd=[0.1])), effort="quick")
        assert "position 17 " in str(report)
        assert "73.1" not in str(report).replace("θ = (73.1", "")


def test_a_loss_for_responses_of_minus_one_and_one_is_not_failed_on_zeros():
    def score(theta, z, y):
        return (-y * np.exp(-y * (z @ theta)))[:, None] * z

    def loss(theta, z, y):
        return np.where(y > 0, np.exp(-z @ theta), np.exp(z @ theta))

    result = result_of(cv.Problem(score, dim=2, noise=NOISE, loss=loss), "contract")
    assert (result.verdict, "if y is −1 or 1" in result.message) == ("pass", True)


def test_a_response_with_several_columns_is_invented_too():
    problem = cv.Problem(lambda theta, z, y: (y[:, 2] * (z @ theta - y[:, 0]))[:, None] * z, dim=2, noise=NOISE)
    assert result_of(problem, "holomorphy").verdict == "pass"


@pytest.mark.parametrize("left_out", ["the imaginary part of z", "θ", "y"])
@pytest.mark.parametrize("by_row", [False, True])
def test_a_cache_with_an_incomplete_key_fails_the_contract(left_out, by_row):
    memo = {}

    def score(theta, z, y):
        parts = {"the imaginary part of z": np.imag(z), "θ": theta, "y": y, "": np.real(z)}
        key = tuple(np.asarray(part).tobytes() for name, part in parts.items() if name != left_out)
        if key not in memo:
            memo[key] = (np.sum(z * theta) - y) * z if by_row else (z @ theta - y)[:, None] * z
        return memo[key]

    result = result_of(cv.Problem(score, dim=2, noise=NOISE), "contract")
    assert (result.verdict, f"only in {left_out}." in result.message) == ("fail", True)


@pytest.mark.parametrize("noise", [cv.UniformNoise(half_width=[0.5]), cv.TwoPointNoise(size=[0.5])])
@pytest.mark.parametrize(("pole", "verdict"), [(1.55, "pass"), (1.4, "fail"), (1.55 + 2j, "pass"), (0.5 + 4j, "fail")])
def test_bounded_noise_is_judged_in_its_strip_alone(noise, pole, verdict):
    def score(theta, z):
        return theta - 1 / (z - pole) - 1 / (z - np.conj(pole))

    problem = cv.Problem(score, dim=1, noise=noise, sample=lambda rng, n: rng.uniform(0, 1, (n, 1)))
    assert result_of(problem, "holomorphy").verdict == verdict


@pytest.mark.parametrize("slope", [1.0, 1.6])
def test_poisson_regression_on_gaussian_rows_has_a_finite_variance_however_heavy_it_looks(slope):
    def sample(rng, n):
        z = rng.standard_normal((n, 1))
        return z, rng.poisson(np.exp(slope * z[:, 0]))

    problem = cv.Problem(cv.scores.poisson, dim=1, sample=sample, noise=cv.GaussianNoise(sd=[0.1]), optimum=[slope])
    assert result_of(problem, "growth").verdict == "pass"


@pytest.mark.parametrize("cap", [20, 80, 300])
@pytest.mark.parametrize(("sd", "verdict"), [(0.4, "pass"), (0.6, "fail")])
def test_a_capped_exponent_does_not_hide_growth(cap, sd, verdict):
    problem = cv.Problem(
        lambda theta, z: theta - np.exp(np.minimum(-z * z, cap)), dim=1, noise=cv.GaussianNoise(sd=[sd])
    )
    assert result_of(problem, "growth").verdict == verdict


def _many_means(score, loss=None):
    rows = 3 + np.random.default_rng(0).standard_normal((200, 8))
    return cv.Problem.from_data(score, rows, noise=cv.GaussianNoise(sd=[0.1] * 8), loss=loss)


def test_a_gradient_that_is_wrong_only_at_the_optimum_fails_the_contract():
    def loss(theta, z):
        return ((theta - z) ** 2).sum(axis=-1) / 2 + (np.maximum(theta - 2, 0) ** 2).sum()

    report = cv.verify(_many_means(lambda theta, z: theta - z, loss), checks=["contract", "identity"], effort="quick")
    assert [result.verdict for result in report.results] == ["fail", "skipped"]
    assert "not the gradient of the loss" in report.results[0].message
