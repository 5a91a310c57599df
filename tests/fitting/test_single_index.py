"""A user's own regression gets the exact root with no draws, and a score that only resembles one gets its own."""

import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify.fitting.equation.built_in import BUILT_IN
from ccsgd_verify.fitting.equation.residual import Residual
from ccsgd_verify.method.adapter import Form, Score

N, P, SD = 400, 6, 0.3
RNG = np.random.default_rng(0)
Z = np.column_stack([np.ones(N), RNG.standard_normal((N, P - 1))])
SPREADS = np.append(0, np.full(P - 1, SD))
W, INDEX = RNG.normal(Z, SPREADS), Z @ np.full(P, 0.3)
COUNTS, LINE = RNG.poisson(np.exp(INDEX)), RNG.normal(INDEX)
NOISE = cv.GaussianNoise(sd=SPREADS)


def poisson(theta, z, y):
    return (np.exp(z @ theta) - y)[:, None] * z


def least_squares(theta, z, y):
    return (z @ theta - y)[:, None] * z


def assert_same(fit, exact):
    assert fit.monte_carlo_error == 0
    for name in ("params", "naive_params"):
        assert np.abs((getattr(fit, name) - getattr(exact, name)) / exact.bse).max() < 1e-3
    np.testing.assert_allclose([fit.bse, fit.naive_bse], [exact.bse, exact.naive_bse], rtol=1e-3)


