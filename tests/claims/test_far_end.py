"""The exact recursion, carried far beyond any run, arrives at the stated rates and limit laws.

Asymptotically the error depends on a score only through H and S, so these are tests of the formulas. The checks
``rates`` and ``limit_laws`` hold a user's runs to the same recursion, under the same schedules.
"""

import numpy as np
import pytest
from scipy.linalg import solve_continuous_lyapunov

from ccsgd_verify import PowerSchedule, random_psd
from ccsgd_verify.checks.theorems.limit_laws import ESTIMATORS, SCHEDULES
from ccsgd_verify.checks.theorems.rates import REGIMES
from ccsgd_verify.stats.slopes import slope_weights
from ccsgd_verify.theory.limit_covariances import last_iterate, polyak_average
from ccsgd_verify.theory.recursion import LinearGradient, exact_moments

RATE_STEPS, LAW_STEPS = np.array([5_000, 50_000]), 2**17
# Lower-order terms still move a slope by 0.005 there, and a missing log t by 0.1. The average's departure from its
# law falls only as T^(α − 1), and is 1% there.
TOLERANCE = 0.02
SMALL_STEP = 0.005  # the plateau's formula is to first order in η, and here is good to 1%
RATES = {
    "α = 0.6": lambda t: t**-0.6,
    "constant step": np.ones_like,
    "2μc = 2": lambda t: 1 / t,
    "2μc = 1": lambda t: np.log(t) / t,
    "2μc = 1/2": lambda t: t**-0.5,
}


@pytest.fixture
def matrices(pytestconfig):
    """A Hessian that is not symmetric, with eigenvalues 1 and 2.5, and an S that does not commute with it."""
    rng = np.random.default_rng(pytestconfig.option.ccsgd_seed)
    axes = np.array([[1, 0], [rng.uniform(0.5, 1) * rng.choice([-1, 1]), 1]])
    return axes * [1, 2.5] @ np.linalg.inv(axes), np.eye(2) + random_psd(rng, 2, family="dense")


@pytest.mark.parametrize("regime", REGIMES)
def test_the_recursion_has_its_own_rate_and_no_other(regime):
    path = exact_moments(LinearGradient.additive(np.eye(1), np.eye(1)), np.full(1, 0.3), REGIMES[regime], RATE_STEPS)
    errors, t = path.squared_error(np.zeros(1)), RATE_STEPS.astype(float)
    fitting = [name for name, rate in RATES.items() if abs(slope_weights(t) @ np.log(errors / rate(t))) < TOLERANCE]
    assert fitting == [regime]


def departure(stated, exact):
    """The largest relative error in the variance of any direction."""
    return np.abs(np.linalg.eigvals(np.linalg.solve(stated, exact)) - 1).max()


def far_covariance(matrices, schedule, average=False):
    gradient = LinearGradient.additive(*matrices)
    return exact_moments(gradient, np.zeros(2), schedule, [LAW_STEPS], average=average).second[0]


def test_a_constant_step_settles_at_the_plateau(matrices):
    """That is ηP, with HP + PH' = S."""
    hessian, covariance = matrices
    exact = far_covariance(matrices, PowerSchedule(SMALL_STEP, power=0))
    assert departure(SMALL_STEP * solve_continuous_lyapunov(hessian, covariance), exact) < TOLERANCE
    assert departure(SMALL_STEP * solve_continuous_lyapunov(hessian.T, covariance), exact) > TOLERANCE


def limit_law(hessian, covariance, schedule, average):
    """The covariance that the law implies at the far end."""
    if average:
        return polyak_average(hessian, covariance, schedule) / LAW_STEPS
    return last_iterate(hessian, covariance, schedule) / (LAW_STEPS + schedule.offset) ** schedule.power


@pytest.mark.parametrize(("schedule", "average"), ESTIMATORS.values(), ids=ESTIMATORS)
def test_the_recursion_arrives_at_the_limit_law(matrices, schedule, average):
    hessian, covariance = matrices
    exact = far_covariance(matrices, schedule, average)
    assert departure(limit_law(hessian, covariance, schedule, average), exact) < TOLERANCE
    assert departure(limit_law(hessian.T, covariance, schedule, average), exact) > TOLERANCE
    other_schedule = next(other for other in SCHEDULES if other != schedule)
    assert departure(limit_law(hessian, covariance, other_schedule, average), exact) > TOLERANCE
