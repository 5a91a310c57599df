import numpy as np
import pytest

from ccsgd_verify.stats.moments import Moments
from ccsgd_verify.stats.slopes import closeness, log_log_slope, slope_of_typical_size


@pytest.mark.parametrize("rank", [1, 4])
@pytest.mark.parametrize("departure", [0, 0.3])
def test_the_slope_of_the_typical_size_is_that_of_normal_errors_whatever_a_few_runs_do(rank, departure):
    rng, x = np.random.default_rng(0), np.geomspace(1, 30, 6)
    squared_errors = x**departure * rng.chisquare(rank, (20_000, len(x))) / rank
    squared_errors[:5, -1] = 1e9
    slope, error = slope_of_typical_size(x, Moments.of(closeness(squared_errors), joint=True), rank)
    assert error < 0.005
    assert slope == pytest.approx(departure, abs=6 * error)
    assert log_log_slope(x, Moments.of(squared_errors, joint=True))[0] > departure + 1
