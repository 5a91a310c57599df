import numpy as np
import pytest
from scipy.stats import chi2, norm

from ccsgd_verify.checks.check import Decided
from ccsgd_verify.checks.loop.calling import NEVER
from ccsgd_verify.checks.loop.draws import gross_errors
from ccsgd_verify.checks.loop.draws.covariance import DueCovariance


@pytest.mark.parametrize("count", [16, 1000])
@pytest.mark.parametrize("side", [-1, 1])
def test_a_variance_is_rejected_just_beyond_its_chi_square_quantile(count, side):
    due, level = DueCovariance(np.eye(1)), NEVER / 8
    edge = chi2.isf(level, count) if side > 0 else chi2.ppf(level, count)
    gross_errors.require_covariance(np.array([[edge]]), count, due)
    with pytest.raises(Decided, match="standard deviation of V"):
        gross_errors.require_covariance(np.array([[edge * (1 + side * 0.001)]]), count, due)


def test_a_missing_direction_is_found_though_it_is_no_column_and_no_axis():
    dim = 100
    v, due = np.random.default_rng(0).standard_normal((6 * dim, dim)), DueCovariance(np.eye(dim))
    gross_errors.require_covariance(v.T @ v, len(v), due)
    v -= v.mean(axis=1, keepdims=True)
    with pytest.raises(Decided, match="In one direction"):
        gross_errors.require_covariance(v.T @ v, len(v), due)


@pytest.mark.parametrize(("total", "reach"), [(2**19, 3.9), (2**23, 4.6), (10**8, 5.0)])
def test_tails_are_tested_as_deep_as_the_manual_says(total, reach):
    counts = np.round(2 * total * norm.sf(gross_errors.TAIL_EDGES)).astype(int)
    assert gross_errors.require_normal_tails(counts, total) == reach
    with pytest.raises(Decided, match=f"beyond {reach:g} sd"):
        gross_errors.require_normal_tails(counts * (reach > gross_errors.TAIL_EDGES), total)
