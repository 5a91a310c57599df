import numpy as np
import pytest
from scipy.integrate import quad_vec
from scipy.linalg import solve_continuous_lyapunov

from ccsgd_verify import PowerSchedule
from ccsgd_verify.theory.limit_covariances import last_iterate, polyak_average
from ccsgd_verify.theory.recursion import LinearGradient, exact_moments

# Neither symmetric nor commuting, so that a transpose or a swapped product shows.
H, S = np.array([[1.0, 0.8], [0.1, 2.0]]), np.array([[1.0, -0.6], [-0.6, 3.0]])
GRADIENT, STEPS = LinearGradient.additive(H, S), 200_000


@pytest.mark.parametrize("schedule", [PowerSchedule(1, 5, 0.6), PowerSchedule(1.5, 5)], ids=["slow", "harmonic"])
def test_the_exact_recursion_tends_to_both_laws(schedule):
    last, average = (exact_moments(GRADIENT, np.zeros(2), schedule, [STEPS], average=a).second[0] for a in (0, 1))
    np.testing.assert_allclose(last * STEPS**schedule.power, last_iterate(H, S, schedule), rtol=0.01)
    np.testing.assert_allclose(average * STEPS, polyak_average(H, S, schedule), rtol=0.01)


def test_the_average_under_slow_steps_has_the_sandwich_covariance():
    inverse = np.linalg.inv(H)
    np.testing.assert_allclose(polyak_average(H, S, PowerSchedule(0.7, power=0.6)), inverse @ S @ inverse.T)


def test_the_average_under_harmonic_steps_is_the_stated_integral():
    hessian, c = (H + H.T) / 2, 1.1
    values, vectors = np.linalg.eigh(c * hessian)

    def integrand(u):
        kernel = vectors * (c * u ** (values - 1) * (1 - u ** (1 - values)) / (1 - values)) @ vectors.T
        return kernel @ S @ kernel.T

    np.testing.assert_allclose(polyak_average(hessian, S, PowerSchedule(c)), quad_vec(integrand, 0, 1)[0], rtol=1e-6)


def test_newton_steps_averaged_have_twice_the_best_covariance():
    np.testing.assert_allclose(polyak_average(np.eye(2), S, PowerSchedule(1)), 2 * S)


def test_a_constant_step_settles_at_the_plateau():
    settled = exact_moments(GRADIENT, np.ones(2), 1e-3, [20_000]).second[0]
    np.testing.assert_allclose(settled, 1e-3 * solve_continuous_lyapunov(H, S), rtol=2e-3)


@pytest.mark.parametrize("law", [last_iterate, polyak_average])
@pytest.mark.parametrize("schedule", [PowerSchedule(0.5), PowerSchedule(1, power=0.5)])
def test_no_law_outside_its_conditions(law, schedule):
    with pytest.raises(ValueError, match="limit law"):
        law(H, S, schedule)
