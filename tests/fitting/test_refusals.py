import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import ccsgd_verify as cv


def poisson_path(x, y):
    """The share of Ω = 1 at which each slope is a root, outward from zero, with the intercept solved out."""
    slopes = np.linspace(1e-3, 8, 4000) * np.sign(np.cov(x, y)[0, 1])
    return slopes, (softmax(np.outer(slopes, x), axis=1) @ x - np.average(x, weights=y)) / slopes


def small_sample(seed):
    rng = np.random.default_rng(seed)
    z = rng.standard_normal(50)
    return np.column_stack([np.ones(50), z + rng.standard_normal(50)]), rng.poisson(np.exp(0.5 + 0.5 * z))


def test_a_root_is_returned_exactly_when_the_naive_one_leads_to_it(plain):
    noise, refused = cv.GaussianNoise(sd=[0, 1]), []
    for w, y in map(small_sample, range(60)):
        slopes, shares = poisson_path(w[:, 1], y)
        path = shares[: np.argmax(np.append(np.diff(shares), -1) < 0) + 1]
        if path[-1] > 1.01:
            slope = cv.fit(cv.scores.poisson, w, y, noise=noise).params[1]
            assert slope == pytest.approx(np.interp(1, path, slopes[: len(path)]), abs=2e-3)
        elif path[-1] < 0.99:
            with pytest.raises(cv.FitError, match="no root"):
                cv.fit(cv.scores.poisson, w, y, noise=noise)
            refused.append((path[-1], w, y))
    assert 0 < len(refused) < 30
    with pytest.raises(cv.FitError, match="no root"):
        cv.fit(plain("poisson"), *min(refused, key=lambda case: case[0])[1:], noise=noise)


def test_a_far_root_is_not_passed_off_as_the_estimate():
    # A cubic has a root for every constant term; here the one that the naive fit finds meets its neighbour.
    w = np.random.default_rng(0).normal(0, 1, (200, 1))
    w = (w - w.mean()) / w.std()

    def cubic(theta, z):
        return theta**3 - theta - (z**2 - 1)

    assert cv.fit(cubic, w, noise=cv.GaussianNoise(sd=[0.3]), theta0=[1]).params[0] > 0.9
    with pytest.raises(cv.FitError, match=r"about [56]\d% of the noise .* spurious"):  # 2/√27 of 0.64
        cv.fit(cubic, w, noise=cv.GaussianNoise(sd=[0.8]), theta0=[1])


@pytest.mark.parametrize("sd", [0, 0.3])
@pytest.mark.parametrize("model", ["poisson", "logistic"])
def test_a_group_with_no_events(model, sd, simulate):
    data = simulate(model)
    w = data.w.assign(group=(data.y == 0) & (data.w.other > 1))
    with pytest.raises(cv.FitError, match=r"diverged.*no events"):
        cv.fit(getattr(cv.scores, model), w, data.y, noise=cv.GaussianNoise(sd={"x": sd}))


SCORES = {
    "saddle point": (lambda t, z, y: t[::-1] + t**3 * [1, -1] - z[:, 1:], [0.1, 0]),
    "not identified": (lambda t, z, y: (t.sum() - y)[:, None] * [1, 1], [0, 0]),
    "redundant": (lambda t, z, y: (t.prod() - y)[:, None] * t[::-1], [1, 2]),
    "no standard error": (lambda t, z, y: (y - np.cos(t * z[:, 1])) * np.sin(t * z[:, 1]) * z[:, 1], [0]),
    "not finite on 400 rows": (lambda t, z, y: 1 / t - z[:, 1], [0]),
    "contract.*complex z": (lambda t, z, y: (expit(z @ t) - y)[:, None] * z, [0, 0, 0]),
    "contract.*coupled": (lambda t, z, y: (z @ t - y)[:, None] * (z - z.mean(axis=0)), [0, 0, 0]),
    "contract.*n_params": (lambda t, z, y: t[3] * z, None),
    "bias at this noise matters": (lambda t, z, y: (z.real @ t - y)[:, None] * z.real, None),
}


