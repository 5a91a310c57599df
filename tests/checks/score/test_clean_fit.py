"""The estimate without measurement error that a report shows is the one that the user can compute."""

import numpy as np
import pytest

import ccsgd_verify as cv


def test_for_a_data_set_it_is_the_fit_to_all_the_rows():
    rng = np.random.default_rng(0)
    z = rng.standard_normal((500, 2))
    y = z @ [1.0, -0.5] + rng.standard_normal(500)
    problem = cv.Problem.from_data(cv.scores.least_squares, z, y, noise=cv.GaussianNoise(sd=[0.5, 0]))
    (result,) = cv.verify(problem, checks="convergence", effort="quick").results
    fit = np.linalg.lstsq(z, y)[0]
    assert [shift.clean for shift in result.shifts] == pytest.approx(fit, rel=1e-6)
    assert result.charts[-1].marks[0].at == pytest.approx(fit[0], rel=1e-6)
