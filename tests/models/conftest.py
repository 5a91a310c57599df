import numpy as np
import pytest

import ccsgd_verify as cv

SD = np.array([0.3, 0.2, 0.0])


@pytest.fixture(scope="session")
def regression():
    """Rows far from the origin and of unequal spread, so that standardising them changes something."""
    rng = np.random.default_rng(0)
    z = [0.5, -1, 0] + [1, 0.6, 2] * rng.standard_normal((1000, 3))
    return z, 3 + np.sin(z[:, 0]) + z[:, 1] + 0.1 * rng.standard_normal(1000), cv.GaussianNoise(sd=SD)


@pytest.fixture(
    params=[
        cv.GaussianNoise(sd=[0.5, 0.3]),
        cv.GaussianNoise(cov=[[0.25, 0.15], [0.15, 0.09]]),
        cv.GaussianNoise(sd=[0, 0.5]),
        cv.UniformNoise(half_width=[0.9, 0.5]),
        cv.TwoPointNoise(size=[0.5, 0.3]),
    ],
    ids=["diagonal", "singular", "error-free column", "uniform", "two-point"],
)
def noise(request):
    return request.param
