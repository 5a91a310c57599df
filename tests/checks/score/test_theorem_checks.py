from dataclasses import replace

import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify.analysis import runs
from ccsgd_verify.calibration.theorem_controls import THEOREM_CONTROLS
from ccsgd_verify.checks.score import limit_laws, rates
from ccsgd_verify.checks.score.shared import local_runs as local_runs
from ccsgd_verify.checks.score.suite import THEOREMS
from ccsgd_verify.method.update_rule import sgd_step
from ccsgd_verify.problems.builtin import feature_regression, least_squares, poisson
from ccsgd_verify.theory import limit_covariances

pytestmark = pytest.mark.slow

NAMES = [check.name for check in THEOREMS]
NOISE = cv.GaussianNoise(sd=[0.5, 0.5])


def results(problem, checks=NAMES, effort="quick"):
    return {result.check: result for result in cv.verify(problem, checks=checks, effort=effort).results}


def verdicts(problem, checks=NAMES):
    return {name: result.verdict for name, result in results(problem, checks).items()}


def normal(rng, n):
    return rng.standard_normal((n, 2))


def location(**changes):
    return cv.Problem(**{"score": lambda theta, z: theta - z, "dim": 2, "sample": normal, "noise": NOISE, **changes})


@pytest.fixture(scope="module")
def on_least_squares():
    """A bare callable whose optimum is not given."""
    problem = cv.Problem(
        lambda t, z, y: ((z * t).sum(-1) - y)[..., None] * z, dim=2, sample=least_squares(2).sample, noise=NOISE
    )
    return results(problem)


@pytest.mark.parametrize("name", NAMES)
def test_a_correct_score_passes_with_a_chart(on_least_squares, name):
    result = on_least_squares[name]
    assert result.verdict == "pass", result.message
    assert 0 < result.detectable < 1
    assert all(np.isfinite(series.y).all() for series in result.charts[0].series)


def test_the_measured_constants_are_the_closed_forms(on_least_squares):
    theta, omega = least_squares(2).optimum, NOISE.cov
    s2, b = theta @ omega @ theta, omega @ theta
    v_sim = s2 * np.trace(omega) + b @ b
    v_obs = (s2 + 0.25) * (2 + np.trace(omega)) + b @ b
    for name, expected in (("v_obs", v_obs), ("v_sim", v_sim)):
        value, *_, error = on_least_squares["variance_split"].evidence[name].rstrip(")").split()
        assert abs(float(value) - expected) < 5 * float(error) < 0.3 * expected
    assert on_least_squares["relative_variance"].evidence["σ²"] == pytest.approx(2 * (v_obs + v_sim), rel=0.06)
    assert on_least_squares["relative_variance"].evidence["uniform in θ"] == "yes"


@pytest.mark.parametrize("name", THEOREM_CONTROLS)
def test_each_control_fails_its_check(name):
    build, check = THEOREM_CONTROLS[name]
    assert build().name == name
    assert results(build(), check, "standard")[check].verdict == "fail"


def test_every_check_has_a_control():
    assert {check for _, check in THEOREM_CONTROLS.values()} == {*NAMES, "identity"}


def test_only_the_whole_covariance_shows_a_wrong_shape():
    assert verdicts(THEOREM_CONTROLS["twisted_pairs"][0](), "rates") == {"rates": "pass"}


def test_poisson_passes_and_is_told_that_its_bound_is_not_uniform():
    result = results(poisson(cv.GaussianNoise(sd=[0.3] * 3)), "relative_variance")["relative_variance"]
    assert (result.verdict, result.evidence["uniform in θ"]) == ("pass", "no")
    assert "radius" in result.advice


def test_the_non_convex_bound_alone_applies_from_a_concave_start():
    def score(theta, z):
        return np.sin(theta - z)

    noise = cv.GaussianNoise(sd=[0.3])
    problem = cv.Problem(
        score, dim=1, sample=lambda rng, n: rng.normal(0, 0.5, (n, 1)), noise=noise, theta0=[2.2], optimum=[0]
    )
    result = results(problem, "error_bounds")["error_bounds"]
    assert result.verdict == "pass"
    assert "the convex bound does not apply" in result.message


def test_a_direction_without_noise_is_left_out():
    problem = location(sample=lambda rng, n: normal(rng, n) * [1, 0] + 1, noise=cv.GaussianNoise(sd=[0.5, 0]))
    assert verdicts(problem) == dict.fromkeys(NAMES, "pass")


def test_the_manuscripts_noise_neither_fails_nor_passes_what_a_sample_cannot_show():
    found = verdicts(feature_regression(noise_sd=1.2))
    assert found == {**dict.fromkeys(NAMES, "inconclusive"), "variance_split": "pass"}


@pytest.mark.parametrize(
    ("problem", "checks", "reason"),
    [
        (location(sample=None), NAMES, "No sample"),
        (location(noise=cv.GaussianNoise(sd=[0, 0])), NAMES, "noise is zero"),
        (location(score=lambda theta, z: theta**3 - z, optimum=[0, 0]), NAMES[1:], "singular"),
        (location(score=lambda theta, z: theta + 0 * z), NAMES, "has no "),
        (location(score=lambda theta, z: theta @ [[1, 0.5], [0, 1]] - z), ["error_bounds"], "not the gradient"),
        (THEOREM_CONTROLS["infinite_variance"][0](), NAMES[2:], "variance is infinite"),
        (least_squares(local_runs.MOST_PARAMETERS + 1), NAMES[2:], "parameters or fewer"),
    ],
)
def test_skipped_with_the_reason(problem, checks, reason):
    for result in results(problem, checks).values():
        assert result.verdict == "skipped"
        assert reason in result.message


# No subject can break the update rule or a formula, so these controls swap a part of the harness.


@pytest.mark.parametrize("check", NAMES[2:])
def test_an_engine_with_wrong_steps_fails(monkeypatch, check):
    monkeypatch.setattr(runs, "sgd_step", lambda thetas, eta, *rest: sgd_step(thetas, 4 * eta, *rest))
    assert verdicts(location(), check) == {check: "fail"}


def test_the_critical_rate_without_its_logarithm_fails(monkeypatch):
    wrong = tuple(replace(r, rate=lambda t: 1 / t) if r.name == "2μc = 1" else r for r in rates.REGIMES)
    monkeypatch.setattr(rates, "REGIMES", wrong)
    result = results(location(), "rates")["rates"]
    assert result.verdict == "fail"
    assert "stated rate at 2μc = 1 " in result.message


@pytest.mark.parametrize(
    ("formula", "wrong"),
    [
        ("last_iterate", lambda true: lambda h, s, schedule: true(h.T, s, schedule)),
        ("polyak_average", lambda true: lambda h, s, schedule: true(h, s, replace(schedule, power=0.6))),
    ],
    ids=["transposed Hessian", "efficient average at α = 1"],
)
def test_a_wrong_limit_formula_fails(monkeypatch, formula, wrong):
    monkeypatch.setattr(limit_covariances, formula, wrong(getattr(limit_covariances, formula)))
    monkeypatch.setattr(limit_laws, "_asymptotic_departures", limit_laws._asymptotic_departures.__wrapped__)
    result = results(location(), "limit_laws")["limit_laws"]
    assert result.verdict == "fail"
    assert "departure from the limit law" in result.message
