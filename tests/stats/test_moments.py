import numpy as np
from scipy import stats

from ccsgd_verify.stats.moments import Moments


def test_merged_blocks_give_the_moments_of_the_whole_sample():
    sample = 1e6 + np.random.default_rng(0).exponential(size=(1000, 3))
    first, second, third = (Moments.of(block, joint=True) for block in np.split(sample, [1, 300]))
    merged = first + second + third
    np.testing.assert_allclose(merged.mean, sample.mean(axis=0))
    np.testing.assert_allclose(merged.error, stats.sem(sample))
    np.testing.assert_allclose(merged.covariance, np.cov(sample.T), atol=1e-9)
    np.testing.assert_allclose(merged.kurtosis_over_n, stats.kurtosis(sample, fisher=False) / 1000, rtol=1e-6)


def test_a_constant_has_no_tail_and_an_overflow_is_all_tail():
    with np.errstate(invalid="ignore"):
        moments = Moments.of(np.array([[1.0, 0.0], [1.0, np.inf]]))
        assert moments.kurtosis_over_n.tolist() == [0, 1]
