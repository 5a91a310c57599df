import numpy as np
import pytest
from scipy import stats

LEVEL = 1e-8  # nominal, for each comparison: far enough out to allow for the skewness of these means


@pytest.fixture(scope="session")
def has_mean():
    """Whether every column of independent draws has the expected mean, by a z test."""

    def test(draws, expected):
        errors = (draws - expected).reshape(len(draws), -1)
        limit = stats.norm.isf(LEVEL / 2 / errors.shape[1]) * errors.std(axis=0) / len(errors) ** 0.5
        return bool((np.abs(errors.mean(axis=0)) <= limit + 1e-12).all())

    return test


@pytest.fixture(scope="session")
def has_cov(has_mean):
    """The same for the covariance about a known mean."""

    def test(draws, mean, cov):
        return has_mean((draws - mean)[:, :, None] * (draws - mean)[:, None, :], cov)

    return test


@pytest.fixture(params=["textbook", "numpy", "numba"])
def engine(request):
    if request.param == "numba":
        pytest.importorskip("numba")
    return request.param


@pytest.fixture
def data():
    """Rows w (60, 3) and counts y."""
    rng = np.random.default_rng(0)
    return rng.standard_normal((60, 3)), rng.poisson(1.0, 60).astype(float)
