"""With many parameters, steps are measured on a few rows and derivatives compared in groups. Neither loses a fault."""

import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify.method.adapter import Form, Score
from ccsgd_verify.pilot.loss_gradient import TOLERANCE, gradient_gap
from ccsgd_verify.solving.scales import parameter_units
from ccsgd_verify.subjects.rows import Rows
from ccsgd_verify.validity.score_at import ScoreAt

P = 140
RNG = np.random.default_rng(0)
SCALES = 10 ** RNG.uniform(-3, 3, P)
Z, Y = SCALES * RNG.standard_normal((300, P)), RNG.poisson(1, 300).astype(float)
Z[:, 0] = 0
Z[:, 1] = SCALES[1] * (np.arange(300) == 7)
UNITS = 0.1 / SCALES
THETA = UNITS * RNG.standard_normal(P) / P**0.5


def gap_of(score, calls=None):
    def loss(theta, z, y):
        if calls is not None:
            calls.append(theta)
        return np.exp(z @ theta) - y * (z @ theta)

    rows = ScoreAt.of(Score(score, Form.BATCH, P), THETA, Rows(Z, Y))
    return gradient_gap(Score(loss, Form.BATCH, 1), rows, UNITS, np.random.default_rng(1))


def test_a_right_gradient_takes_fewer_calls_than_it_has_components():
    calls = []
    assert not gap_of(cv.scores.poisson, calls).matters
    assert len(calls) < P


@pytest.mark.parametrize("j", [1, 2, int(SCALES.argmin()), int(SCALES.argmax())])
def test_one_component_that_is_barely_wrong_is_named(j):
    factors = 1 + 3 * TOLERANCE * (np.arange(P) == j)
    gap = gap_of(lambda theta, z, y: factors * cv.scores.poisson(theta, z, y))
    assert (gap.matters, gap.component) == (True, j)


@pytest.mark.parametrize("columns", [np.r_[0:5, 6, 5, 7:P], np.r_[0:5, 0, 6:P]], ids=["swapped", "left at zero"])
def test_components_in_the_wrong_place_are_named(columns):
    gap = gap_of(lambda theta, z, y: cv.scores.poisson(theta, z, y)[:, columns])
    assert gap.matters
    assert gap.component in (5, 6)


def test_a_step_follows_its_units_even_if_it_acts_on_one_row_that_fits_exactly():
    def score(theta, z, y):
        return cv.scores.poisson(theta * SCALES, z, y)

    z, y = Z / SCALES, np.where(np.arange(300) == 7, 1, Y)
    with np.errstate(all="ignore"):
        steps = (SCALES * parameter_units(Score(score, Form.BATCH, P), np.zeros(P), z, y))[1:]
    assert 0.003 < steps.min() < steps.max() < 3
