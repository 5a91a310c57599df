import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

import ccsgd_verify as cv


def logistic_bias(index, sd):
    """Of the corrected logistic function, from the residues at its poles."""
    squares = index[:, None] ** 2 + (np.pi * np.arange(1, 20, 2)) ** 2
    return -(2 * index[:, None] / squares * np.exp(-squares / (2 * sd**2))).sum(axis=1)


@pytest.mark.parametrize("per_row", [False, True])
def test_the_bound_is_a_little_above_the_closed_form(per_row):
    w = np.random.default_rng(0).normal(1, 1, (500, 1))
    noise = cv.GaussianNoise(sd=np.full((500, 1), 0.6) if per_row else [0.6])
    fit = cv.fit(lambda theta, z: theta - 1 / (1 + np.exp(-z)), w, noise=noise)
    exact = abs(logistic_bias(w[:, 0], 0.6).mean()) / fit.bse[0]
    assert exact < fit.bias_bound < 4 * exact
    assert fit.naive_params[0] == pytest.approx(expit(w).mean())


def test_a_plain_logistic_score_fits_at_small_noise_and_shows_its_bound(simulate, plain):
    data = simulate("logistic", slope=1)
    fit = cv.fit(plain("logistic"), data.w, data.y, noise=data.noise)
    assert 0 < fit.bias_bound < 0.01
    assert f"Bias bound:        {fit.bias_bound:.2g} standard errors" in fit.summary()


def test_a_plain_logistic_score_is_refused_at_large_noise(simulate, plain):
    data = simulate("logistic", n=2000, sd=1, slope=4)
    with pytest.raises(cv.FitError, match=r"bias.*exponential_loss"):
        cv.fit(plain("logistic"), data.w, data.y, noise=data.noise)


def test_a_guard_matters_only_within_the_reach_of_the_noise(simulate, agrees):
    def clipped(limit):
        def score(theta, z, y):
            residual = z @ theta - y
            return np.where(np.abs(residual) < limit, residual, limit * np.sign(residual.real))[:, None] * z

        return score

    data = simulate("least_squares", n=2000, slope=2)
    exact = cv.fit(cv.scores.least_squares, data.w, data.y, noise=data.noise)
    assert agrees(cv.fit(clipped(100), data.w, data.y, noise=data.noise), exact)
    with pytest.raises(cv.FitError, match="bias at this noise matters"):
        cv.fit(clipped(1), data.w, data.y, noise=data.noise)


FAULTS = {
    "dropped imaginary part": lambda x: x.real**2,
    "kink": lambda x: np.where(x.real > 0, x, 0),
    "pole": lambda x: np.tanh(2 * x),
}


def with_rare_branch(branch, count, weight, background=np.square, n=5000):
    """The mean of background(z), where ``count`` rows have weight · branch(z) in its place, and values near 0."""

    def score(theta, z, rare):
        x = z[:, :1]
        return theta - np.where(rare[:, None] == 1, weight * branch(x), background(x))

    w = np.random.default_rng(0).normal(0, 1, (n, 2))
    rare = (np.arange(n) >= 1000) & (np.arange(n) < 1000 + count)
    w[rare, 0] = 0.2
    return cv.fit(score, w, rare, noise=cv.GaussianNoise(sd=[0.5, 0.5]), n_params=1)


@pytest.mark.parametrize("fault", FAULTS)
def test_one_faulty_row_is_refused_if_it_decides_the_estimate(fault):
    with pytest.raises(cv.FitError, match=r"matters.*position 1000\."):
        with_rare_branch(FAULTS[fault], 1, weight=1000)


def test_a_faulty_row_is_found_among_many_with_harmless_poles():
    with pytest.raises(cv.FitError, match=r"matters.*position 1000\."):
        with_rare_branch(FAULTS["dropped imaginary part"], 1, weight=300, background=lambda x: np.tanh(x / 2))


@pytest.mark.parametrize("count", [1, 10])
def test_rare_rows_count_by_their_share(count):
    fit = with_rare_branch(FAULTS["kink"], count, weight=5)
    # The real part of that branch is max(W, 0), so such a row keeps the whole bias of no correction.
    bias = 0.5 * norm.pdf(0.2 / 0.5) - 0.2 * norm.cdf(-0.2 / 0.5)
    exact = 5 * bias * count / fit.nobs / fit.bse[0]
    assert 0.95 * exact < fit.bias_bound < 2 * exact


def test_a_dropped_imaginary_part_is_refused_however_little_it_weighs():
    with pytest.raises(cv.FitError, match=r"drops.*position 1000\."):
        with_rare_branch(FAULTS["dropped imaginary part"], 1, weight=1)


@pytest.mark.parametrize("faulty", [False, True])
def test_a_small_group_with_a_slope_of_its_own(faulty):
    def score(theta, z, y):
        group = y[:, 1:] == 1
        x = np.where(group & faulty, z.real, z) * np.hstack([~group, group])
        return (x @ theta - y[:, 0])[:, None] * x

    rng = np.random.default_rng(0)
    z, error, scatter = rng.standard_normal((3, 20_000))
    y = np.column_stack([2 * z + 0.5 * scatter, np.arange(len(z)) % 200 == 7])
    arguments = {"w": (z + 0.3 * error)[:, None], "y": y, "noise": cv.GaussianNoise(sd=[0.3]), "n_params": 2}
    if faulty:
        with pytest.raises(cv.FitError, match="bias at this noise matters"):
            cv.fit(score, **arguments)
    else:
        fit = cv.fit(score, **arguments)
        assert (np.abs(fit.params - 2) < 5 * fit.bse).all()
