import numpy as np
import pytest

from ccsgd_verify import scores

LOSSES = {
    scores.least_squares: lambda a, y: (a - y) ** 2 / 2,
    scores.poisson: lambda a, y: np.exp(a) - y * a,
    scores.logistic: lambda a, y: np.log(1 + np.exp(a)) - y * a,
    scores.exponential_loss: lambda a, y: 2 * (1 - y) * np.exp(a / 2) + 2 * y * np.exp(-a / 2),
}


@pytest.mark.parametrize(("score", "loss"), LOSSES.items(), ids=[score.name for score in LOSSES])
def test_a_score_is_the_gradient_of_its_loss(score, loss, data):
    (z, y), theta = data, np.array([0.3, -0.2, 0.5])
    slopes = [loss(z @ (theta + 1e-20j * axis), y).imag / 1e-20 for axis in np.eye(3)]
    np.testing.assert_allclose(score(theta, z, y), np.transpose(slopes), atol=1e-13)


def test_logistic_does_not_overflow():
    np.testing.assert_allclose(scores.logistic([1], [[-1e4 + 1j], [1e4 + 1j]], [0, 1]), 0)
