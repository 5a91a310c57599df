"""Jacobians of many parameters, against their closed forms."""

import numpy as np
import pytest

from ccsgd_verify.solving.preconditioner import Preconditioner, SingularError

N, P = 600, 60
RNG = np.random.default_rng(0)
Z = np.column_stack([np.ones(N), np.arange(N) == 7, RNG.standard_normal((N, P - 2))])
THETA = RNG.standard_normal(P) / 10
Y = RNG.poisson(np.exp(Z @ THETA))
ON_ONE_ROW = (np.arange(N) == 123)[:, None]
UNITS = 10.0 ** RNG.uniform(-4, 4, P)
E5, E9 = np.eye(P)[[5, 9]]


def poisson(theta, z=Z):
    return (np.exp(z @ theta) - Y)[:, None] * z


def hessian(z=Z, theta=THETA):
    return z.T * np.exp(z @ theta) @ z / N


def refine(rows, expected, theta=THETA):
    """The error of the Jacobian, in the coordinates that should make it the identity."""
    with np.errstate(over="ignore", invalid="ignore"):  # a trial step may be far too long
        found = Preconditioner.unrefined(np.eye(P)).refined(rows, theta, rows(theta))
    return np.linalg.norm(found.left.T @ expected @ found.basis - np.eye(P), 2)


@pytest.mark.parametrize(
    ("rows", "expected", "theta"),
    [
        (poisson, hessian(), THETA),
        (lambda t: -poisson(t), -hessian(), THETA),
        (lambda t: (Z @ t - Y)[:, None] * Z * (Y > 0)[:, None], Z.T * (Y > 0) @ Z / N, THETA),
        (lambda t: np.sin(Z @ t - Y)[:, None] * Z, Z.T * np.cos(Z @ THETA - Y) @ Z / N, THETA),
        (lambda t: poisson(t, Z * UNITS), hessian(Z * UNITS, THETA / UNITS), THETA / UNITS),
        (lambda t: poisson(t) + 0.3 * t * (np.arange(P) > 0), hessian() + 0.3 * np.diag(np.arange(P) > 0), THETA),
        (lambda t: poisson(t) + t**3, hessian() + np.diag(3 * THETA**2), THETA),
    ],
    ids=["poisson", "negated", "rows of weight 0", "not convex", "units", "ridge", "quartic penalty"],
)
def test_a_regression_gets_its_jacobian(rows, expected, theta):
    assert refine(rows, expected, theta) < 1e-3


@pytest.mark.parametrize("size", [1e-3, 1e-2, 1])
@pytest.mark.parametrize("where", [np.ones((N, 1)), N * ON_ONE_ROW], ids=["every row", "one row"])
@pytest.mark.parametrize(
    "extra",
    [np.outer(E5, E9), np.outer(E5, E5), np.outer(E5 + E9, E5 + E9), np.eye(P)],
    ids=["asymmetric", "one entry", "coupled", "ridge"],
)
def test_a_score_that_is_nearly_a_regression_gets_its_own_jacobian(size, where, extra):
    error = refine(lambda t: poisson(t) + size * where * (extra @ t), hessian() + size * extra)
    assert error < 1e-3


def test_instruments_are_not_taken_for_the_columns():
    instruments = Z + 0.01 * RNG.standard_normal(Z.shape) * (np.arange(N) < 5)[:, None]
    error = refine(lambda t: (Z @ t - Y)[:, None] * instruments, instruments.T @ Z / N)
    assert error < 1e-6


def test_the_steps_suit_a_rare_level():
    here = poisson(THETA)
    found = Preconditioner.unrefined(np.eye(P)).refined(poisson, THETA, here)
    np.testing.assert_allclose(found.jacobians(lambda t: poisson(t).mean(axis=0), THETA), np.eye(P), atol=2e-4)
    np.testing.assert_allclose(found.mean_jacobian(poisson, THETA, here), np.eye(P), atol=2e-4)


@pytest.mark.parametrize("units", [np.ones(P), UNITS], ids=["standard", "wild"])
def test_a_regression_takes_fewer_calls_than_it_has_parameters(units):
    calls = []

    def rows(theta):
        calls.append(theta)
        return poisson(theta, Z * units)

    assert refine(rows, hessian(Z * units, THETA / units), THETA / units) < 1e-3
    assert len(calls) < P


def test_collinear_columns_are_singular():
    z = np.column_stack([Z[:, :-1], Z[:, 2] + Z[:, 3]])
    with pytest.raises(SingularError):
        refine(lambda t: poisson(t, z), hessian(z))
