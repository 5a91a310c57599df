"""The shortcuts that the checks take among many columns lose no fault."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import ccsgd_verify as cv
from ccsgd_verify.checks.score.convergence import SCHEDULE
from ccsgd_verify.method.adapter import Form, Score
from ccsgd_verify.pilot.pilot import pilot_study
from ccsgd_verify.stats.estimates import Estimates, assess
from ccsgd_verify.stats.moments import Moments
from ccsgd_verify.subjects.rows import Rows
from ccsgd_verify.validity.envelope import envelope
from ccsgd_verify.validity.score_at import DOUBLE_OVERFLOW, ScoreAt
from ccsgd_verify.validity.steepest_growth import steepest_envelope

DIM, ODD_ONE = 32, 17
SLOPES = np.full(DIM, 0.2)
NOISE = cv.GaussianNoise(sd=[0.5] * DIM)


def sample(rng, n):
    z = rng.standard_normal((n, DIM))
    return z, z @ SLOPES + rng.standard_normal(n)


def convergence_of(score=cv.scores.least_squares, sample=sample):
    problem = cv.Problem(score, dim=DIM, sample=sample, noise=NOISE, optimum=SLOPES)
    return cv.verify(problem, checks="convergence", effort="quick").results[0]


@pytest.mark.slow
def test_a_sound_score_converges_in_few_runs():
    result = convergence_of()
    assert result.verdict == "pass"
    assert result.stages[0].size < 100
    assert "which this test rejects" in result.evidence["control"]


@pytest.mark.slow
def test_one_uncorrected_column_moves_the_limit_by_its_attenuation():
    def score(theta, z, y):
        return cv.scores.least_squares(theta, np.where(np.arange(DIM) == ODD_ONE, z.real, z), y)

    def strong_slope(rng, n):
        z = rng.standard_normal((n, DIM))
        return z, z[:, ODD_ONE] + rng.standard_normal(n)

    problem = cv.Problem(score, dim=DIM, sample=strong_slope, noise=NOISE)
    (result,) = cv.verify(problem, checks="convergence", effort="quick").results
    assert result.verdict == "fail"
    shift = result.shifts[ODD_ONE]
    assert shift.corrected / shift.clean == pytest.approx(1 / (1 + 0.5**2), abs=0.05)


@pytest.mark.slow
def test_a_sample_that_repeats_itself_does_not_pass():
    assert convergence_of(sample=lambda rng, n: sample(np.random.default_rng(0), n)).verdict == "fail"


@pytest.mark.slow
def test_few_runs_do_not_settle_a_column_whose_variance_a_few_rows_carry():
    def sample(rng, n):
        z = rng.standard_normal((n, DIM))
        z[:, ODD_ONE] += (rng.random(n) < 1e-4) * rng.choice([-300, 300], n)
        return z

    problem = cv.Problem(lambda theta, z: theta - z, dim=DIM, sample=sample, noise=NOISE, optimum=np.zeros(DIM))
    (result,) = cv.verify(problem, checks="convergence", effort="quick").results
    assert result.verdict == "inconclusive" or (result.verdict == "pass" and len(result.stages) > 1)


def batch_means(terms, level):
    """Tests that each column of ``terms`` (run, step, column) has mean zero, from the last iterates of runs on them."""
    runs, steps, columns = terms.shape
    etas = SCHEDULE(np.arange(1, steps + 1))
    weights = np.array([eta * np.prod(1 - etas[t + 1 :]) for t, eta in enumerate(etas)])
    plain = Estimates.of_means(Moments.of(weights @ terms / weights.sum()), name="x", units="", tolerance=1.0)
    guard = Moments.of(np.vstack(terms)).kurtosis_over_n
    estimates = replace(plain, kurtosis_over_n=guard, degrees_of_freedom=runs - 1)
    unguarded = replace(estimates, kurtosis_over_n=np.zeros(columns))
    normal = replace(estimates, degrees_of_freedom=np.inf)
    return [assess([variant], level * columns)[0] for variant in (estimates, unguarded, normal)]


def test_batch_means_hold_their_level_and_have_the_stated_power():
    columns, level = 20_000, 1e-3
    terms = np.random.default_rng(0).standard_normal((12, 48, columns))
    null, _, with_normal_intervals = batch_means(terms, level)
    assert null.trusted.all()
    assert null.rejected.sum() <= stats.binom.isf(1e-7, columns, level) < with_normal_intervals.rejected.sum()
    shifted, _, _ = batch_means(terms + np.sqrt(np.mean(null.detectable**2)), level)
    assert shifted.rejected.mean() == pytest.approx(0.9, abs=0.02)


def test_the_guard_on_the_terms_holds_the_level_where_student_alone_does_not():
    columns = 4000
    terms = np.random.default_rng(0).lognormal(sigma=2.5, size=(24, 24, columns)) - np.exp(2.5**2 / 2)
    guarded, unguarded, _ = batch_means(terms, 1 / 5000)
    assert unguarded.rejected.mean() > 0.005
    assert guarded.rejected.sum() <= stats.binom.isf(1e-7, columns, 1 / 5000)


FEATURES = {
    "Gaussian": lambda x: np.exp(-x * x),
    "capped": lambda x: np.exp(np.minimum(-x * x, 20)),
    "zero beyond a cap": lambda x: np.where((-x * x).real < 80, np.exp(-x * x), 0),
}


@pytest.mark.parametrize("feature", FEATURES.values(), ids=FEATURES)
@pytest.mark.parametrize("others", [lambda z: z, lambda z: 1e-9 * np.exp(z)], ids=["linear", "exponential"])
@pytest.mark.parametrize(("sd", "diverges"), [(0.4, False), (0.6, True)])
def test_one_column_that_grows_too_fast_is_found_among_many(feature, others, sd, diverges):
    def score(theta, z):
        return theta - feature(z[:, [ODD_ONE]]) - others(np.delete(z, ODD_ONE, axis=1)).mean(axis=1, keepdims=True)

    rng, noise = np.random.default_rng(0), cv.GaussianNoise(sd=[sd] * DIM)
    pilot = pilot_study(cv.Problem(score, dim=DIM, n_params=1, noise=noise), rng)
    with np.errstate(all="ignore"):
        assert steepest_envelope(pilot.score_at(np.zeros(1), rng), noise, rng).diverges(2) == diverges


def test_exponential_growth_is_not_taken_for_gaussian_where_a_far_theta_makes_it_overflow():
    problem = cv.Problem(cv.scores.poisson, dim=DIM, noise=cv.GaussianNoise(sd=[0.3] * DIM))
    assert cv.verify(problem, checks="growth", effort="quick").verdict == "pass"


@pytest.mark.parametrize("scale", [1, 1e8])
@pytest.mark.parametrize(("sd", "verdict"), [(0.4, "pass"), (0.6, "fail")])
def test_a_component_on_a_large_scale_hides_no_growth_in_another(scale, sd, verdict):
    def score(theta, z):
        return theta - np.column_stack([FEATURES["capped"](z[:, 0]), scale * z[:, 1]])

    problem = cv.Problem(score, dim=2, noise=cv.GaussianNoise(sd=[sd, sd]), optimum=[0.5, 0])
    assert cv.verify(problem, checks="growth", effort="quick").verdict == verdict


@pytest.mark.parametrize("headroom", [2, 3, 4, 5, 6])
def test_an_exponential_that_is_about_to_overflow_is_not_said_to_grow_too_fast(headroom):
    """The larger component is linear, so the exponential's rise sets in late, and overflows soon after."""
    near_overflow = np.log(DOUBLE_OVERFLOW) - headroom
    score = Score(lambda theta, z: np.column_stack([1 + 40 * z, np.exp(near_overflow + 8 * z)]), Form.BATCH, 2)
    row = ScoreAt.of(score, np.zeros(2), Rows(np.zeros((1, 1))))
    with np.errstate(all="ignore"):
        assert not envelope(row, cv.GaussianNoise(sd=[1]), np.ones(1)).diverges(2)
