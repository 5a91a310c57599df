import itertools

import numpy as np
import pytest

from ccsgd_verify import PowerSchedule
from ccsgd_verify.theory.recursion import LinearGradient, exact_moments


@pytest.mark.parametrize("p", [1, 3, 8])
@pytest.mark.parametrize("average", [False, True])
def test_equals_the_sum_over_every_path(p, average):
    rng = np.random.default_rng(p)
    a, b, weights = rng.standard_normal((3, p, p)), rng.standard_normal((3, p)), np.array([0.2, 0.3, 0.5])
    start, etas = rng.standard_normal(p), rng.uniform(0.1, 0.5, 5)
    ends, chances = [], []
    for path in itertools.product(range(3), repeat=5):
        thetas = [start]
        for eta, k in zip(etas, path, strict=True):
            thetas.append(thetas[-1] - eta * (a[k] @ thetas[-1] - b[k]))
        ends.append([np.mean(thetas[1 : t + 1], axis=0) if average else thetas[t] for t in (2, 5)])
        chances.append(weights[list(path)].prod())

    found = exact_moments(LinearGradient.from_draws(a, b, weights), start, etas, [2, 5], average=average)
    np.testing.assert_allclose(found.mean, np.einsum("n,nki->ki", chances, ends), atol=1e-11)
    np.testing.assert_allclose(found.second, np.einsum("n,nki,nkj->kij", chances, ends, ends), atol=1e-10)


def test_a_long_run_keeps_its_steps_in_order():
    # With steps 1/(t + γ) on G = θ + ξ, θ is a weighted mean of the start and the ξ.
    steps, offset, noise = np.array([7, 100_003]), 5, np.array([[2.0, 1.0], [1.0, 3.0]])
    gradient = LinearGradient.additive(np.eye(2), noise / 4)
    found = exact_moments(gradient, np.ones(2), PowerSchedule(1, offset), steps, start_cov=np.eye(2))
    expected = [(offset**2 * np.eye(2) + t * noise / 4) / (t + offset) ** 2 for t in steps]
    np.testing.assert_allclose(found.covariance, expected, rtol=1e-9)
    np.testing.assert_allclose(found.mean[:, 0], offset / (steps + offset), rtol=1e-9)


def test_the_covariance_is_that_of_the_draws():
    rng = np.random.default_rng(0)
    a, b, theta = np.eye(2) + rng.standard_normal((50, 2, 2)), rng.standard_normal((50, 2)), rng.standard_normal(2)
    np.testing.assert_allclose(LinearGradient.from_draws(a, b).covariance_at(theta), np.cov((a @ theta - b).T, ddof=0))


def test_checkpoints_must_increase():
    with pytest.raises(ValueError, match="checkpoints must be increasing"):
        exact_moments(LinearGradient.additive(np.eye(1), np.eye(1)), np.zeros(1), 0.1, [5, 3])
