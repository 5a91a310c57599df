from functools import partial

import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify.calibration.loop import Parts, cut_off, eigh_factor
from ccsgd_verify.calibration.sound_loops import SOUND_LOOPS, engine
from ccsgd_verify.checks.check import CheckContext
from ccsgd_verify.checks.effort import EFFORTS
from ccsgd_verify.checks.loop.black_box.sampler import compare_draws
from ccsgd_verify.checks.loop.black_box.wiring import prepare_black_box
from ccsgd_verify.checks.loop.ranks.rank_test import POSITION, SHAPE, SPREAD
from ccsgd_verify.subjects.builtin.least_squares import least_squares
from ccsgd_verify.subjects.builtin.poisson import poisson

pytestmark = pytest.mark.slow


def verify(loop, problem, score=None, **options):
    report = cv.verify(cv.BlackBox(partial(loop, score or problem.score), problem), effort="quick", **options)
    return {result.check: result for result in report.results}


@pytest.mark.parametrize("name", ["textbook", "numpy", "numba"])
def test_our_engines_pass(name):
    if name == "numba":
        pytest.importorskip("numba")
    results = verify(engine(name), poisson())
    assert [result.verdict for result in results.values()] == 5 * ["pass"]
    assert "V itself was not seen" in results["sampler"].message


def test_another_score_than_the_problems_fails():
    assert verify(Parts(), poisson(), cv.scores.least_squares)["wiring"].verdict == "fail"


def test_v_is_not_blamed_for_a_wrong_update():
    results = verify(Parts(query=lambda path: path[-2:][0]), least_squares())
    assert (results["wiring"].verdict, results["sampler"].verdict) == ("fail", "skipped")


def test_a_factor_that_is_wrong_for_one_pattern_of_omega_is_found():
    def factor(cov):
        return eigh_factor(cov) * (2 if np.linalg.matrix_rank(cov, rtol=1e-10) == 1 else 1)

    sampler = verify(Parts(factor=factor), least_squares())["sampler"]
    assert sampler.verdict == "fail"
    assert "of rank 1" in sampler.message


def test_a_v_that_is_lost_in_the_loops_rounding_is_not_taken_for_a_reused_one():
    in_single_precision = Parts(update=lambda theta, eta, g: (theta - eta * g).astype(np.float32))
    problem = least_squares(noise=cv.GaussianNoise(sd=[1e-5] * 3))
    assert verify(in_single_precision, problem, checks="sampler")["sampler"].verdict == "pass"


def test_a_cutoff_fails_in_the_problems_own_mixed_units():
    def sample(rng, n):
        z = rng.standard_normal((n, 2)) * [1e4, 1]
        return z, z @ [1e-4, 1] + rng.standard_normal(n)

    problem = cv.Problem(cv.scores.least_squares, dim=2, sample=sample, noise=cv.GaussianNoise(sd=[5000, 0.3]))
    assert verify(Parts(factor=partial(cut_off, relative=1e-8)), problem)["sampler"].verdict == "fail"
    assert verify(Parts(), problem, checks="sampler")["sampler"].verdict == "pass"


def test_clipping_that_ordinary_gradients_escape_fails():
    clipped = Parts(update=lambda theta, eta, g: theta - eta * g.clip(-100, 100))
    assert verify(clipped, least_squares())["wiring"].verdict == "fail"


def test_cholesky_is_enough_only_where_the_noise_is_given_and_has_full_rank():
    loop = Parts(factor=np.linalg.cholesky)
    assert "LinAlgError" in verify(loop, least_squares())["wiring"].message
    given = least_squares(noise=cv.GaussianNoise(sd=[0.5, 0.2, 0.3]))
    assert {result.verdict for result in verify(loop, given).values()} == {"pass"}


def test_what_an_affine_score_cannot_show_is_skipped():
    def run(theta, w, y, cov, step_sizes, m, rng):
        assert y is None
        for w_t, eta in zip(w, step_sizes, strict=True):
            theta = theta - eta * (theta - w_t)
        return theta

    report = cv.verify(cv.BlackBox(run, cv.Problem(lambda theta, z: theta - z, dim=2)), effort="quick")
    assert [result.verdict for result in report.results] == ["pass", "skipped", "pass", "skipped", "skipped"]


def test_runs_that_are_lost_more_often_than_the_references_fail():
    def run(score, theta0, w, y, cov, step_sizes, m, rng):
        lost = cov.max() > 1e-9 and rng.random() < 0.05
        return np.full(3, np.nan) if lost else Parts()(score, theta0, w, y, cov, step_sizes, m, rng)

    sampler = verify(run, least_squares())["sampler"]
    assert sampler.verdict == "fail"
    assert "diverged" in sampler.message


def test_ranks_of_a_sound_loop_have_the_variance_that_the_test_assumes():
    rng = np.random.default_rng(0)
    loop = prepare_black_box(SOUND_LOOPS["boxed_single_precision"](), rng)
    sample = compare_draws(CheckContext(loop, "", EFFORTS["quick"], rng)).simulate(1500, rng)
    for name in (POSITION, SPREAD, SHAPE):
        assert np.abs(sample[name].mean).max() < 6 / 1500**0.5
        np.testing.assert_allclose(sample[name].variance, 1, atol=0.15)


@pytest.mark.parametrize(
    ("run", "problem", "error", "words"),
    [
        (Parts(), poisson(), TypeError, "Implementation"),
        (partial(Parts(), None), cv.scores.poisson, TypeError, "must be the Problem"),
        (partial(Parts(), None), poisson(cv.UniformNoise(half_width=[1, 1, 1])), ValueError, "Gaussian"),
    ],
)
def test_wrong_arguments_are_refused(run, problem, error, words):
    with pytest.raises(error, match=words):
        cv.BlackBox(run, problem)
