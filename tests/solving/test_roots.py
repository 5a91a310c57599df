"""The one root finder, against roots that are known in closed form."""

from functools import partial

import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify.method.adapter import Form, Score
from ccsgd_verify.pilot.optimum import CleanEquation
from ccsgd_verify.solving.linearisation import Linearisation
from ccsgd_verify.solving.preconditioner import Preconditioner
from ccsgd_verify.solving.roots import stable_root
from ccsgd_verify.solving.stability import is_stable

RNG = np.random.default_rng(0)
X, SCATTER = RNG.standard_normal((2, 400))


def least_squares(z, y):
    return lambda theta: cv.scores.least_squares(theta, z, y)


@pytest.mark.parametrize("origin", [0, 1.7e9])
@pytest.mark.parametrize("unit", [1e-6, 1, 86_400])
def test_units_and_origins_change_nothing(origin, unit):
    origin = origin * unit / 86_400
    y = 3 + X + SCATTER
    theta = stable_root(
        least_squares(np.column_stack([np.ones(400), origin + unit * X]), y), np.zeros(2), np.eye(2)
    ).root
    slope, level = np.polyfit(X, y, 1)
    np.testing.assert_allclose([theta[0] + origin * theta[1], unit * theta[1]], [level, slope], rtol=1e-5)


def test_a_model_that_fits_exactly_has_its_root_found():
    z = np.column_stack([np.ones(400), X])
    found = stable_root(lambda theta: cv.scores.poisson(theta, z, np.exp(z @ [0.3, 0.7])), np.zeros(2), np.eye(2))
    np.testing.assert_allclose(found.root, [0.3, 0.7], rtol=1e-9)


def test_the_search_steps_back_from_where_the_score_raises():
    def score(theta, z):
        if theta[0] <= 0:
            raise ValueError("a rate must be positive")
        return z - 1 / theta

    found = stable_root(partial(Score(score, Form.BATCH, 1).tolerant, z=np.exp(X)[:, None]), np.array([5.0]), np.eye(1))
    assert found.root[0] == pytest.approx(1 / np.exp(X).mean())


def test_flat_directions_are_left_out():
    z, y = np.column_stack([np.ones(400), X > 0, X <= 0, 1e6 * SCATTER]), X + SCATTER
    rows = least_squares(z, y)
    optimum = CleanEquation(rows, True, 2e-16, RNG.normal(0, 1e-6, (2, 4))).search(np.ones(4))
    assert (optimum.stability, optimum.preconditioner.basis.shape) == ("stable", (4, 3))
    np.testing.assert_allclose(z @ optimum.theta, z @ np.linalg.lstsq(z, y)[0], atol=1e-6)


def test_stability_is_that_of_the_jacobians_own_eigenvalues():
    for _ in range(200):
        matrix = RNG.standard_normal((3, 3)) + np.eye(3)
        units = 10.0 ** RNG.uniform(-6, 6, 3)
        similar = matrix * units / units[:, None]
        at = Linearisation.refined(lambda t, h=similar: (h @ t)[None], np.zeros(3), Preconditioner.unrefined(np.eye(3)))
        assert is_stable(at.preconditioner) == (np.linalg.eigvals(matrix).real.min() > 0)


@pytest.mark.parametrize("separated", [False, True])
@pytest.mark.parametrize("p", [40, 60])
def test_a_wide_regression_has_a_root_unless_a_level_has_no_events(separated, p):
    rng = np.random.default_rng(1)
    z = np.column_stack([np.ones(400), X > 1, rng.standard_normal((400, p - 2))])
    y = rng.poisson(2, 400) * ((X <= 1) | (not separated))
    with np.errstate(all="ignore"):
        found = stable_root(lambda theta: cv.scores.poisson(theta, z, y), np.zeros(p), np.eye(p))
    if separated:
        assert found is None
    else:
        np.testing.assert_allclose(cv.scores.poisson(found.root, z, y).mean(axis=0), 0, atol=1e-9)
