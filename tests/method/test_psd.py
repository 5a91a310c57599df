import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify.method.noise.psd import FAMILIES


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("rank", [0, 1, 3, 5])
def test_rank_and_scale(family, rank):
    cov = cv.random_psd(0, 5, rank, family=family)
    values = np.linalg.eigvalsh(cov)
    np.testing.assert_array_equal(cov, cov.T)
    assert values[0] > -1e-14
    assert np.sum(values > 1e-13) == rank
    assert values[-1] == pytest.approx(min(rank, 1))


def test_families_have_their_structure():
    assert np.count_nonzero(cv.random_psd(0, 4, family="diagonal")) == 4
    assert cv.random_psd(0, 4, family="dense").all()
    assert not np.diag(cv.random_psd(0, 4, family="error_free")).all()
    assert np.linalg.matrix_rank(cv.random_psd(0, 4, family="low_rank")) < 4


@pytest.mark.parametrize("bad", [{"dim": 0}, {"dim": 10**6}, {"rank": 4}, {"family": "sparse"}, {"rng": -1}])
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=f"^{next(iter(bad))} must"):
        cv.random_psd(**{"rng": 0, "dim": 3} | bad)
