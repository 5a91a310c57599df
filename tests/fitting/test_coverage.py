"""Quick versions of ``python -m benchmarks.coverage``, each beside the analysis that ignores its design."""

import runpy
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binom

import ccsgd_verify as cv

designs = SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "designs.py"))
DATA_SETS = 80
MOST_MISSES = binom.isf(1e-5, DATA_SETS, 0.07)  # if the coverage is 93%


def interval(simulation):
    return simulation.fit().conf_int().loc[simulation.term]


def naive(simulation):
    return interval(replace(simulation, noise=cv.GaussianNoise(sd={"x": 0})))


def without_options(simulation):
    return interval(replace(simulation, options={}))


def noise_as_if_known(simulation):
    return interval(replace(simulation, noise=cv.GaussianNoise(sd={"x": simulation.noise.cov[0, 0] ** 0.5})))


def shift_as_noise(simulation):
    (table,) = simulation.noise.tables.values()
    return interval(replace(simulation, noise=cv.GaussianNoise(sd={"x": np.sqrt(np.mean(np.diff(table) ** 2) / 4)})))


# Each design with its control.
CASES = {
    "product": (designs.product, naive),
    "square": (designs.square, naive),
    "logistic": (designs.logistic, naive),
    "groups": (partial(designs.grouped, people=30, rows=20), without_options),
    "weights": (designs.weighted, without_options),
    "validation": (partial(designs.validated, people=20), noise_as_if_known),
    "shift": (partial(designs.replicated, shift=-1), shift_as_noise),
    "few replicates": (partial(designs.replicated, twice=10), noise_as_if_known),
}


def interval_or_none(simulation):
    """A sound study is refused now and then by chance. It then has an empty interval, which misses."""
    try:
        return interval(simulation)
    except cv.FitError:
        return []


def misses_too_often(design, analysis):
    simulations = (design(np.random.default_rng(seed)) for seed in range(DATA_SETS))
    missed = (int(np.searchsorted(analysis(simulation), simulation.truth) != 1) for simulation in simulations)
    return any(count > MOST_MISSES for count in accumulate(missed))


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_intervals_cover_and_those_that_ignore_the_design_do_not(case):
    design, control = CASES[case]
    assert not misses_too_often(design, interval_or_none)
    assert misses_too_often(design, control)


@pytest.mark.slow
def test_a_level_with_three_rows_is_covered_and_by_normal_limits_is_not():
    rng, count, missed = np.random.default_rng(0), 600, np.zeros(2)
    for z, error, scatter in rng.standard_normal((count, 3, 100)):
        w = np.column_stack([np.ones(100), z + 0.3 * error, np.arange(100) < 3])
        fit = cv.fit(cv.scores.least_squares, w, z + scatter, noise=cv.GaussianNoise(sd=[0, 0.3, 0]))
        low, high = fit.conf_int()[2]
        missed += [not low < 0 < high, abs(fit.params[2]) > 1.96 * fit.bse[2]]
    assert missed[0] <= binom.isf(1e-5, count, 0.06) < missed[1]
