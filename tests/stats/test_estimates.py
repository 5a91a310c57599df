import numpy as np
import pytest
from scipy import stats

from ccsgd_verify.stats.budget import LOOKS, stage_level
from ccsgd_verify.stats.estimates import Assessment, Estimates, assess, critical_value
from ccsgd_verify.stats.moments import Moments
from ccsgd_verify.stats.slopes import log_log_slope


def one(value, error, *, kurtosis_over_n=0.0, tolerance=1.0, **options):
    arrays = {"value": np.array([value]), "error": np.array([error]), "kurtosis_over_n": np.array([kurtosis_over_n])}
    (found,) = assess([Estimates(name="x", units="", tolerance=tolerance, **arrays, **options)], 1e-3)
    return "rejected" if found.rejected[0] else "settled" if found.settled[0] else "open"


@pytest.mark.parametrize(
    ("value", "error", "options", "outcome"),
    [
        (0.1, 0.1, {}, "settled"),
        (0.1, 1.0, {}, "open"),
        (0.1, 0.01, {}, "rejected"),
        (0.1, 0.01, {"exact": False}, "settled"),
        (1.1, 0.1, {"exact": False}, "open"),
        (-2.0, 0.1, {"exact": False}, "rejected"),
        (-2.0, 0.1, {"upper_only": True}, "settled"),
        (0.0, 0.01, {"kurtosis_over_n": 0.02}, "open"),
        (5.0, 0.01, {"kurtosis_over_n": 0.02}, "open"),
        (np.nan, np.nan, {}, "open"),
        (1e-13, 0.0, {"rounding": 1e-12, "tolerance": 0.0}, "settled"),
    ],
)
def test_decisions(value, error, options, outcome):
    assert one(value, error, **options) == outcome


def columns_as_tests(sample, level):
    estimates = Estimates.of_means(Moments.of(sample), name="x", units="", tolerance=1.0)
    return Assessment(estimates, critical_value(level))


def test_the_level_and_the_stated_power_are_real():
    sample = np.random.default_rng(1).standard_normal((1000, 4000))
    null = columns_as_tests(sample, 0.05)
    shifted = columns_as_tests(sample + null.detectable.mean(), 0.05)
    assert stats.binomtest(int(null.rejected.sum()), 4000, 0.05).pvalue > 1e-7
    assert stats.binomtest(int(shifted.rejected.sum()), 4000, 0.9).pvalue > 1e-7


def test_the_guard_holds_the_level_where_the_plain_t_test_does_not():
    sample = np.random.default_rng(2).lognormal(sigma=2.5, size=(500, 2000)) - np.exp(2.5**2 / 2)
    assert np.mean(stats.ttest_1samp(sample, 0).pvalue < 1e-3) > 0.03
    assert columns_as_tests(sample, 1e-3).rejected.mean() < 0.005


def test_slope_errors_allow_for_correlated_checkpoints():
    rng, times = np.random.default_rng(3), np.arange(1, 21)
    scores = []
    for _ in range(400):
        errors = (rng.standard_normal((500, 20)).cumsum(axis=1) / times) ** 2
        slope, error = log_log_slope(times, Moments.of(errors, joint=True))
        scores.append((slope + 1) / error)
    assert stats.kstest(scores, "norm").pvalue > 1e-7


@pytest.mark.parametrize("cases", [1, 7, 500, 10**6])
@pytest.mark.parametrize("alpha", [0.5, 1e-3, 1e-9])
def test_the_budget_covers_every_case(alpha, cases):
    level = stage_level(alpha, cases)
    assert cases * LOOKS * level**2 <= alpha
    assert level <= 1e-3
