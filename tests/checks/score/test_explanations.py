"""A failure gives its cost, advice that works, and charts of the figures that it quotes."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import ccsgd_verify as cv
from ccsgd_verify.results import explanations_of

SD = 0.5
NOISE = cv.GaussianNoise(sd=[SD])


def normal_rows(rng, n):
    return rng.standard_normal((n, 1))


def second_moment(theta, z):
    return theta - np.abs(z) ** 2


def only(problem, check):
    (result,) = cv.verify(problem, checks=check, effort="quick").results
    return result


@pytest.mark.parametrize("noise", [NOISE, cv.UniformNoise(half_width=[SD * 3**0.5])])
def test_the_shift_is_the_closed_form(noise):
    # E|Z + U + iV|² = E Z² + 2σ², and E(Z + U)² = E Z² + σ².
    result = only(cv.Problem(second_moment, dim=1, sample=normal_rows, noise=noise), "holomorphy")
    (shift,) = result.shifts
    assert shift.clean == pytest.approx(1, abs=0.02)
    assert shift.corrected - shift.clean == pytest.approx(2 * SD**2, abs=3 * shift.margin)
    assert shift.uncorrected - shift.clean == pytest.approx(SD**2, abs=3 * shift.margin)
    assert (shift.matters, shift.margin < 0.02) == (True, True)
    assert f"θ[0] as {shift.corrected:.2f} in place of" in result.message
    assert "That matters" in result.message
    assert "expected_failures" not in result.advice


def test_the_shift_of_a_kink_is_that_of_quadrature():
    # Re max(q, 0)² is (W² − V²) where W > 0, and W is N(1, 1 + σ²).
    def score(theta, z):
        return theta - np.maximum(z, 0) ** 2

    def mean(variance, less):
        return integrate.quad(lambda w: (w**2 - less) * stats.norm.pdf(w, 1, variance**0.5), 0, 12)[0]

    problem = cv.Problem(score, dim=1, sample=lambda rng, n: 1 + normal_rows(rng, n), noise=NOISE)
    (shift,) = only(problem, "identity").shifts
    assert shift.corrected - shift.clean == pytest.approx(mean(1 + SD**2, SD**2) - mean(1, 0), abs=3 * shift.margin)
    assert shift.margin < 1e-3


def test_a_dropped_imaginary_part_attenuates_the_named_slope_as_no_correction_does():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"age": 1e3 * rng.standard_normal(3000), "sbp": rng.standard_normal(3000)})
    y = (rows.age / 1e3 + 2 * rows.sbp + rng.standard_normal(3000)).to_numpy()

    def score(theta, z, y):
        return cv.scores.least_squares(theta, z.real, y)

    problem = cv.Problem.from_data(score, rows, y, noise=cv.GaussianNoise(sd={"sbp": SD}))
    holomorphy, identity = cv.verify(problem, checks=["holomorphy", "identity"], effort="quick").results
    z = rows.to_numpy()
    attenuated = np.linalg.solve(z.T @ z + len(z) * np.diag([0, SD**2]), z.T @ y)
    assert holomorphy.shifts == identity.shifts
    for shift, name, expected in zip(holomorphy.shifts, rows, attenuated, strict=True):
        assert shift.name == name
        assert [shift.corrected, shift.uncorrected] == pytest.approx([expected] * 2, abs=3 * shift.margin)
    assert re.search(r"estimate sbp as 1\.\d+ in place of [12]\.\d+; .* a fit to 3,000 rows", holomorphy.message)


def capped(**options):
    def score(theta, z):
        return theta - np.minimum(z, 4) ** 2

    return cv.Problem.from_data(score, np.linspace(-2, 2, 400)[:, None], noise=NOISE, **options)


@pytest.mark.slow
def test_the_advice_to_accept_a_harmless_bias_works():
    report = cv.verify(capped(), effort="quick")
    (told,) = explanations_of(report.results)
    assert "That does not matter" in told.headline
    assert "convergence checks pass all the same" in told.note
    for advice in (told.advice, told.results[0].advice):
        named = [check for check in report.checks if check in advice.partition("To accept this bias, list")[2]]
        assert cv.verify(capped(expected_failures=dict.fromkeys(named, "harmless")), effort="quick").verdict == "pass"


def test_holomorphy_leaves_the_size_of_the_bias_to_identity():
    problem = cv.Problem(cv.scores.logistic, dim=2, noise=cv.GaussianNoise(sd=[0.9, 0]), optimum=[0.8, -0.5])
    report = cv.verify(problem, checks=["holomorphy", "identity"], effort="quick")
    holomorphy, identity = report.results
    assert (holomorphy.verdict, identity.verdict) == ("fail", "fail")
    assert "negligible" not in str(report)
    assert str(report).count("The bias at this noise is") == 1
    assert identity.charts[0].series[0].y == (abs(identity.estimate),)
    assert f"{abs(identity.estimate):.2g} ±" in identity.message


@pytest.mark.parametrize("check", ["unbiasedness", "convergence"])
def test_the_first_chart_shows_the_quoted_interval(check):
    result = only(cv.Problem(second_moment, dim=1, sample=normal_rows, noise=NOISE), check)
    measured = result.charts[0].series[0]
    assert measured.y == (result.estimate,)
    assert f"{measured.y[0]:.3g} ± {measured.high[0] - measured.y[0]:.2g}" in result.message
    assert result.locations[0].expression == "np.abs(z)"
    if check == "convergence":
        assert result.shifts[0].corrected in [mark.at for mark in result.charts[-1].marks]


@pytest.mark.slow
def test_less_noise_is_advised_only_where_it_would_do():
    def problem(score, scale):
        return cv.Problem(score, dim=1, sample=normal_rows, optimum=[0.0], noise=cv.GaussianNoise(sd=[scale]))

    def too_noisy(theta, z):
        return theta * np.exp(2 * z) + np.sin(z)

    advice = only(problem(too_noisy, 1.6), "convergence").advice
    scale = float(re.search(r"At ([\d.]+) times this noise", advice)[1])
    assert "Even batches" not in only(problem(too_noisy, 1.6 * scale), "convergence").message

    rootless = only(problem(lambda theta, z: np.exp(theta) + 100 * z, 0.5), "convergence")
    assert (rootless.verdict, "no root" in rootless.advice, "noise" in rootless.advice) == ("inconclusive", True, False)


def test_the_noise_that_is_advised_for_a_steep_score_passes():
    def problem(sd):
        return cv.Problem(lambda theta, z: theta - np.exp(-(z**2)), dim=1, noise=cv.GaussianNoise(sd=[sd]))

    failure = only(problem(1.5), "growth")
    limit = float(re.search(r"largest sd ([\d.]+)", failure.message)[1])
    assert 0.45 < limit <= 0.5  # the exact limit; it is read from a fitted parabola, and must err on the safe side
    assert "half of it" in failure.advice
    assert cv.verify(problem(limit / 2), checks=["growth", "identity"], effort="quick").verdict == "pass"


def test_a_pass_of_convergence_says_where_the_runs_ended():
    problem = cv.Problem(lambda theta, z: theta - z**2, dim=1, sample=normal_rows, noise=NOISE)
    (shift,) = only(problem, "convergence").shifts
    assert shift.corrected == pytest.approx(shift.clean, abs=3 * shift.margin)
    assert shift.uncorrected - shift.clean == pytest.approx(SD**2, rel=0.2)