@pytest.mark.parametrize("s", [0, 1e-6, 0.1, 1])
def test_the_terms_are_those_of_the_closed_form(s):
    found = Residual(Score(poisson, Form.BATCH, P), COUNTS, nodes=14).terms(INDEX, s, COUNTS)
    exact = BUILT_IN[cv.scores.poisson].closed_form(INDEX, s, COUNTS)
    names = found._fields if s else ("a", "a_by_index")  # the others multiply Ωθ, which is then zero
    for name in names:
        np.testing.assert_allclose(getattr(found, name), getattr(exact, name), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(
    "score",
    [
        poisson,
        lambda theta, z, y: (np.exp(z @ theta) - y) * z,
        lambda theta, z, y: poisson(theta, z, y).real,
        lambda theta, z, y: -3 * poisson(theta, z, y),
    ],
    ids=["batch", "one row", "real part", "negated"],
)
def test_however_it_is_written(score):
    assert_same(cv.fit(score, W, COUNTS, noise=NOISE), cv.fit(cv.scores.poisson, W, COUNTS, noise=NOISE))


@pytest.mark.parametrize(
    "options",
    [
        {"noise": cv.GaussianNoise(cov=np.outer(SPREADS, SPREADS) * (0.5 + 0.5 * np.eye(P)))},
        {"noise": cv.GaussianNoise(sd=SPREADS * RNG.choice([0, 1, 1.3], (N, 1)))},
        {"noise": cv.GaussianNoise(sd=np.zeros(P))},
        {"noise": NOISE, "groups": np.arange(N) // 4, "weights": RNG.uniform(0, 2, N)},
    ],
    ids=["correlated", "by row", "no noise", "groups and weights"],
)
def test_whatever_the_noise_and_the_sampling(options):
    offset = np.linspace(-1, 1, N)

    def with_offset(theta, z, y):
        return (np.exp(z @ theta + y[:, 1]) - y[:, 0])[:, None] * z

    fit = cv.fit(with_offset, W, np.column_stack([COUNTS, offset]), **options)
    assert_same(fit, cv.fit(cv.scores.poisson, W, COUNTS, offset=offset, **options))


@pytest.mark.parametrize("unit", [1e-9, 1, 1e12])
def test_the_index_may_have_any_units(unit):
    exact = cv.fit(cv.scores.least_squares, W, unit * LINE, noise=NOISE)
    assert_same(cv.fit(least_squares, W, unit * LINE, noise=NOISE), exact)


def test_a_loss_that_is_not_convex(sandwich):
    def exponential_curve(theta, z, y):
        return (np.exp(2 * z @ theta) - y * np.exp(z @ theta))[:, None] * z

    def corrected(theta):  # E exp(kθ'(w + iV)) (w + iV) = exp(kθ'w − k²θ'Ωθ / 2) (w − kΩθ)
        b = NOISE.cov @ theta
        once, twice = (np.exp(k * W @ theta - k**2 * theta @ b / 2)[:, None] * (W - k * b) for k in (1, 2))
        return twice - COUNTS[:, None] * once

    fit = cv.fit(exponential_curve, W, COUNTS, noise=NOISE)
    exact = sandwich(corrected, fit.params)
    assert fit.monte_carlo_error == 0
    assert np.abs((fit.params - exact.params) / exact.bse).max() < 1e-3


@pytest.mark.parametrize("rows", [np.full(N, 0.3), 100.0 * (np.arange(N) == 321)], ids=["every row", "one row"])
def test_a_further_term_that_real_rows_do_not_show_is_not_dropped(rows):
    def score(theta, z, y):  # z₂² is exactly w₂² on real rows, and has the mean w₂² − sd² under iV
        extra = y[:, 1] * (z[:, 2] ** 2 - y[:, 2] ** 2)
        return least_squares(theta, z, y[:, 0]) + np.outer(extra, np.eye(P)[3])

    fit = cv.fit(score, W, np.column_stack([LINE, rows, W[:, 2]]), noise=NOISE)
    exact = np.linalg.solve(W.T @ W / N - NOISE.cov, W.T @ LINE / N + SD**2 * rows.mean() * np.eye(P)[3])
    without = cv.fit(cv.scores.least_squares, W, LINE, noise=NOISE)
    assert np.abs((fit.params - exact) / fit.bse).max() < 0.1 < 0.3 < np.abs((without.params - exact) / fit.bse).max()


def test_a_fault_that_only_the_corrected_root_shows_is_refused():
    w = np.column_stack([W, RNG.normal(0, 1, N)])  # θ'V hardly moves this column, which has no effect
    noise = cv.GaussianNoise(sd=np.append(SPREADS, SD))
    sound = cv.fit(cv.scores.least_squares, w, LINE, noise=noise)
    between = (sound.params[1] + sound.naive_params[1]) / 2

    def score(theta, z, y):
        fault = 20 * max(theta[1] - between, 0) * (z[:, -1].real ** 2 - z[:, -1] ** 2)
        return least_squares(theta, z, y) + np.outer(fault, np.eye(P + 1)[3])

    with pytest.raises(cv.FitError, match="bias at this noise matters"):
        cv.fit(score, w, LINE, noise=noise)


@pytest.mark.parametrize("size", [1e-4, 0.5])
@pytest.mark.parametrize("weights", [np.ones(N), np.tile([0.5, 1.5], N // 2)], ids=["unweighted", "weighted"])
def test_a_penalty_is_kept(size, weights, sandwich):
    def penalty(theta):
        return size * (theta + theta**3 + theta.sum())

    def rows(theta, omega=NOISE.cov):
        return weights[:, None] * (least_squares(theta, W, LINE) - omega @ theta + penalty(theta))

    fit = cv.fit(lambda t, z, y: least_squares(t, z, y) + penalty(t), W, LINE, noise=NOISE, weights=weights)
    exact, naive = sandwich(rows, np.zeros(P)), sandwich(lambda theta: rows(theta, np.zeros((P, P))), np.zeros(P))
    assert fit.monte_carlo_error == 0
    np.testing.assert_allclose([fit.params, fit.naive_params], [exact.params, naive.params], rtol=1e-5)
    # The references ignore leverage, which enlarges both standard errors alike.
    np.testing.assert_allclose(fit.bse / exact.bse, fit.naive_bse / naive.bse, rtol=0.005)


@pytest.mark.parametrize("fault", [pytest.param("in the index", marks=pytest.mark.slow), "in a column"])
def test_a_fault_on_one_row_is_refused(fault):
    def score(theta, z, y):
        faulty, index = y[:, 1] == 1, z @ theta
        if fault == "in the index":
            return (np.where(faulty, 1000 * (index.real**2 - index**2), 0) + index - y[:, 0])[:, None] * z
        return least_squares(theta, z, y[:, 0]) + 300 * faulty[:, None] * (z.real**2 - z**2)

    with pytest.raises(cv.FitError, match="bias at this noise matters"):
        cv.fit(score, W, np.column_stack([LINE, np.arange(N) == 321]), noise=NOISE)


def test_a_residual_that_a_complex_step_misreads_has_its_own_standard_errors():
    def cubic_loss(theta, z, y):  # a complex step finds the slope |e|, where it is 2|e|
        error = z @ theta - y
        return (error * np.abs(error))[:, None] * z

    fit = cv.fit(cubic_loss, W, LINE, noise=cv.GaussianNoise(sd=np.zeros(P)))
    error = W @ fit.params - LINE
    influence = np.linalg.solve(W.T * (2 * np.abs(error)) @ W, cubic_loss(fit.params, W, LINE).T)
    np.testing.assert_allclose(fit.bse, np.linalg.norm(influence, axis=1), rtol=0.1)  # the reference ignores leverage


def test_too_much_noise_is_refused():
    with pytest.raises(cv.FitError, match="no root to trust"):
        cv.fit(poisson, W, COUNTS, noise=NOISE.scaled(3))


def test_a_wide_regression_is_not_differenced():
    rng, p, rows_seen = np.random.default_rng(1), 100, []
    w, y = rng.standard_normal((1000, p)), rng.standard_normal(1000)

    def counted(theta, z, y):  # a difference is taken on real rows, at a θ that is no coordinate axis
        rows_seen.append(len(z) * theta[..., 1].all() * np.isrealobj(z))
        return least_squares(theta, z, y)

    noise = cv.GaussianNoise(sd=np.full(p, 0.2))
    assert_same(cv.fit(counted, w, y, noise=noise), cv.fit(cv.scores.least_squares, w, y, noise=noise))
    assert sum(rows_seen) < p / 2 * len(w)
