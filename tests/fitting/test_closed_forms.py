"""The closed forms of the built-in scores, against quadrature, differences and the path of any other score."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.integrate import quad
from scipy.special import expit

import ccsgd_verify as cv
from ccsgd_verify.fitting.equation.built_in import BUILT_IN
from ccsgd_verify.fitting.equation.index import IndexEquation
from ccsgd_verify.fitting.equation.laws import law_of
from ccsgd_verify.solving.derivatives import jacobian
from ccsgd_verify.solving.preconditioner import Preconditioner
from ccsgd_verify.subjects.rows import Rows

N, THETA = 30, np.array([0.2, 0.7, -0.4])
# Each law at a given sd, with the density of its V at sd 1.
LAWS = {
    "gaussian": (lambda sd: cv.GaussianNoise(sd=sd), lambda v: np.exp(-(v**2) / 2) / (2 * np.pi) ** 0.5),
    "uniform": (
        lambda sd: cv.UniformNoise(half_width=3**0.5 * sd),
        lambda v: np.pi / 48**0.5 / np.cosh(np.pi * v / 12**0.5) ** 2,
    ),
    "two-point": (lambda sd: cv.TwoPointNoise(size=sd), lambda v: 0.5 / np.cosh(np.pi * v / 2)),
}
ENTIRE = [cv.scores.least_squares, cv.scores.poisson, cv.scores.exponential_loss]


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    w = sm.add_constant(rng.standard_normal((N, 2)))
    return w, np.column_stack([rng.integers(2, size=N), rng.normal(0, 0.3, N)]), rng.uniform(0, 2, N)


@pytest.mark.parametrize("per_row", [False, True])
@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("score", ENTIRE, ids=repr)
def test_the_corrected_score_is_the_integral_over_v(score, law, per_row, rows):
    (w, y, weights), (noise, density) = rows, LAWS[law]
    sd = np.outer(np.linspace(0, 0.8, N), [0, 1, 0]) if per_row else np.array([0, 0.6, 0])
    grid, spacing = np.linspace(-30, 30, 601, retstep=True)  # the trapezoidal rule, which converges geometrically
    q = w + 1j * np.multiply.outer(grid, np.atleast_2d(sd))
    values = (score.residual(q @ THETA + y[:, 1], y[:, 0])[..., None] * q).real
    integral = weights[:, None] * np.tensordot(density(grid) * spacing, values, 1)

    form = IndexEquation(BUILT_IN[score], Rows(w, y, noise(sd), weights))
    np.testing.assert_allclose(form.linearise(Preconditioner.unrefined(np.eye(3)), THETA).rows, integral, atol=1e-10)
    np.testing.assert_allclose(form.mean(THETA), integral.mean(axis=0), atol=1e-10)


def test_the_conditional_score_is_that_of_its_definition(rows):
    (w, y, _), noise = rows, cv.GaussianNoise(cov=[[0, 0, 0], [0, 0.5, 0.2], [0, 0.2, 0.3]])
    sufficient = w + np.outer(y[:, 0] - 0.5, noise.cov @ THETA)
    expected = (expit(sufficient @ THETA + y[:, 1]) - y[:, 0])[:, None] * sufficient
    form = IndexEquation(BUILT_IN[cv.scores.logistic], Rows(w, y, noise))
    np.testing.assert_allclose(form.linearise(Preconditioner.unrefined(np.eye(3)), THETA).rows, expected, atol=1e-12)


def noises():
    rng = np.random.default_rng(1)
    factors = rng.normal(0, 0.4, (N, 3, 2))
    yield from (cv.GaussianNoise(cov=cov) for cov in (factors[0] @ factors[0].T, factors @ factors.mT))
    for noise, _ in LAWS.values():
        yield from (noise(sd) for sd in (np.array([0, 0.6, 0.3]), rng.uniform(0, 0.8, (N, 3)) * [0, 1, 1]))


@pytest.mark.parametrize("score", BUILT_IN, ids=repr)
def test_the_jacobian_is_the_derivative_of_the_mean(score, rows):
    (w, y, weights), basis = rows, np.random.default_rng(2).standard_normal((3, 3))
    for noise in noises():
        form = IndexEquation(BUILT_IN[score], Rows(w, y, noise, weights))
        differenced = basis.T @ jacobian(form.mean, THETA, 1e-5, directions=basis, central=True)
        found = form.linearise(Preconditioner.unrefined(basis), THETA).jacobian
        np.testing.assert_allclose(found, differenced, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("t", [0, 1e-6, 1e-3, 2])
def test_the_uniform_cumulants_are_those_of_the_tilted_law(t):
    total, first, second = (quad(lambda u, k=k: u**k * np.exp(t * u), -(3**0.5), 3**0.5)[0] for k in range(3))
    found = law_of(cv.UniformNoise(half_width=[1])).cumulants(np.array(float(t)))
    expected = np.log(total / 12**0.5), first / total, second / total - (first / total) ** 2
    np.testing.assert_allclose(found, expected, atol=1e-8)


GROUPS = {"none": None, "pairs": np.arange(60) // 2, "uneven": np.sqrt(np.arange(60)).astype(int)}


@pytest.mark.parametrize("groups", GROUPS)
@pytest.mark.parametrize("model", ["least_squares", "poisson", "logistic"])
def test_leverages_are_those_that_differences_find(model, groups, simulate, plain):
    data = simulate(model, n=60)
    options = {"noise": cv.GaussianNoise(sd={"x": 0}), "groups": GROUPS[groups], "weights": data.rng.uniform(1, 3, 60)}
    closed, differenced = (
        cv.fit(score, data.w, data.y, **options) for score in (getattr(cv.scores, model), plain(model))
    )
    np.testing.assert_allclose([closed.bse, closed.dof], [differenced.bse, differenced.dof], rtol=1e-3)


@pytest.mark.parametrize("model", ["least_squares", "poisson"])
def test_a_square_has_the_sandwich_that_differences_find(model, simulate, plain):
    data = simulate(model, n=1200, sd=0.3)
    options = {"formula": "y ~ x + I(x**2)", "noise": data.noise, "weights": data.rng.uniform(1, 3, 1200)}
    table = data.w.assign(y=data.y)
    closed, differenced = (cv.fit(score, table, **options) for score in (getattr(cv.scores, model), plain(model)))
    np.testing.assert_allclose([closed.params, closed.bse], [differenced.params, differenced.bse], rtol=1e-3)


@pytest.mark.parametrize("model", ["poisson", "logistic", "exponential_loss"])
def test_separated_responses_are_refused(model):
    x = np.random.default_rng(0).standard_normal(200)
    noise, level = cv.GaussianNoise(sd={1: 0.1}), np.arange(200) < 5
    for w, y in [(sm.add_constant(x), np.zeros(200)), (np.column_stack([~level, x, level]), (x**2 > 1) & ~level)]:
        with pytest.raises(cv.FitError, match="diverged"):
            cv.fit(getattr(cv.scores, model), w, y, noise=noise)


@pytest.mark.parametrize(("unit", "offset"), [(1e12, 0), (1e-12, 0), (1, 300)])
def test_the_level_of_the_counts_moves_only_the_intercept(unit, offset, simulate):
    data = simulate("poisson")
    fit = cv.fit(cv.scores.poisson, data.w, data.y, noise=data.noise)
    moved = cv.fit(cv.scores.poisson, data.w, unit * data.y, noise=data.noise, offset=np.full(400, offset))
    np.testing.assert_allclose(moved.params - [np.log(unit) - offset, 0, 0], fit.params, rtol=1e-6)


@pytest.mark.parametrize("far", [30, 300, 3000])
def test_a_row_far_from_the_others_is_not_taken_for_divergence(far):
    rng = np.random.default_rng(0)
    w = sm.add_constant(rng.standard_normal((100_000, 2)))
    y = rng.poisson(np.exp(w[:, 1]))
    w[0, 1], y[0] = far, 0
    fit = cv.fit(cv.scores.poisson, w, y, noise=cv.GaussianNoise(sd={2: 0.1}))
    residuals = np.exp(w @ fit.naive_params) - y
    assert np.all(np.abs(residuals @ w) < 1e-6 * np.abs(residuals) @ np.abs(w))
