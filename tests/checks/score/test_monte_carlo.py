"""The statistical checks pass sound problems, fail planted errors, and say when they cannot tell."""

import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify.calibration.planted_errors import PLANTED_ERRORS
from ccsgd_verify.calibration.sound_problems import SOUND_PROBLEMS
from ccsgd_verify.pilot.pilot import pilot_study
from ccsgd_verify.subjects.builtin import BUILT_IN
from ccsgd_verify.subjects.builtin.feature_regression import feature_regression

NOISE = cv.GaussianNoise(sd=[0.5, 0])


def sample(rng, n):
    z = rng.standard_normal((n, 2))
    return z, z @ [1, -0.5] + rng.standard_normal(n)


def result_of(check, score=cv.scores.least_squares, noise=NOISE, **options):
    problem = cv.Problem(score, **{"dim": 2, "sample": sample, **options}, noise=noise)
    return cv.verify(problem, checks=check, effort="quick").results[0]


@pytest.mark.parametrize("name", [*BUILT_IN, "raw_columns", "singular_noise"])
def test_sound_problems_pass_every_check(name):
    report = cv.verify(SOUND_PROBLEMS[name](), effort="quick")
    unexpected = {r.case_id: r.message for r in report.results if (r.verdict == "pass") == bool(r.expected_failure)}
    assert not unexpected


@pytest.mark.parametrize("name", PLANTED_ERRORS)
def test_a_planted_error_is_found_and_measured_in_the_stated_units(name):
    def result(size):
        return cv.verify(PLANTED_ERRORS[name](size), checks=name.split("/")[0], effort="quick").results[0]

    sound = result(0.0)
    faulty = result(8 * sound.detectable)
    assert (sound.verdict, faulty.verdict) == ("pass", "fail")
    assert abs(faulty.estimate) == pytest.approx(8 * sound.detectable, rel=0.5, abs=0)


class SharedDraws(cv.GaussianNoise):
    def draw_v(self, rng, shape):
        return np.broadcast_to(super().draw_v(rng, (*shape[:-1], 1)), (*shape, self.dim))


class NarrowConjugate(cv.GaussianNoise):
    def draw_unit_v(self, rng, shape):
        return 0.7 * rng.standard_normal(shape)


def test_one_draw_used_m_times_fails_variance_scaling():
    result = result_of("variance_scaling", noise=SharedDraws(sd=[0.5, 0]))
    assert result.verdict == "fail"
    given_w = result.charts[0].series[0]
    assert given_w.y[-1] == pytest.approx(given_w.y[0], rel=0.3)


@pytest.mark.parametrize("check", ["identity", "unbiasedness", "convergence"])
def test_a_wrong_sampler_fails_although_the_score_is_entire(check):
    assert result_of(check, noise=NarrowConjugate(sd=[0.8, 0])).verdict == "fail"


def test_the_control_shows_that_the_test_can_see_the_uncorrected_bias():
    assert "which this test rejects" in result_of("unbiasedness").evidence["control"]


def test_a_reversed_sign_is_not_hidden_by_preconditioning():
    result = result_of("convergence", lambda theta, z, y: -cv.scores.least_squares(theta, z, y))
    assert (result.verdict, "sign" in result.advice) == ("fail", True)


def test_a_wrong_optimum_fails():
    result = result_of("convergence", optimum=[1.3, -0.5])
    assert (result.verdict, "given optimum" in result.message) == ("fail", True)


def test_checks_that_do_not_apply_are_skipped():
    assert result_of("convergence", sample=None).verdict == "skipped"
    assert result_of("variance_scaling", lambda theta, z, y: theta - z).verdict == "skipped"


def test_zero_noise_checks_no_claim_and_is_no_pass():
    problem = cv.Problem(lambda theta, z: np.abs(z), dim=1, noise=cv.GaussianNoise(sd=[0]))
    assert cv.verify(problem).verdict == "inconclusive"


def test_tails_that_no_sample_can_support_are_inconclusive():
    report = cv.verify(feature_regression(noise_sd=1.2), checks=["identity", "convergence"], effort="quick")
    assert [result.verdict for result in report.results] == ["pass", "inconclusive"]
    assert report.results[1].advice


@pytest.mark.parametrize(("sign", "verdict"), [(1, "pass"), (-1, "fail")])
@pytest.mark.parametrize("response_sd", [0, 1])
def test_a_given_optimum_is_checked_even_with_collinear_columns(sign, verdict, response_sd):
    def collinear(rng, n):
        z = rng.standard_normal((n, 1)) * [1, 3]
        return z, z[:, 0] + response_sd * rng.standard_normal(n)

    def score(theta, z, y):
        return cv.scores.least_squares(theta, z, sign * y)

    assert result_of("convergence", score, sample=collinear, optimum=[0.7, 0.1]).verdict == verdict


@pytest.mark.parametrize(("shift", "verdict"), [(0, "skipped"), (0.5, "fail")])
def test_a_given_optimum_is_checked_even_where_the_hessian_is_singular(shift, verdict):
    def quartic(theta, z, y):
        return theta**3 - z + shift

    assert result_of("convergence", quartic, optimum=[0, 0]).verdict == verdict


def test_a_given_optimum_is_kept_when_the_score_raises_beside_it():
    def bounded(theta, z, y):
        if theta[0] > 1.2:
            raise ValueError("outside the domain")
        return cv.scores.least_squares(theta, z, y)

    problem = cv.Problem(bounded, dim=2, sample=sample, noise=NOISE, theta0=[0.1, 0.1], optimum=[1.2, -0.5])
    assert list(pilot_study(problem, np.random.default_rng(0)).centres[-1].theta) == [1.2, -0.5]
