import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit

import ccsgd_verify as cv

# Each law at sd 1, with a quadrature rule for its error.
LAWS = {
    "gaussian": (lambda sd: cv.GaussianNoise(sd={1: sd}), np.polynomial.hermite_e.hermegauss(40)),
    "uniform": (
        lambda sd: cv.UniformNoise(half_width={1: sd * 3**0.5}),
        np.polynomial.legendre.leggauss(20) * np.array([[3**0.5], [1]]),
    ),
    "two-point": (lambda sd: cv.TwoPointNoise(size={1: sd}), np.array([[-1, 1], [1, 1]])),
}


@pytest.mark.parametrize("per_row", [False, True])
@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("score", [cv.scores.logistic, cv.scores.exponential_loss], ids=repr)
def test_the_fit_of_a_whole_population_is_the_truth(score, law, per_row):
    noise, (errors, chances) = LAWS[law]
    z, node, y = (axis.ravel() for axis in np.meshgrid([-1.5, 0, 0.5, 2], np.arange(len(errors)), [0, 1]))
    sd, offset = 1 + 0.2 * z * per_row, np.cos(3 * z)
    weights = chances[node] * expit((2 * y - 1) * (0.3 + 1.2 * z + offset))
    w = sm.add_constant(z + sd * errors[node])
    fit = cv.fit(score, w, y, noise=noise(sd if per_row else 1), weights=weights, offset=offset)
    np.testing.assert_allclose(fit.params, [0.3, 1.2], rtol=1e-3)
    assert fit.naive_params[1] < 0.9
    conditional = score is cv.scores.logistic and law == "gaussian"
    assert ("conditional score" in fit.summary()) == conditional
    assert conditional or "exponential" in fit.summary()


def test_the_naive_fit_is_maximum_likelihood_under_either_equation(simulate):
    data = simulate("logistic")
    for noise in (data.noise, cv.UniformNoise(half_width={"x": 1})):
        fit = cv.fit(cv.scores.logistic, data.w, data.y, noise=noise)
        np.testing.assert_allclose(fit.naive_params, sm.Logit(data.y, data.w).fit(disp=False).params, rtol=1e-5)


def test_proportions_and_squares_take_the_exponential_loss(simulate):
    data = simulate("logistic", sd=0.3)
    table = data.w.assign(y=data.y, share=expit(data.z))
    for formula in ("share ~ x", "y ~ x + I(x**2)"):
        fit, expected = (
            cv.fit(score, table, formula=formula, noise=data.noise)
            for score in (cv.scores.logistic, cv.scores.exponential_loss)
        )
        np.testing.assert_allclose(fit.params, expected.params, atol=1e-4)
        assert "exponential loss" in fit.summary()


def test_a_failed_check_suggests_the_exponential_loss_which_passes(simulate):
    data = simulate("logistic", sd=1, slope=3)

    def results(score):
        problem = cv.Problem.from_data(score, data.w, data.y, noise=data.noise)
        return cv.verify(problem, effort="quick", checks=["holomorphy", "identity"]).results

    assert all("exponential_loss" in result.advice for result in results(cv.scores.logistic))
    assert all(result.verdict == "pass" for result in results(cv.scores.exponential_loss))
