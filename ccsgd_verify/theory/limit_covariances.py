"""The covariances of SGD's limit laws, from the Hessian H and the gradient's covariance S at the optimum.

H need not be symmetric, as under a preconditioner, but its eigenvalues must have positive real parts.
"""

import numpy as np
from scipy.linalg import solve_continuous_lyapunov

from .._util.arrays import Array
from ..method.schedules import PowerSchedule


def last_iterate(hessian: Array, covariance: Array, schedule: PowerSchedule) -> Array:
    """The limiting covariance of t^{α/2}(θ_t − θ*).

    For α < 1, HΣ + ΣH' = cS. For α = 1, (cH − I/2)Σ + Σ(cH − I/2)' = c²S.

    >>> last_iterate(np.eye(1), np.eye(1), PowerSchedule(2)).round(4)
    array([[1.3333]])
    """
    if not 0.5 < schedule.power <= 1:
        raise ValueError(f"schedule must have 1/2 < power ≤ 1 for a limit law to hold, got {schedule.power:g}.")
    drift = schedule.c * hessian - (schedule.power == 1) * np.eye(len(hessian)) / 2
    if not np.linalg.eigvals(drift).real.min() > 0:
        raise ValueError("There is no limit law: it needs λ_min(H) > 0 and, if the power is 1, c λ_min(H) > 1/2.")
    return np.asarray(solve_continuous_lyapunov(drift, schedule.c**2 * covariance))


def polyak_average(hessian: Array, covariance: Array, schedule: PowerSchedule) -> Array:
    """The limiting covariance of √T(θ̄ − θ*), for the uniform average θ̄.

    For α < 1 it is H⁻¹SH⁻¹. For α = 1 it is ∫₀¹ KSK' du, with K(u) = c u^{cH−I} ∫_u^1 v^{−cH} dv. Both equal
    (cH)⁻¹Σ plus its transpose, where Σ is that of the last iterate.
    """
    half = np.linalg.solve(schedule.c * hessian, last_iterate(hessian, covariance, schedule))
    return half + half.T
