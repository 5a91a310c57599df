import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify.calibration.theorem_controls import THEOREM_CONTROLS
from ccsgd_verify.checks.near_optimum import local_runs
from ccsgd_verify.checks.near_optimum.whitening import whiten
from ccsgd_verify.checks.suites import THEOREMS
from ccsgd_verify.checks.theorems.error_bounds import position_of_theta0
from ccsgd_verify.checks.theorems.recursion_runs import MOST_PARAMETERS
from ccsgd_verify.method.update_rule import sgd_step
from ccsgd_verify.pilot.pilot import pilot_study
from ccsgd_verify.subjects.builtin import feature_regression, least_squares, logistic, poisson

pytestmark = pytest.mark.slow

NAMES = [check.name for check in THEOREMS]
PREMISE_CONTROLS = {
    "corrects_nothing",
    "corrects_no_uniform_error",
    "biased_by_a_kink",
    "biased_by_a_pole",
    "optimum_is_no_root",
}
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
    assert result.evidence["scope"].startswith("θ ")
    assert result.evidence["scope"].endswith("sample; Gaussian error with sd 0.5 in z[0] and 0.5 in z[1]; d = 2, p = 2")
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
    result = results(build(), check, "standard")[check]
    assert result.verdict == "fail"
    # The other controls must be found by the theorem's own experiment.
    assert ("premise" in result.message) == (name in PREMISE_CONTROLS)


def test_every_check_has_a_control():
    assert {check for _, check in THEOREM_CONTROLS.values()} == {*NAMES, "identity"}


@pytest.mark.parametrize("name", sorted({*PREMISE_CONTROLS, "infinite_variance", "unstable_root"}))
def test_no_check_passes_when_a_premise_fails(name):
    assert "pass" not in verdicts(THEOREM_CONTROLS[name][0]()).values()


def test_a_score_that_corrects_nothing_fails_under_a_random_noise_too():
    problem = location(score=lambda theta, z: theta - z.real**2, noise=None)
    assert verdicts(problem) == dict.fromkeys(NAMES, "fail")


def test_no_check_passes_where_the_clean_score_has_infinite_variance():
    problem = location(sample=lambda rng, n: rng.standard_t(1.8, (n, 2)), optimum=[0, 0])
    for result in results(problem).values():
        assert result.verdict == "inconclusive"
        assert "premise that the gradient has finite variance" in result.message


def test_one_faulty_row_of_a_data_set_breaks_the_premise():
    z, faulty = normal(np.random.default_rng(0), 5000), np.arange(5000) == 1234

    def score(theta, z, faulty):
        return theta - np.where(faulty[:, None], z.real, z) ** 2

    assert verdicts(cv.Problem.from_data(score, z, faulty, noise=NOISE), "rates") == {"rates": "fail"}


def test_a_negligible_bias_is_no_obstacle():
    assert verdicts(logistic(), "rates") == {"rates": "pass"}


def regression(columns, beta, sd, **changes):
    def sample(rng, n):
        z = np.column_stack([np.ones(n), *columns(rng, n), rng.standard_normal(n)])
        return z, z @ beta + rng.standard_normal(n)

    return cv.Problem(cv.scores.least_squares, dim=len(sd), sample=sample, noise=cv.GaussianNoise(sd=sd), **changes)


def dummy_trap(theta0):
    def both_levels(rng, n):
        level = rng.random(n) < 0.3
        return level, 10.0 * ~level

    return regression(both_levels, [1, 1, 0.1, 1], [0, 0, 0, 0.3], theta0=theta0)


@pytest.mark.parametrize(
    "problem",
    [
        dummy_trap([2, 0, 0, 0]),
        regression(lambda rng, n: [rng.normal(1.7e9, 1e4, n)], [-1.7e5, 1e-4, 1], [0, 3e3, 0.3]),
    ],
    ids=["a flat direction", "Unix time"],
)
def test_badly_conditioned_columns_change_no_verdict(problem):
    assert verdicts(problem) == dict.fromkeys(NAMES, "pass")


def test_runs_start_where_the_model_predicts_what_it_does_at_theta0():
    rng, problem = np.random.default_rng(0), dummy_trap([2, 0, 0, 0])
    whitened = whiten(pilot_study(problem, rng), problem.noise, rng)
    rows = whitened.batches(rng, 1, 1000)
    start = whitened.thetas(position_of_theta0(whitened, rows))
    assert whitened.dim == 3
    np.testing.assert_allclose(rows.rows.z @ start, 2, atol=1e-6)


def test_only_the_whole_covariance_shows_a_wrong_shape():
    assert verdicts(THEOREM_CONTROLS["twisted_pairs"][0](), "rates") == {"rates": "pass"}


def test_poisson_passes_and_is_told_that_its_bound_is_not_uniform():
    # At quick effort, the tails leave about one seed in thirty inconclusive.
    result = results(poisson(cv.GaussianNoise(sd=[0.3] * 3)), "relative_variance", "standard")["relative_variance"]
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
        (least_squares(MOST_PARAMETERS + 1), NAMES[2:], "parameters or fewer"),
    ],
)
def test_skipped_with_the_reason(problem, checks, reason):
    for result in results(problem, checks).values():
        assert result.verdict == "skipped"
        assert reason in result.message


# No subject can break the update rule, so this control replaces a part of the harness.


@pytest.mark.parametrize("check", NAMES[2:])
def test_an_engine_with_wrong_steps_fails(monkeypatch, check):
    monkeypatch.setattr(local_runs, "sgd_step", lambda thetas, eta, *rest: sgd_step(thetas, 4 * eta, *rest))
    assert verdicts(location(), check) == {check: "fail"}