@pytest.mark.parametrize("cause", SCORES)
def test_a_score_that_gives_no_estimate(cause, simulate):
    data, (score, theta0) = simulate("least_squares"), SCORES[cause]
    with pytest.raises(cv.FitError, match=cause):
        cv.fit(score, data.w, data.y, noise=data.noise, theta0=theta0)


def test_a_score_with_no_mean_under_the_noise():
    w = np.random.default_rng(0).normal(0, 1.5, (200, 1))
    with pytest.raises(cv.FitError, match="has no mean"):
        cv.fit(lambda theta, z: theta - np.exp(-(z**2)), w, noise=cv.GaussianNoise(sd=[0.9]))


def test_data_that_contradict_the_noise(simulate):
    data = simulate("least_squares")
    with pytest.raises(cv.FitError, match="larger than the variance of column 'x': 4 against"):
        cv.fit(cv.scores.least_squares, data.w, data.y, noise=cv.GaussianNoise(sd={"x": 2}))
    with pytest.raises(cv.FitError, match="other columns leave in 'x'"):
        cv.fit(cv.scores.least_squares, data.w.assign(other=data.w.x + 0.1 * data.z), data.y, noise=data.noise)


CHANGES = {
    "collinear: 'twin' is a combination of 'const', 'other'": lambda d: {"w": d.w.assign(twin=2 - d.w.other)},
    "collinear: 'none' is zero": lambda d: {"w": d.w.assign(none=0)},
    "missing.* 3 in column 'x' of 400": lambda d: {"w": d.w.assign(x=d.w.x.mask(d.w.index < 3))},
    "missing.* 1 in column 'x' of": lambda d: {"w": d.w.assign(x=d.w.x.astype("Float64").shift())},
    "w has missing.* 1 in column 0": lambda d: {"w": np.ma.array(d.w, mask=np.eye(400, 3))},
    "y has missing.* 1 in column 'visits'": lambda d: {"y": pd.Series(d.y, name="visits").shift()},
    "offset has missing or infinite": lambda d: {"offset": np.full(400, -np.inf)},
    "'sbp', which is not exactly one of": lambda d: {"noise": cv.GaussianNoise(sd={"sbp": 1})},
    "Column 'other' of w must hold real": lambda d: {"w": d.w.assign(other="a")},
    "different row labels": lambda d: {"y": pd.Series(d.y).sort_values()},
    "y must have 400 rows": lambda d: {"y": d.y[1:]},
    "y must be one column": lambda d: {"y": None},
    "y must lie in": lambda d: {"y": -d.y},
    "offset must have shape": lambda d: {"offset": [1, 2]},
    "offset is for the built-in": lambda d: {"score": lambda t, z, y: z, "offset": d.z},
    "3 rows, too few": lambda d: {"w": d.w[:3], "y": d.y[:3]},
    "one parameter per column of w, 3": lambda d: {"n_params": 2},
}


@pytest.mark.parametrize("cause", CHANGES)
def test_bad_input_is_named(cause, simulate):
    data = simulate("poisson")
    arguments = {"score": cv.scores.poisson, "w": data.w, "y": data.y, "noise": data.noise}
    with pytest.raises(ValueError, match=cause):
        cv.fit(**arguments | CHANGES[cause](data))


def test_a_cox_score_is_pointed_to_the_piecewise_exponential_model():
    def cox(theta, z, died):  # on rows from the last exit to the first
        hazards = np.exp(z @ theta)[:, None]
        return died[:, None] * (z - np.cumsum(hazards * z, axis=0) / np.cumsum(hazards, axis=0))

    w = np.random.default_rng(0).standard_normal((50, 2))
    with pytest.raises(cv.FitError, match=r"rows are coupled.*piecewise exponential"):
        cv.fit(cox, w, np.ones(50), noise=cv.GaussianNoise(sd=[0.3, 0]))
    with pytest.raises(cv.FitError, match=r"returned shape.*piecewise exponential"):
        cv.fit(lambda theta, z, y: cox(theta, z, y).sum(axis=0), w, np.ones(50), noise=cv.GaussianNoise(sd=[0.3, 0]))
