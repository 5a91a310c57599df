"""Negative controls: with a fault put into the noise, ``corrected_score`` or ``ccsgd``, each check must fail."""

from dataclasses import replace

import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify import ccsgd, corrected_score
from ccsgd_verify.harness.plan import plan
from ccsgd_verify.harness.subject_run import SubjectRun

from .problems import Slot
from .regime_checks import REGIMES
from .runs import Runs
from .subjects import ON_TEXTBOOK, Engine, RandomProblem

pytestmark = pytest.mark.slow

# With a response and linear in θ, and with neither.
REGRESSION, PHASE = Slot("regression", "dense", 3, 0.5), Slot("phase", "two_point", 2, 0.5)


@pytest.fixture
def failure_of(pytestconfig):
    """The message of one case, which must fail."""

    def failure_of(subject, check, variant=""):
        cases = plan(subject, seed=pytestconfig.option.ccsgd_seed, effort="quick", alpha=1e-3).cases
        case = replace(cases[0], check=next(c for c in subject.suite.checks if c.name == check), variant=variant)
        result = SubjectRun.open(case).result(case)
        assert result.verdict == "fail", result.message
        return result.message

    return failure_of


class HalfCorrected(cv.GaussianNoise):
    """V ~ N(0, Ω/2)."""

    def draw_unit_v(self, rng, shape):
        return rng.standard_normal(shape) / 2**0.5


class DrawnOnce(cv.GaussianNoise):
    """The m draws for a row are all the same one."""

    def draw_unit_v(self, rng, shape):
        return np.repeat(rng.standard_normal((*shape[:-2], 1, shape[-1])), shape[-2], axis=-2)


@pytest.mark.parametrize(
    ("check", "law"),
    [
        ("identity", HalfCorrected),
        ("unbiasedness", HalfCorrected),
        ("variance_scaling", DrawnOnce),
        ("convergence", HalfCorrected),
    ],
)
def test_a_users_check_fails_when_v_is_drawn_wrongly(monkeypatch, failure_of, check, law):
    monkeypatch.setattr(cv, "GaussianNoise", law)
    failure_of(RandomProblem(Slot("phase", "dense", 3, 0.5)), check)


def test_convergence_fails_when_every_step_sees_the_same_rows(pytestconfig):
    seed = pytestconfig.option.ccsgd_seed

    def same_rows(rng, n):
        z = np.random.default_rng(seed).standard_normal((n, 2))
        # In mirrored pairs of batches the limit is right on average, so that only the rate can fail.
        return np.concatenate([z[: n // 2], -z[: n - n // 2]])

    class Unshuffled(cv.Problem):
        """A Problem shuffles what its sample returns, which would give each step other rows."""

        def draw(self, rng, n):
            return same_rows(rng, n), None

    noise = cv.GaussianNoise(sd=[0.25, 0.1])
    problem = Unshuffled(lambda theta, z: theta - z, dim=2, sample=same_rows, noise=noise, optimum=[0, 0])
    (result,) = cv.verify(problem, checks="convergence", seed=seed, effort="quick").results
    assert (result.verdict, "slope" in result.message) == ("fail", True)


def changed(function, **changes):
    """``function``, with some of its keyword arguments passed through a change first."""

    def faulty(*arguments, **options):
        altered = {name: change(options[name]) for name, change in changes.items()}
        return function(*arguments, **{**options, **altered})

    return faulty


def half_the_variance(noise):
    return noise.scaled(0.5**0.5)


def no_noise(noise):
    return noise.scaled(0)


def times(factor):
    return lambda schedule: replace(schedule, c=factor * schedule.c)


@pytest.mark.parametrize("slot", [REGRESSION, PHASE], ids=str)
@pytest.mark.parametrize(
    ("check", "fault"),
    [("score_identity", {"noise": half_the_variance}), ("score_variance", {"m": lambda m: min(m, 64)})],
    ids=["half of Ω", "m capped at 64"],
)
def test_a_faulty_corrected_score_fails(monkeypatch, failure_of, slot, check, fault):
    monkeypatch.setattr(cv, "corrected_score", changed(corrected_score, **fault))
    failure_of(RandomProblem(slot), check)


@pytest.mark.parametrize(
    ("slot", "fault"),
    [(REGRESSION, {"noise": half_the_variance}), (PHASE, {"noise": no_noise}), (PHASE, {"step_size": times(4)})],
    ids=["half of Ω", "no correction", "steps four times as long"],
)
def test_a_faulty_ccsgd_fails_on_a_random_problem(monkeypatch, failure_of, slot, fault):
    monkeypatch.setattr(cv, "ccsgd", changed(ccsgd, **fault))
    failure_of(RandomProblem(slot), "ccsgd_rate")


def test_runs_that_do_not_stall_fail(monkeypatch, failure_of):
    monkeypatch.setattr(Runs, "uncorrected", lambda runs: runs)
    assert "predicted limit" in failure_of(RandomProblem(PHASE), "ccsgd_rate")


def test_an_engine_that_strays_by_a_millionth_fails(monkeypatch, failure_of):
    def strays(*arguments, engine, **options):
        fault = {"step_size": times(1 + 1e-6)} if engine == "textbook" else {}
        return changed(ccsgd, **fault)(*arguments, engine=engine, **options)

    monkeypatch.setattr(cv, "ccsgd", strays)
    failure_of(RandomProblem(ON_TEXTBOOK[0]), "engines_agree", "textbook")


@pytest.mark.parametrize(
    ("regime", "rival"),
    [
        ("alpha_0.6", "above_critical"),
        ("above_critical", "alpha_0.6"),
        ("critical", "above_critical"),
        ("below_critical", "alpha_0.6"),
    ],
)
def test_no_regime_has_anothers_rate(monkeypatch, failure_of, regime, rival):
    monkeypatch.setitem(REGIMES, regime, replace(REGIMES[regime], rate=REGIMES[rival].rate))
    assert "slope's departure" in failure_of(Engine("numpy"), "regimes", regime)


@pytest.mark.parametrize(
    ("regime", "fault"),
    [
        ("above_critical", {"noise": half_the_variance}),
        ("uncorrected", {"noise": lambda _: cv.GaussianNoise(sd=[0.5] * 3)}),
    ],
    ids=["half of Ω", "a stall elsewhere"],
)
def test_a_faulty_ccsgd_leaves_the_exact_recursion(monkeypatch, failure_of, regime, fault):
    monkeypatch.setattr(cv, "ccsgd", changed(ccsgd, **fault))
    assert "departure from the recursion" in failure_of(Engine("numpy"), "regimes", regime)


def test_uncorrected_sgd_breaks_the_non_convex_bound(monkeypatch, failure_of):
    monkeypatch.setattr(cv, "ccsgd", changed(ccsgd, noise=no_noise))
    assert "excess over the bound" in failure_of(Engine("numpy"), "non_convex")
