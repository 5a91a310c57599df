"""A mean over V that has to be simulated needs a variance."""

import numpy as np
import pytest

import ccsgd_verify as cv

Z = np.random.default_rng(0).standard_normal((400, 8))


def fit_of_a_bell(sd, rows_seen):
    """exp(−z²) has a variance while sd < 1/2, and a mean while sd < 1/√2. Eight columns rule out a grid."""

    def score(theta, z):
        rows_seen.append(len(z))
        return theta - z.sum(axis=1, keepdims=True) - np.exp(-(z[:, :1] ** 2))

    noise = cv.GaussianNoise(sd=[sd] * 8)
    return cv.fit(score, Z + noise.sample(1, len(Z)), noise=noise, n_params=1)


def test_it_is_refused_before_the_draws_run_out():
    rows_seen = []
    with pytest.raises(cv.FitError, match="infinite variance"):
        fit_of_a_bell(0.6, rows_seen)
    assert sum(rows_seen) < 10**6  # one epoch may take four million


def test_a_smaller_noise_gives_the_mean_of_the_bell():
    fit = fit_of_a_bell(0.3, [])
    assert abs(fit.params[0] - 3**-0.5) < 5 * fit.bse[0]
